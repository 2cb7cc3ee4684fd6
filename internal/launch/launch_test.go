package launch

import (
	"fmt"
	"strings"
	"testing"
)

func TestShareCoversTheCPUs(t *testing.T) {
	for size, want := range map[int]string{1: "[[2 3 6 7]]", 3: "[[2] [3] [6 7]]", 6: "[[2] [2] [3] [6] [6] [7]]"} {
		var shares [][]int
		for rank := range size {
			shares = append(shares, share([]int{2, 3, 6, 7}, rank, size))
		}
		if got := fmt.Sprint(shares); got != want {
			t.Errorf("%d ranks get %s, want %s", size, got, want)
		}
	}
}

func TestPrefixerEndsAndBreaksLines(t *testing.T) {
	long := strings.Repeat("x", longestLine)
	var out strings.Builder
	new(prefixer).copy(&out, strings.NewReader("a\n\n"+long+"yz\nb"), "> ")
	if want := "> a\n> \n> " + long + "\n> yz\n> b\n"; out.String() != want {
		t.Errorf("got %q", strings.ReplaceAll(out.String(), long, "x…"))
	}
}
