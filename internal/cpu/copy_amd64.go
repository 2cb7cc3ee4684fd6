//go:build !purego && !race

package cpu

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	page    = 4096
	minWide = 512
	// minString is where a copy and its source no longer fit the first cache.
	minString = 24 << 10
)

// wide is set on CPUs recent enough to run AVX-512 at their full clock.
var wide = cpu.X86.HasAVX512VBMI2 && cpu.X86.HasERMS

// Copy is copy, with wider instructions than Go uses where the CPU has them.
func Copy(dst, src []byte) int {
	n := min(len(dst), len(src))
	to, from := unsafe.SliceData(dst), unsafe.SliceData(src)
	apart := uintptr(unsafe.Pointer(to)) - uintptr(unsafe.Pointer(from))
	switch {
	case n < minWide || !wide || min(apart, -apart) < uintptr(n):
		copy(dst, src)
	case n >= minString && (apart%page == 0 || min(apart%page, -apart%page) >= Line):
		copyString(to, from, n)
	default:
		copyWide(to, from, n)
	}
	return n
}

// copyWide copies n bytes, at least minWide, that do not overlap.
//
//go:noescape
func copyWide(dst, src *byte, n int)

// copyString copies n bytes that do not overlap. It writes whole lines without
// fetching them first, but on some AMD CPUs it crawls if the two addresses fall
// at nearly the same place in their pages.
//
//go:noescape
func copyString(dst, src *byte, n int)
