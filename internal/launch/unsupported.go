//go:build !linux

package launch

import (
	"errors"
	"fmt"
)

var errUnsupported = fmt.Errorf("starting ranks needs Linux: %w", errors.ErrUnsupported)

// IsSupervisor reports false.
func IsSupervisor() bool { return false }

// Guard fails: it needs Linux.
func Guard() (status int, err error) { return 0, errUnsupported }

// Supervise fails: it needs Linux.
func Supervise(Job) error { return errUnsupported }
