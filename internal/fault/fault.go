// Package fault turns a bad memory access into an error.
package fault

import (
	"errors"
	"runtime/debug"
)

// ErrFault means that memory was not mapped, or not with the access needed.
var ErrFault = errors.New("memory fault")

// Catch runs touch, and returns ErrFault if it raised SIGBUS or SIGSEGV.
func Catch(touch func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); cause.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(cause)
		}
	}()
	touch()
	return nil
}
