package frag

import "math/bits"

// ID names a fragment within its pool. Zero names none.
type ID uint32

// fragment is the owner's private, trusted record.
type fragment struct {
	offset int
	mark   uint64 // once out: a position or a generation
	next   ID
	class  uint8
	held   bool // between Get and Put, Send or Lend
}

// queue is a first-in, first-out list of fragments.
type queue struct{ head, tail ID }

// A Pool hands out fragments of its memory, which it carves only as they are
// needed. It gets them back either by Send and CollectSent or by Lend and
// CollectReturned, not both. It is not safe for concurrent use.
type Pool struct {
	mem        []byte
	carved     int
	fragments  []fragment // by ID, less one
	free       [bits.UintSize]queue
	out        queue
	inUse      int
	counts     [bits.UintSize]int // of fragments, by class
	strain     int                // failed Gets of classes that have too few
	generation uint32
}

// NewPool returns a pool over mem, which is aligned to [HeaderSize].
func NewPool(mem []byte) *Pool { return &Pool{mem: mem} }

// InUse returns how many fragments are not free.
func (p *Pool) InUse() int { return p.inUse }

// HasFree reports whether Get would succeed without growing the pool.
func (p *Pool) HasFree(size int) bool { return p.free[classOf(size)].head != 0 }

// Get returns a fragment and its payload, or zero if the pool is exhausted. A
// pool with nothing in use has room for any size whose [Footprint] fits.
func (p *Pool) Get(size int) (ID, []byte) {
	if size > len(p.mem) || uint(Footprint(size)) > uint(len(p.mem)) {
		return 0, nil
	}
	// The traffic has changed since the pool was carved. Waiting for as many
	// failures as there are fragments keeps the cost of carving again constant.
	if p.strain > len(p.fragments) && p.inUse == 0 {
		p.reset()
	}
	id := p.pop(&p.free[classOf(size)])
	if id == 0 {
		if id = p.carve(size); id == 0 {
			return 0, nil
		}
	}
	f := p.at(id)
	f.held = true
	p.inUse++
	return id, p.mem[f.offset : f.offset+size : f.offset+max(size, 1)]
}

func (p *Pool) carve(size int) ID {
	footprint, class := Footprint(size), classOf(size)
	if footprint > len(p.mem)-p.carved {
		if p.inUse > 0 {
			if p.counts[class]*footprint < len(p.mem)/2 && p.strain <= len(p.fragments) {
				p.strain++
			}
			return 0
		}
		p.reset() // other classes took it all
	}
	p.counts[class]++
	offset := p.carved + HeaderSize
	p.carved += footprint
	p.fragments = append(p.fragments, fragment{offset: offset, class: uint8(class)})
	id := ID(len(p.fragments))
	header := headerOf(p.mem[offset:])
	header.id.Store(uint32(id))
	header.returned.Store(0)
	return id
}

func (p *Pool) reset() {
	p.carved, p.strain, p.fragments = 0, 0, p.fragments[:0]
	clear(p.counts[:])
	clear(p.free[:])
}

// Find returns the held fragment that a payload from Get belongs to.
func (p *Pool) Find(payload []byte) (ID, error) {
	offset := offsetIn(p.mem, payload)
	if _, err := View(p.mem[:p.carved], offset, 0); err != nil {
		return 0, err
	}
	id := ID(headerOf(payload).id.Load())
	if uint64(id-1) >= uint64(len(p.fragments)) || uint64(p.at(id).offset) != offset || !p.at(id).held {
		return 0, ErrCorrupt
	}
	return id, nil
}

// Offset returns where a fragment's payload starts, for the other side's [View].
func (p *Pool) Offset(id ID) int { return p.at(id).offset }

// Put frees a fragment that was never sent or lent.
func (p *Pool) Put(id ID) {
	f := p.at(id)
	f.held = false
	p.inUse--
	p.push(&p.free[f.class], id)
}

// Send notes that a fragment is free once its reader has reached a position.
// Positions do not go down.
func (p *Pool) Send(id ID, position uint64) {
	f := p.at(id)
	f.held, f.mark = false, position
	p.push(&p.out, id)
}

// CollectSent frees the fragments that a reader at this position is done with.
func (p *Pool) CollectSent(position uint64) {
	for p.out.head != 0 && position >= p.at(p.out.head).mark {
		p.Put(p.pop(&p.out))
	}
}

// NextGeneration returns the generation of the next Lend.
func (p *Pool) NextGeneration() uint32 { return max(p.generation+1, 1) }

// Lend notes that a fragment is free once its borrower calls [Return] with
// what NextGeneration gave.
func (p *Pool) Lend(id ID) {
	p.generation = p.NextGeneration()
	p.Send(id, uint64(p.generation))
}

// CollectReturned frees returned fragments, oldest first. It stops at the
// patience-th that is still out; those go to the back.
func (p *Pool) CollectReturned(patience int) {
	for patience = min(patience, p.inUse); p.out.head != 0 && patience > 0; {
		id := p.pop(&p.out)
		f := p.at(id)
		if headerOf(p.mem[f.offset:]).returned.Load() == uint32(f.mark) { // pairs with the store in Return
			p.Put(id)
		} else {
			p.push(&p.out, id)
			patience--
		}
	}
}

// Trim calls discard on memory that is free. It may zero that memory.
func (p *Pool) Trim(discard func([]byte)) {
	if p.inUse == 0 {
		discard(p.mem)
		p.reset()
		p.fragments = nil
		return
	}
	for class := range p.free {
		for id := p.free[class].head; id != 0; id = p.at(id).next {
			discard(p.mem[p.at(id).offset:][:HeaderSize<<class])
		}
	}
}

func (p *Pool) at(id ID) *fragment { return &p.fragments[id-1] }

func (p *Pool) push(q *queue, id ID) {
	p.at(id).next = 0
	if q.head == 0 {
		q.head = id
	} else {
		p.at(q.tail).next = id
	}
	q.tail = id
}

func (p *Pool) pop(q *queue) ID {
	id := q.head
	if id != 0 {
		q.head = p.at(id).next
	}
	return id
}
