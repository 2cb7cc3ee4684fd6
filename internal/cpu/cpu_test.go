package cpu

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCopyStreamingIsCopyAtEveryAlignment(t *testing.T) {
	src := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, size := range []int{0, 1, 63, 64, 65, 127, 128, 129, 191, 1000, 4096} {
		for shift := range Line + 1 {
			got := bytes.Repeat([]byte{0xee}, size+3*Line)
			want := slices.Clone(got)
			copy(want[shift:shift+size], src[shift/3:])
			if n := CopyStreaming(got[shift:shift+size], src[shift/3:]); n != size || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at offset %d: copied %d, equal %v", size, shift, n, bytes.Equal(got, want))
			}
			Pause()
			if PrefetchWrite(got[shift:]); !bytes.Equal(got, want) {
				t.Fatal("a prefetch changed memory")
			}
		}
	}
}
