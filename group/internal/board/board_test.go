package board

import (
	"encoding/binary"
	"sync"
	"testing"
	"time"
	"unsafe"
)

func TestLayoutIsTheSameOnEveryPlatform(t *testing.T) {
	var c column
	got := [...]uintptr{unsafe.Offsetof(c.posts), unsafe.Offsetof(c.data), unsafe.Sizeof(c.posts[0]), unsafe.Offsetof(c.posts[0].inline)}
	if want := [...]uintptr{4096, 8192, 128, 32}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMemoryOfAnotherSizeIsRefused(t *testing.T) {
	if _, err := New(t.Context(), make([]byte, RankSize), 0, 2, 0); err == nil {
		t.Error("half a board was accepted")
	}
}

// Rank 0 reads nothing, so only Begin holds it back. With no patience a lost wake-up hangs.
func TestPostsLastForTheLag(t *testing.T) {
	const size, steps = 3, 20000
	for _, patience := range []time.Duration{0, 50 * time.Microsecond} {
		mem := make([]byte, size*RankSize)
		var ranks sync.WaitGroup
		for rank := range size {
			b, err := New(t.Context(), mem, rank, size, patience)
			if err != nil {
				t.Fatal(err)
			}
			ranks.Go(func() {
				defer b.Leave()
				for step := uint64(1); step <= steps; step++ {
					if err := b.Begin(); err != nil {
						t.Error(err)
						return
					}
					var head Head
					binary.NativeEndian.PutUint64(head[:], step)
					copy(b.Data(rank, 0, 200), head[:])
					b.Post(&head)
					ago := int(step % (Lag + 1))
					if rank == 0 || step <= Lag {
						continue
					}
					err := b.Await(rank-1, ago, &head)
					if err != nil || binary.NativeEndian.Uint64(head[:]) != step-uint64(ago) || Head(b.Data(rank-1, ago, 200)) != head {
						t.Errorf("rank %d, at step %d, read %v from %d ago: %v", rank, step, head, ago, err)
						return
					}
				}
			})
		}
		ranks.Wait()
	}
}
