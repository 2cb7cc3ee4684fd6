package cpu

const (
	// beyondL1 is where a copy and its source no longer fit the first cache.
	beyondL1 = 24 << 10
	// beyondL3 is where a destination would only push its own start out of the last.
	beyondL3 = 12 << 20
	// minCold is the least that is worth writing without fetching it first.
	minCold = 8 << 10
)

// Copy is copy, with wider instructions than Go uses where the CPU has them.
func Copy(dst, src []byte) int { return copyFast(dst, src, beyondL1) }

// CopyCold is Copy to lines that are not in this core's first cache.
func CopyCold(dst, src []byte) int { return copyFast(dst, src, minCold) }

// CopyVast is Copy for megabytes, which Go's copy takes around the cache.
func CopyVast(dst, src []byte) int {
	if fetchesAhead {
		return Copy(dst, src)
	}
	return copy(dst, src)
}

// CopyPart copies one part of a transfer, in the way that suits its total size.
func CopyPart(dst, src []byte, total int) int {
	switch {
	case total >= beyondL3 && !fetchesAhead:
		return CopyStreaming(dst, src)
	case total >= beyondL1:
		return CopyCold(dst, src)
	}
	return Copy(dst, src)
}
