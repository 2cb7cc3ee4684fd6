// Package dl loads C libraries at run time, without cgo. It works on Linux for
// amd64 and arm64. The nodlopen build tag turns it off, which keeps a program
// statically linked.
package dl

import (
	"fmt"
	"unsafe"
)

// A Func is the address of a C function.
type Func uintptr

// Load opens a library, for good, and looks up each of the symbols.
func Load(path string, symbols map[string]*Func) error {
	library, err := open(path)
	if err != nil {
		return fmt.Errorf("cannot load %s: %w", path, err)
	}
	missing := ""
	for name, f := range symbols {
		if *f = lookup(library, name); *f == 0 && (missing == "" || name < missing) {
			missing = name
		}
	}
	if missing != "" {
		return fmt.Errorf("%s lacks %s: it is too old, or another library", path, missing)
	}
	return nil
}

// String copies a C string. It returns "" for nil.
func String(text *byte) string {
	n := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(text, n))
}
