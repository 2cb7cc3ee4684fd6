package param

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Selection includes or excludes names, in Open MPI's syntax: "a,b" allows
// only those, and "^a,b" all but those. The zero Selection allows everything.
type Selection struct {
	names   []string
	exclude bool
}

// ParseSelection reads a selection of the known names, in any letter case.
// Empty text and "all" allow everything.
func ParseSelection(text string, known []string) (Selection, error) {
	var s Selection
	text = normalize(text)
	if text == "" || text == "all" {
		return s, nil
	}
	text, s.exclude = strings.CutPrefix(text, "^")
	for item := range strings.SplitSeq(text, ",") {
		name, marked := strings.CutPrefix(strings.TrimSpace(item), "^")
		switch {
		case marked && !s.exclude:
			return Selection{}, errors.New("included and excluded names are mixed")
		case name == "":
		case !slices.Contains(known, name):
			return Selection{}, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		default:
			s.names = append(s.names, name)
		}
	}
	if len(s.names) == 0 || !slices.ContainsFunc(known, s.Allows) {
		return Selection{}, errors.New("nothing is selected")
	}
	return s, nil
}

// Allows reports whether name may be used.
func (s Selection) Allows(name string) bool {
	return len(s.names) == 0 || slices.Contains(s.names, name) != s.exclude
}

// Names reports whether name was asked for by name.
func (s Selection) Names(name string) bool {
	return !s.exclude && slices.Contains(s.names, name)
}

// A Choice is a parameter whose text is a Selection.
type Choice struct {
	*Param[string]
	// Known holds the names that are built in.
	Known []string
}

func selection(known ...string) Choice {
	return Choice{Known: known, Param: &Param[string]{
		Description: Description{Allowed: "some of " + strings.Join(known, ",") + ", or ^ and those to leave out"},
		parse:       func(text string) (string, error) { return text, nil },
		check: func(text string) (string, bool) {
			_, err := ParseSelection(text, known)
			return text, err == nil
		},
		format: func(text string) string {
			if text == "" {
				return "all"
			}
			return text
		},
	}}
}

func (c Choice) describe(field, variable, help string) Choice {
	c.Param.describe(field, variable, help)
	return c
}

// Resolve is [Param.Resolve], with an error that says what is wrong with the selection.
func (c Choice) Resolve(value *string) error {
	err := c.Param.Resolve(value)
	if err == nil {
		return nil
	}
	_, cause := ParseSelection(cmp.Or(*value, os.Getenv(c.Variable)), c.Known)
	return fmt.Errorf("%w (%w)", err, cause)
}

// With returns the parameter with more names known, such as those of hooks.
func (c Choice) With(names ...string) Choice {
	wider := selection(slices.Concat(c.Known, names)...)
	wider.Field, wider.Variable, wider.Default, wider.Help = c.Field, c.Variable, c.Default, c.Help
	return wider
}
