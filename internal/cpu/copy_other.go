//go:build !amd64 || purego || race

package cpu

// Copy is copy, with wider instructions than Go uses where the CPU has them.
func Copy(dst, src []byte) int { return copy(dst, src) }
