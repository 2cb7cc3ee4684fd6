//go:build !amd64 || purego || race

package cpu

// Wide reports whether Copy and CopyCold differ from copy.
const Wide = false

func copyFast(dst, src []byte, _ int) int { return copy(dst, src) }
