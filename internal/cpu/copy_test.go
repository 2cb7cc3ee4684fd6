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
	for _, size := range []int{0, 511, 512, 513, 575, 768, 1025, 24<<10 - 1, 24 << 10, 30_001} {
		for _, distance := range []int{0, 1, 63, 64, max(size-1, 0), size, size + 1, 32 << 10, 32<<10 + 24, 33<<10 + 7} {
			for _, to := range []int{from - distance, from + distance} {
				got, want := slices.Clone(start), slices.Clone(start)
				copy(want[to:to+size], want[from:])
				if n := Copy(got[to:to+size], got[from:]); n != size || !bytes.Equal(got, want) {
					t.Fatalf("%d bytes moved by %d: copied %d, equal %v", size, to-from, n, bytes.Equal(got, want))
				}
			}
		}
	}
}
