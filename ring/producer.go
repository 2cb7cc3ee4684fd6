package ring

import (
	"sync/atomic"

	"github.com/vaderipc/vader/internal/cpu"
)

// prefetchAhead is how far ahead the producer claims lines, so that the fence
// of a later Commit does not wait for them.
const prefetchAhead = 6 * Align

// A Producer writes records. It is not safe for concurrent use.
type Producer struct {
	Area
	cursor  *atomic.Uint32
	written uint32 // positions count bytes, and wrap
	read    uint32 // the cursor when last loaded
	corrupt bool
}

// NewProducer returns the writing end. The consumer publishes its position in
// cursor, and both ends begin at start, a multiple of [Align] that cursor holds.
func NewProducer(area Area, cursor *atomic.Uint32, start uint32) Producer {
	return Producer{Area: area, cursor: cursor, written: start, read: start}
}

// HasRoom reports whether so many records of this payload size would fit.
func (p *Producer) HasRoom(records, size int) bool {
	need := uint32(records)*span(size) + Align // and the header after them
	return p.written-p.read+need <= p.capacity || p.written-p.Consumed()+need <= p.capacity
}

// Payload returns the next record's payload, to fill before Commit. HasRoom
// must have said yes, and size is at most MaxPayload.
func (p *Producer) Payload(size int) []byte { return p.payloadAt(p.written, size) }

// Commit publishes the next record. It is a full fence.
func (p *Producer) Commit(size int, meta uint32, word uint64) {
	at := p.written
	p.written += span(size)
	p.prefixAt(p.written).header = 0
	record := p.prefixAt(at)
	record.word = word
	// Hands over the record and the zero above; pairs with the load in Peek.
	atomic.StoreUint64(&record.header, uint64(meta)<<32|uint64(stamp(at)|uint32(size)))
	cpu.PrefetchWrite(&p.mem[p.offset(p.written+prefetchAhead)])
}

// Position returns where the next record will start.
func (p *Producer) Position() uint32 { return p.written }

// Consumed loads the position before which the consumer is done with everything.
func (p *Producer) Consumed() uint32 {
	read := p.cursor.Load() // pairs with the store in Publish
	if read-p.read <= p.written-p.read {
		p.read = read
	} else {
		p.corrupt = true
	}
	return p.read
}

// Err returns [ErrCorrupt] once the consumer has published an impossible position.
func (p *Producer) Err() error {
	if p.corrupt {
		return ErrCorrupt
	}
	return nil
}

// Move continues in a fresh area that is no smaller. The consumer must move
// after the same record.
func (p *Producer) Move(area Area) { p.Area = area }

// Unused returns the parts of the area that hold no unconsumed record. They
// may be zeroed.
func (p *Producer) Unused() [2][]byte {
	read := p.Consumed()
	from, to := p.offset(p.written), p.offset(read)
	switch {
	case read == p.written:
		return [2][]byte{p.mem}
	case from < to: // records wrap, perhaps through the overhang
		return [2][]byte{p.mem[from:to]}
	default:
		return [2][]byte{p.mem[from:], p.mem[:to]}
	}
}
