package ring

import (
	"sync/atomic"

	"github.com/vaderipc/vader/internal/cpu"
)

// The producer owns lines ahead of itself, so that neither the next record's
// stores nor its fence wait for them: two records' worth, and at least minClaim.
const (
	minClaim  = 8 * Align
	claimStep = 3 * Align // taken on top, so that not every record claims
)

// A Producer writes records. It is not safe for concurrent use.
type Producer struct {
	Area
	cursor  *atomic.Uint32
	written uint64 // positions count bytes; only their low halves are shared
	read    uint64 // the cursor when last loaded
	claimed uint64 // lines before this have been prefetched
	corrupt bool
}

// NewProducer returns the writing end. The consumer publishes its position in
// cursor, and both ends begin at start, a multiple of [Align] that cursor holds.
func NewProducer(area Area, cursor *atomic.Uint32, start uint32) Producer {
	return Producer{Area: area, cursor: cursor, written: uint64(start), read: uint64(start)}
}

// HasRoom reports whether so many records of this payload size would fit.
func (p *Producer) HasRoom(records, size int) bool {
	need := uint64(uint32(records)*span(size) + Align) // and the header after them
	return p.written-p.read+need <= uint64(p.capacity) || p.written-p.Consumed()+need <= uint64(p.capacity)
}

// Payload returns the next record's payload, to fill before Commit. HasRoom
// must have said yes, and size is at most MaxPayload.
func (p *Producer) Payload(size int) []byte { return p.payloadAt(uint32(p.written), size) }

// Commit publishes the next record with the payload that is there. It is a full fence.
func (p *Producer) Commit(size int, meta uint32, word uint64) {
	p.Write(meta, word, p.Payload(size))
}

// Write publishes a record if there is room, with a full fence. The payload is
// at most MaxPayload bytes.
func (p *Producer) Write(meta uint32, word uint64, payload []byte) bool {
	size := len(payload)
	at, end := uint32(p.written), p.written+uint64(span(size))
	if end+Align-p.read > uint64(p.capacity) && !p.HasRoom(1, size) {
		return false
	}
	p.written = end
	p.prefixAt(uint32(end)).header = 0
	record, dst := p.prefixAt(at), p.payloadAt(at, size)
	// The consumer polls the first line, so that is written last and at once.
	if size > firstLine {
		cpu.Copy(dst[firstLine:], payload[firstLine:])
		*(*[firstLine]byte)(dst) = [firstLine]byte(payload)
	} else {
		copy(dst, payload)
	}
	record.word = word
	// Hands over the record and the zero above; pairs with the load in Peek.
	// A swap, because under QEMU's arm64 a later load can pass a store.
	atomic.SwapUint64(&record.header, uint64(meta)<<32|uint64(stamp(at)|uint32(size)))
	if ahead := end + max(2*uint64(span(size)), minClaim); ahead > p.claimed {
		p.claim(ahead)
	}
	return true
}

// claim takes the free lines up to a position, and a few more, from the
// consumer's cache. The next header's line stays there: it is being polled.
func (p *Producer) claim(to uint64) {
	if to += claimStep; to-p.read > uint64(p.capacity) {
		to = min(to, p.Consumed()+uint64(p.capacity))
	}
	from := max(p.claimed, p.written+Align)
	if start := p.offset(uint32(from)); from < to {
		n := min(int(to-from), int(p.capacity)-start)
		cpu.PrefetchWrite(p.mem[start : start+n])
		p.claimed = from + uint64(n)
	}
}

// Position returns where the next record will start. It does not wrap.
func (p *Producer) Position() uint64 { return p.written }

// Consumed loads the position before which the consumer is done with everything.
func (p *Producer) Consumed() uint64 {
	advance := uint64(p.cursor.Load() - uint32(p.read)) // pairs with the store in Publish
	if advance <= p.written-p.read {
		p.read += advance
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
	from, to := p.offset(uint32(p.written)), p.offset(uint32(read))
	switch {
	case read == p.written:
		return [2][]byte{p.mem}
	case from < to: // records wrap, perhaps through the overhang
		return [2][]byte{p.mem[from:to]}
	default:
		return [2][]byte{p.mem[from:], p.mem[:to]}
	}
}
