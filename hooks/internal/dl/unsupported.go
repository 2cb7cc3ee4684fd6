//go:build !linux || !(amd64 || arm64) || nodlopen

package dl

import (
	"errors"
	"fmt"
)

// Supported reports whether this build can load libraries.
const Supported = false

func open(string) (uintptr, error) {
	return 0, fmt.Errorf("%w: needs Linux on amd64 or arm64, without the nodlopen build tag", errors.ErrUnsupported)
}

func lookup(uintptr, string) Func { return 0 }

// Call is never reached, since no Func can be loaded.
func (f Func) Call(...uintptr) int32 { panic(errors.ErrUnsupported) }

// Typed is never reached, since no Func can be loaded.
func Typed[F any](Func) F { panic(errors.ErrUnsupported) }
