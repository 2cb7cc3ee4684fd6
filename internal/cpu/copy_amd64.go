//go:build !purego && !race

package cpu

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	page    = 4096
	minWide = 512
	// A string copy wins where its two sides just overflow this cache.
	skylakeL2 = 1 << 20
)

// Wide is set on CPUs recent enough to run AVX-512 at their full clock.
var Wide = cpu.X86.HasAVX512VBMI2 && cpu.X86.HasERMS

// fetchesAhead is set on Skylake and Cascade Lake servers. Their cores are slow to
// fetch lines unasked, and slower still to write around the cache.
var fetchesAhead = cpu.X86.HasAVX512F && !cpu.X86.HasAVX512VBMI2

// copyFast leaves short copies to Go, in a form that is inlined.
func copyFast(dst, src []byte, minString int) int {
	if len(src) < minWide {
		return copy(dst, src)
	}
	return copyLong(dst, src, minString)
}

func copyLong(dst, src []byte, minString int) int {
	n := min(len(dst), len(src))
	to, from := unsafe.SliceData(dst), unsafe.SliceData(src)
	apart := uintptr(unsafe.Pointer(to)) - uintptr(unsafe.Pointer(from))
	switch {
	case n < minWide || min(apart, -apart) < uintptr(n):
		copy(dst, src)
	case fetchesAhead && n >= skylakeL2/2 && n < skylakeL2:
		copyString(to, from, n)
	case fetchesAhead:
		copyAhead(to, from, n)
	case !Wide:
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

// copyAhead is like copyWide, with AVX2, and prefetches both sides.
//
//go:noescape
func copyAhead(dst, src *byte, n int)

// copyString copies n bytes that do not overlap. It writes whole lines without
// fetching them first, but on some AMD CPUs it crawls if the two addresses fall
// at nearly the same place in their pages.
//
//go:noescape
func copyString(dst, src *byte, n int)
