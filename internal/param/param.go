// Package param declares each of vader's parameters once: its names, default,
// range and help. Validation, the VADER_* variables, "vader info" and the
// table in docs/configuration.md all follow from that.
package param

import (
	"fmt"
	"os"
	"strings"
)

// Off is the value with which code turns a parameter off, zero meaning unset.
const Off = -1

// A Description is what the documentation says of a parameter.
type Description struct {
	Field    string `json:"field"`    // of vader.Config
	Variable string `json:"variable"` // in the environment
	Default  string `json:"default"`
	Allowed  string `json:"allowed"`
	Help     string `json:"help"`
}

// A Setting is a parameter's value in a program that does not set it in code.
type Setting struct {
	Description
	Value  string `json:"value"`  // never a secret
	Source string `json:"source"` // "default" or "environment"
	Error  string `json:"error,omitempty"`
}

// A Param is a parameter whose values have type T.
type Param[T comparable] struct {
	Description
	fallback T
	parse    func(text string) (T, error)
	check    func(T) (T, bool) // reports whether a value is allowed, and turns Off into zero
	format   func(T) string
	secret   bool
}

// Resolve settles *value. Code wins over the environment, and the environment
// over the default; the zero value and an empty variable mean unset.
func (p *Param[T]) Resolve(value *T) error {
	var unset T
	if *value != unset {
		checked, ok := p.check(*value)
		if !ok {
			return p.refuse("Config."+p.Field, p.format(*value))
		}
		*value = checked
		return nil
	}
	text, set := p.lookup()
	if !set {
		*value = p.fallback
		return nil
	}
	parsed, err := p.parse(text)
	checked, ok := p.check(parsed)
	if err != nil || !ok {
		return p.refuse(p.Variable, text)
	}
	*value = checked
	return nil
}

// Setting reads the parameter from the environment.
func (p *Param[T]) Setting() Setting {
	s := Setting{Description: p.Description, Source: "default"}
	if _, set := p.lookup(); set {
		s.Source = "environment"
	}
	var value T
	if err := p.Resolve(&value); err != nil {
		s.Value, s.Error = "invalid", err.Error()
		return s
	}
	s.Value = p.format(value)
	return s
}

func (p *Param[T]) lookup() (text string, set bool) {
	text = os.Getenv(p.Variable)
	return text, strings.TrimSpace(text) != ""
}

func (p *Param[T]) refuse(name, value string) error {
	if p.secret {
		return fmt.Errorf("vader: %s is too short: want %s", name, p.Allowed)
	}
	return fmt.Errorf("vader: %s=%q: want %s", name, value, p.Allowed)
}

// describe names a parameter and enters it in the table.
func (p *Param[T]) describe(field, variable, help string) *Param[T] {
	p.Field, p.Variable, p.Help = field, variable, help
	p.Default = p.format(p.fallback)
	table = append(table, p.Setting)
	variables = append(variables, variable)
	return p
}

var (
	table     []func() Setting
	variables []string
)

// Settings returns every parameter, in the order of the documentation.
func Settings() []Setting {
	settings := make([]Setting, len(table))
	for i, setting := range table {
		settings[i] = setting()
	}
	return settings
}
