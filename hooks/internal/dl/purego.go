//go:build linux && (amd64 || arm64) && !nodlopen

package dl

import (
	"errors"
	"strings"

	"github.com/ebitengine/purego"
)

// Supported reports whether this build can load libraries.
const Supported = true

func open(path string) (uintptr, error) {
	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return 0, errors.New(strings.TrimPrefix(err.Error(), path+": ")) // Load names the path
	}
	return library, nil
}

func lookup(library uintptr, name string) Func {
	address, err := purego.Dlsym(library, name)
	if err != nil {
		return 0
	}
	return Func(address)
}

// Call calls a function that takes integers and pointers and returns a C int.
// A pointer must be converted to uintptr in the argument list itself.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return int32(result)
}

// Typed returns f as a Go function, for signatures that Call cannot express.
func Typed[F any](f Func) (typed F) {
	purego.RegisterFunc(&typed, uintptr(f))
	return typed
}
