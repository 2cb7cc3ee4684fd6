package cpu

import (
	"bytes"
	"slices"
	"testing"

	"github.com/vaderipc/vader/internal/pattern"
)

func TestCopyIsCopyAtEveryDistance(t *testing.T) {
	const from = 40 << 10
	start := pattern.New(1, 3*from)
	for _, size := range []int{0, 511, 512, 513, 575, 768, 1025, 8 << 10, 24<<10 - 1, 24 << 10, 30_001} {
		for _, distance := range []int{0, 1, 63, 64, max(size-1, 0), size, size + 1, 32 << 10, 32<<10 + 24, 33<<10 + 7} {
			for _, to := range []int{from - distance, from + distance} {
				want := slices.Clone(start)
				copy(want[to:to+size], want[from:])
				for i, move := range []func(dst, src []byte) int{Copy, CopyCold} {
					got := slices.Clone(start)
					if n := move(got[to:to+size], got[from:]); n != size || !bytes.Equal(got, want) {
						t.Fatalf("copy %d of %d bytes by %d: copied %d, equal %v", i, size, to-from, n, bytes.Equal(got, want))
					}
				}
			}
		}
	}
}
