//go:build (amd64 || arm64) && !purego

package cpu

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// CanStream reports whether CopyStreaming differs from copy.
var CanStream = runtime.GOARCH == "arm64" || cpu.X86.HasAVX2

// Pause tells the core that it is spinning.
func Pause()

//go:noescape
func prefetchLines(p *byte, n int)

// streamLines copies n bytes, a positive number of lines, to a line's start.
//
//go:noescape
func streamLines(dst, src *byte, n int)
