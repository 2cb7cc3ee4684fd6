//go:build !(amd64 || arm64) || purego

package cpu

import "unsafe"

// CanStream reports whether CopyStreaming differs from copy.
const CanStream = false

// Pause tells the core that it is spinning.
func Pause() {}

func prefetchLines(*byte, int) {}

func streamLines(dst, src *byte, n int) { copy(unsafe.Slice(dst, n), unsafe.Slice(src, n)) }
