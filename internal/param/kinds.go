package param

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

var errMalformed = errors.New("malformed value")

type number interface{ int | time.Duration }

// ranged returns a parameter with values from least to most.
func ranged[T number](fallback, least, most T, parse func(string) (T, error), format func(T) string) *Param[T] {
	return &Param[T]{
		Description: Description{Allowed: format(least) + " to " + format(most)},
		fallback:    fallback,
		parse:       func(text string) (T, error) { return parse(normalize(text)) },
		check:       func(v T) (T, bool) { return v, least <= v && v <= most },
		format:      format,
	}
}

func normalize(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func count(fallback, least, most int) *Param[int] {
	return ranged(fallback, least, most, strconv.Atoi, strconv.Itoa)
}

func size(fallback, least, most int) *Param[int] {
	return ranged(fallback, least, most, ParseSize, FormatSize)
}

func duration(fallback, least, most time.Duration) *Param[time.Duration] {
	parse := func(text string) (time.Duration, error) {
		return time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	}
	format := func(d time.Duration) string { return strings.Replace(d.String(), "h0m0s", "h", 1) }
	return ranged(fallback, least, most, parse, format)
}

// ParseSize reads a size such as 65536, 64k or 64 KiB. Every unit is a power of 1024.
func ParseSize(text string) (int, error) {
	n, err := units.RAMInBytes(strings.TrimSpace(text))
	if err != nil || n < 0 || n > largest {
		return 0, fmt.Errorf("%q is not a size such as 512, 64k or 1MiB", text)
	}
	return int(n), nil
}

// FormatSize writes a size so that ParseSize reads it back exactly.
func FormatSize(n int) string {
	text := units.BytesSize(float64(n))
	if back, err := ParseSize(text); err != nil || back != n || n > kiB && n%256 != 0 {
		return strconv.Itoa(n)
	}
	return text
}

// powerOfTwo narrows p to the powers of two.
func powerOfTwo(p *Param[int]) *Param[int] {
	inRange := p.check
	p.Allowed = "a power of two from " + p.Allowed
	p.check = func(v int) (int, bool) {
		v, ok := inRange(v)
		return v, ok && v&(v-1) == 0
	}
	return p
}

// orOff lets p be turned off: by Off in code, by 0 or "off" in the environment.
func orOff[T number](p *Param[T]) *Param[T] {
	on := *p
	p.Allowed += ", or off"
	p.parse = func(text string) (T, error) {
		if normalize(text) == "off" {
			return Off, nil
		}
		return on.parse(text)
	}
	p.check = func(v T) (T, bool) {
		if v == 0 || v == Off {
			return 0, true
		}
		return on.check(v)
	}
	p.format = func(v T) string {
		if v == 0 {
			return "off"
		}
		return on.format(v)
	}
	return p
}

func boolean() *Param[bool] {
	return &Param[bool]{
		Description: Description{Allowed: "true or false"},
		parse: func(text string) (bool, error) {
			switch normalize(text) {
			case "1", "true", "yes", "on":
				return true, nil
			case "0", "false", "no", "off":
				return false, nil
			}
			return false, errMalformed
		},
		check:  func(v bool) (bool, bool) { return v, true },
		format: strconv.FormatBool,
	}
}

// secret returns a parameter that is taken byte for byte and never shown.
func secret(shortest int) *Param[string] {
	return &Param[string]{
		Description: Description{Allowed: fmt.Sprintf("%d bytes or more", shortest)},
		secret:      true,
		parse:       func(text string) (string, error) { return text, nil },
		check:       func(v string) (string, bool) { return v, len(v) >= shortest },
		format: func(v string) string {
			if v == "" {
				return "none"
			}
			return "(hidden)"
		},
	}
}
