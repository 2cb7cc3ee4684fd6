//go:build !purego && !race

package cpu

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/vaderipc/vader/internal/pattern"
)

// Copy picks one routine for this CPU; this runs all that it can execute.
func TestEachRoutineIsCopyAtEveryAlignment(t *testing.T) {
	routines := map[string]func(dst, src *byte, n int){"string": copyString}
	if cpu.X86.HasAVX2 {
		routines["ahead"] = copyAhead
	}
	if cpu.X86.HasAVX512F {
		routines["wide"] = copyWide
	}
	src, start := pattern.New(1, 6000), pattern.New(2, 6000)
	for name, routine := range routines {
		for _, size := range []int{minWide, 513, 639, 640, 1151, 1152, 1153, 1281, 5000} {
			for to := Line; to <= 3*Line; to++ {
				from, got, want := to/3, slices.Clone(start), slices.Clone(start)
				copy(want[to:to+size], src[from:])
				if routine(&got[to], &src[from], size); !bytes.Equal(got, want) {
					t.Fatalf("%s: %d bytes from offset %d to offset %d differ", name, size, from, to)
				}
			}
		}
	}
}
