package frag

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestHeaderLayoutIsFixed(t *testing.T) {
	var h header
	if unsafe.Sizeof(h) != HeaderSize || unsafe.Offsetof(h.id) != 0 || unsafe.Offsetof(h.returned) != 4 {
		t.Errorf("header has %d bytes, id at %d, returned at %d", unsafe.Sizeof(h), unsafe.Offsetof(h.id), unsafe.Offsetof(h.returned))
	}
}

// use is a fragment that the model says is not free.
type use struct {
	id      ID
	payload []byte
	fill    byte
	mark    uint64
}

// model drives a pool beside plain lists of what is held and what is out.
type model struct {
	pool      *Pool
	held, out []use
	fills     byte
}

const modelSize = 16 << 10

func (m *model) get(t *rapid.T) {
	size := max(0, HeaderSize<<rapid.IntRange(0, 7).Draw(t, "class")-rapid.IntRange(-1, 1).Draw(t, "less"))
	id, payload := m.pool.Get(size)
	if id == 0 {
		if m.pool.InUse() == 0 && Footprint(size) <= modelSize {
			t.Fatalf("an unused pool has no room for %d bytes", size)
		}
		return
	}
	if len(payload) != size || m.pool.Offset(id)%HeaderSize != 0 {
		t.Fatalf("asked for %d bytes, got %d at %d", size, len(payload), m.pool.Offset(id))
	}
	m.fills++
	copy(payload, bytes.Repeat([]byte{m.fills}, size))
	m.held = append(m.held, use{id: id, payload: payload, fill: m.fills})
}

func takeOne(t *rapid.T, from *[]use) use {
	if len(*from) == 0 {
		t.Skip("none")
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	u := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return u
}

func (m *model) check(t *rapid.T) {
	if m.pool.InUse() != len(m.held)+len(m.out) {
		t.Fatalf("%d in use, want %d held and %d out", m.pool.InUse(), len(m.held), len(m.out))
	}
	for _, u := range slices.Concat(m.held, m.out) {
		if bytes.Count(u.payload, []byte{u.fill}) != len(u.payload) {
			t.Fatalf("fragment %d was overwritten", u.id)
		}
	}
	for _, u := range m.held {
		if id, err := m.pool.Find(u.payload); id != u.id || err != nil {
			t.Fatalf("payload of fragment %d finds %d, %v", u.id, id, err)
		}
	}
}

func runModel(t *rapid.T, m *model, handOver, getBack func(*rapid.T)) {
	m.pool = NewPool(make([]byte, modelSize))
	t.Repeat(map[string]func(*rapid.T){
		"get":       m.get,
		"put":       func(t *rapid.T) { m.pool.Put(takeOne(t, &m.held).id) },
		"hand over": handOver,
		"get back":  getBack,
		"trim":      func(*rapid.T) { m.pool.Trim(func(mem []byte) { clear(mem) }) },
		"":          m.check,
	})
}

func TestSentFragmentsAreFreedAsTheReaderAdvances(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m model
		position := uint64(1<<32 - 3)
		runModel(t, &m, func(t *rapid.T) {
			u := takeOne(t, &m.held)
			position++
			u.mark, m.out = position, append(m.out, use{u.id, u.payload, u.fill, position})
			m.pool.Send(u.id, u.mark)
		}, func(t *rapid.T) {
			read := position - rapid.Uint64Range(0, 3).Draw(t, "behind")
			m.pool.CollectSent(read)
			m.out = slices.DeleteFunc(m.out, func(u use) bool { return u.mark <= read })
		})
	})
}

func TestLentFragmentsAreFreedOnlyByTheirOwnGeneration(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m model
		runModel(t, &m, func(t *rapid.T) {
			if m.pool.generation == 0 {
				m.pool.generation = 1<<32 - 3
			}
			u := takeOne(t, &m.held)
			u.mark = uint64(m.pool.NextGeneration())
			m.pool.Lend(u.id)
			m.out = append(m.out, u)
		}, func(t *rapid.T) {
			u := takeOne(t, &m.out)
			if rapid.Bool().Draw(t, "stale") {
				Return(u.payload, uint32(u.mark)-1)
				m.out = append(m.out, u)
			} else {
				Return(u.payload, uint32(u.mark))
			}
			m.pool.CollectReturned(m.pool.InUse())
		})
	})
}

func TestForeignAndFreedPayloadsFindNoFragment(t *testing.T) {
	pool := NewPool(make([]byte, modelSize))
	_, kept := pool.Get(256)
	id, freed := pool.Get(256)
	pool.Put(id)
	for name, payload := range map[string][]byte{"foreign": make([]byte, 256), "inner": kept[128:], "freed": freed} {
		if id, err := pool.Find(payload); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s payload finds %d, %v", name, id, err)
		}
	}
}

func TestStarvedClassGetsThePool(t *testing.T) {
	const small, large, depth = 1 << 10, 4 << 10, 16
	p := NewPool(make([]byte, Footprint(small)+depth*Footprint(large)))
	position := uint64(0)
	sendUntilFull := func(size, most int) (n int) {
		for ; n < most; n++ {
			id, _ := p.Get(size)
			if id == 0 {
				break
			}
			position++
			p.Send(id, position)
		}
		return n
	}
	sendUntilFull(small, 1)
	sendUntilFull(large, depth)
	inFlight := 0
	for range 2 * depth {
		p.CollectSent(position)
		inFlight = sendUntilFull(small, depth)
	}
	if inFlight != depth {
		t.Fatalf("%d small fragments in flight long after the last large one, want %d", inFlight, depth)
	}
}
