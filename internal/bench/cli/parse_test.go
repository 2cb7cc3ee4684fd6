package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/bench"
)

func TestSizesAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]int{
		"64KiB, 8,4k,8": {8, 4096, 65536},
		"0:4":           {0, 1, 2, 4},
		"3 : 20":        {3, 6, 12},
		"512m:1g":       {1 << 29, 1 << 30},
		"0":             {0},
		"Odd":           bench.OddSizes,
	} {
		if got, err := parseSizes(strings.Split(text, ",")); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "big", "-1", "8:4", "8:", "2g"} {
		if got, err := parseSizes([]string{text}); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
