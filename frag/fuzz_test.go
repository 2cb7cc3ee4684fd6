package frag_test

import (
	"testing"

	"github.com/vaderipc/vader/frag"
)

const fuzzedPool = 2048

// FuzzView lets a peer name any offset and size.
func FuzzView(f *testing.F) {
	for _, offset := range []uint64{0, 64, 65, fuzzedPool - 64, fuzzedPool, 1<<64 - 64} {
		for _, size := range []uint64{0, fuzzedPool - offset, fuzzedPool - offset + 1, -offset} {
			f.Add(offset, size)
		}
	}
	f.Fuzz(func(t *testing.T, offset, size uint64) {
		mem := make([]byte, 2*fuzzedPool)[:fuzzedPool] // so that running over would not panic
		payload, err := frag.View(mem, offset, size)
		inside := offset >= frag.HeaderSize && offset < fuzzedPool && size <= fuzzedPool && offset+size <= fuzzedPool
		if want := inside && offset%frag.HeaderSize == 0; (err == nil) != want {
			t.Fatalf("View(%d, %d) gives %v", offset, size, err)
		}
		if err == nil {
			frag.Return(payload, 1)
		}
	})
}

// FuzzFragmentHeaders lets a peer write anywhere in a pool between its owner's
// calls. The owner still never hands out memory that it holds.
func FuzzFragmentHeaders(f *testing.F) {
	const get, lend, collect, scribble = 0, 1, 2, 3
	f.Add([]byte{get, 10, 0, get, 10, 0, scribble, 0, 2, lend, 0, 0, get, 200, 0})
	f.Add([]byte{get, 10, 0, lend, 0, 0, scribble, 1, 1, collect, 1, 0, get, 10, 0, scribble, 0, 255, lend, 0, 0})
	f.Fuzz(func(t *testing.T, steps []byte) {
		mem := make([]byte, fuzzedPool)
		pool := frag.NewPool(mem)
		var ids []frag.ID
		var payloads [][]byte
		for ; len(steps) >= 3; steps = steps[3:] {
			switch arg := int(steps[1]); steps[0] % 4 {
			case get:
				id, payload := pool.Get(arg)
				if id == 0 {
					continue
				}
				for i, held := range ids {
					if at, other := pool.Offset(id), pool.Offset(held); at < other+cap(payloads[i]) && other < at+cap(payload) {
						t.Fatalf("fragment %d overlaps fragment %d, which is held", id, held)
					}
				}
				ids, payloads = append(ids, id), append(payloads, payload)
			case lend:
				if len(ids) == 0 {
					continue
				}
				if id, err := pool.Find(payloads[0]); err == nil && id != ids[0] {
					t.Fatalf("the payload of fragment %d finds fragment %d", ids[0], id)
				}
				pool.Lend(ids[0])
				ids, payloads = ids[1:], payloads[1:]
			case collect:
				if pool.CollectReturned(arg); pool.InUse() < len(ids) {
					t.Fatalf("%d fragments are in use, but %d are held", pool.InUse(), len(ids))
				}
			case scribble:
				mem[arg/8*frag.HeaderSize+arg%8*4] = steps[2]
			}
		}
	})
}
