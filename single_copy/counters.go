package single_copy

import "sync/atomic"

// A Count is a number of completed operations and the bytes that they moved.
type Count struct{ Ops, Bytes uint64 }

func (c *Count) add(other Count) {
	c.Ops += other.Ops
	c.Bytes += other.Bytes
}

// Counters tell what this side did to a peer's regions, by mechanism.
type Counters struct {
	Puts, Gets, Atomics [NumMechanisms]Count
	// Fallbacks counts the times that a mechanism was refused and given up.
	Fallbacks [NumMechanisms]uint64
	// MappedBytes is the size of the open windows that are mapped.
	MappedBytes int64
}

// Add adds other to c.
func (c *Counters) Add(other *Counters) {
	for m := range NumMechanisms {
		c.Puts[m].add(other.Puts[m])
		c.Gets[m].add(other.Gets[m])
		c.Atomics[m].add(other.Atomics[m])
		c.Fallbacks[m] += other.Fallbacks[m]
	}
	c.MappedBytes += other.MappedBytes
}

// A kind is a kind of transfer.
type kind uint8

const (
	kindPut kind = iota
	kindGet
	numKinds
)

// A tally is a Count that may be read while it grows.
type tally struct{ ops, bytes atomic.Uint64 }

func (t *tally) count(bytes int) {
	t.ops.Add(1)
	t.bytes.Add(uint64(bytes))
}

// countAlone is count for a tally's only writer.
func (t *tally) countAlone(bytes int) {
	storeRelease(&t.ops, t.ops.Load()+1)
	storeRelease(&t.bytes, t.bytes.Load()+uint64(bytes))
}

func (t *tally) load() Count { return Count{t.ops.Load(), t.bytes.Load()} }

// tallies holds one mechanism's counts.
type tallies struct {
	moves   [numKinds]tally
	atomics atomic.Uint64
}

func (t *tallies) addTo(c *Counters, m Mechanism) {
	c.Puts[m].add(t.moves[kindPut].load())
	c.Gets[m].add(t.moves[kindGet].load())
	atomics := t.atomics.Load()
	c.Atomics[m].add(Count{atomics, atomics * wordSize})
}

// Counters returns the totals since the peer was made.
func (p *Peer) Counters() Counters {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := Counters{Fallbacks: p.fallbacks}
	for m := range NumMechanisms {
		p.tallies[m].addTo(&c, m)
	}
	for i := range p.seats {
		p.seats[i].tallies.addTo(&c, Mapped)
	}
	for w := range p.windows {
		c.MappedBytes += int64(len(w.mem))
	}
	return c
}
