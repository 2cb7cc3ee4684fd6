// Package cpu holds the few instructions that Go does not offer: the spin
// hint, a prefetch for writing, wide copies and one that bypasses the cache. The
// purego build tag selects the portable versions.
package cpu

import (
	"time"
	"unsafe"
)

// Line is the size of a cache line.
const Line = 64

var epoch = time.Now()

// Now reads the monotonic clock.
func Now() time.Duration { return time.Since(epoch) }

// PrefetchWrite starts to take ownership of mem's cache lines, so that stores to
// them will not wait. mem starts on a line and is not empty.
func PrefetchWrite(mem []byte) { prefetchLines(unsafe.SliceData(mem), len(mem)) }

// CopyStreaming is copy with stores that go around this core's cache, where the
// CPU has them. They are ordered before any later store.
func CopyStreaming(dst, src []byte) int {
	n := min(len(dst), len(src))
	lead := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst))) % Line)
	if !CanStream || n < lead+Line {
		return copy(dst, src)
	}
	end := lead + (n-lead)&^(Line-1)
	copy(dst[:lead], src)
	copy(dst[end:n], src[end:])
	streamLines(&dst[lead], &src[lead], end-lead)
	return n
}
