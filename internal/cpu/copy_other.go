//go:build !amd64 || purego || race

package cpu

// Wide reports whether Copy and CopyCold use AVX-512 and string copies.
const Wide = false

const fetchesAhead = false

func copyFast(dst, src []byte, _ int) int { return copy(dst, src) }
