//go:build !purego

package group

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// sumWide adds the first elements with vector instructions, and returns how many.
func sumWide[T Number](acc, in []T) int {
	const block = 64
	a, b := recast[byte](acc), recast[byte](in)
	a = a[:len(a)&^(block-1)]
	if !cpu.X86.HasAVX2 || len(a) == 0 {
		return 0
	}
	switch kind := kindOf[T](); {
	case kind == reflect.Float64 || kind == reflect.Complex128:
		addFloat64s(a, b)
	case kind == reflect.Float32 || kind == reflect.Complex64:
		addFloat32s(a, b)
	case sizeOf[T]() == 8:
		addInt64s(a, b)
	case sizeOf[T]() == 4:
		addInt32s(a, b)
	default:
		return 0
	}
	return len(a) / sizeOf[T]()
}

// Each of these adds in to acc, which is a positive number of 64-byte blocks.

//go:noescape
func addFloat64s(acc, in []byte)

//go:noescape
func addFloat32s(acc, in []byte)

//go:noescape
func addInt64s(acc, in []byte)

//go:noescape
func addInt32s(acc, in []byte)
