package p2p

import (
	"io"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/transport"
)

// outcome is what one poll for a receive came to.
type outcome uint8

const (
	nothing  outcome = iota
	busy             // nothing yet, but the link is moving
	finished         // r has its result
	dequeued         // r.message is whole and r's alone
	claimed          // r.message is an offer, and r is to fetch it
)

// readInline is the short way to receive: from the fastbox, when no match is
// queued. It needs rx, and n is negative if that was not the case.
func (c *Conn) readInline(tag int64, buf []byte, polls int) (got int64, n int) {
	rx := &c.rx
	if c.shared == nil || rx.stopped || rx.queue.head(tag) != nil {
		return 0, -1
	}
	if len(buf) > rx.maxEager {
		buf = buf[:rx.maxEager]
	}
	mask, wanted := pattern(tag)
	word, n := c.shared.ReadInline(kindEager, mask, wanted, buf, polls)
	if n >= 0 {
		raceAcquire()
		rx.received[PathFastbox].add(n)
		if rx.returned += uint64(n + messageCost); rx.returned-rx.credited >= rx.creditStep {
			c.giveCredit()
		}
	}
	return int64(word), n
}

// expect is readInline's wait, for the receives that cannot take its way. It needs rx.
func (c *Conn) expect(tag int64, polls int) {
	if polls > 0 && c.shared != nil && !c.rx.stopped && c.rx.queue.head(tag) == nil {
		c.shared.AwaitMessage(polls)
	}
}

// poll looks for r's message in the queue, then in the link. It needs rx.
func (c *Conn) poll(r *receive) outcome {
	if !r.lend {
		if tag, n := c.readInline(r.tag, r.buf, 0); n >= 0 {
			r.status = Status{c, tag, n}
			return finished
		}
	}
	for range batch {
		head := c.rx.queue.head(r.tag)
		if head != nil {
			if result := c.takeQueued(r, head); result != nothing {
				return result
			}
		}
		if c.rx.stopped {
			if head != nil || c.err == nil || r.anyPeer {
				return nothing
			}
			r.status.Conn, r.err = c, c.err
			return finished
		}
		p := c.link.Peek(transport.Messages)
		switch {
		case p == nil:
			if c.rx.callers++; c.serveRun(r.runPolls(c)) {
				return busy
			}
			return nothing
		case head != nil:
			c.takeIn(p, nil)
		case p.Kind == kindEager && matches(r.tag, int64(p.Word)) && p.Len <= c.rx.maxEager && r.fits(p.Len) && p.Offset == 0 && c.rx.filling == nil:
			if c.takeEager(r, p) {
				return finished
			}
		default:
			if m := c.takeIn(p, r); m != nil {
				return c.deliver(r, m)
			}
		}
	}
	c.announceHead(r.tag)
	return busy
}

// pieceWait is how long a receive waits, holding rx, for a message's next piece.
const pieceWait = 8 * time.Microsecond

// takeEager copies a message from the link straight to the receive. If the
// sender stalls half way, it queues what there is and reports false.
func (c *Conn) takeEager(r *receive, p *transport.Piece) bool {
	tag, size, path := int64(p.Word), p.Len, eagerPath(p.Fastbox)
	buf := r.buf
	if r.lend {
		r.block = newBlock(size)
		buf = r.block.data
	}
	got := cpu.CopyPart(buf, p.Data, size)
	c.link.Consume()
	if got < size {
		if got = c.takeRest(buf[:size], got); got < size {
			c.admit(c.spillEager(tag, size, path, buf[:got]))
			if r.lend {
				r.block.release()
				r.block = nil
			}
			return false
		}
	}
	c.account(r, tag, size, path, size+messageCost)
	return true
}

func (c *Conn) takeRest(buf []byte, got int) int {
	for polls := cpu.PausesIn(pieceWait); got < len(buf) && polls > 0; {
		p := c.link.Peek(transport.Messages)
		switch {
		case p == nil:
			polls--
			cpu.Pause()
		case p.Kind != kindEager || p.Offset != got || p.Len != len(buf):
			return got // takeIn has the last word on it
		default:
			got += cpu.CopyPart(buf[got:], p.Data, len(buf))
			c.link.Consume()
		}
	}
	return got
}

// takeQueued deals with the oldest match in the queue.
func (c *Conn) takeQueued(r *receive, m *message) outcome {
	switch {
	case m.claimed:
		return nothing
	case !r.fits(m.size):
		if m.state != whole && c.drain(transport.Messages, batch) > 0 { // its abort may be there
			c.announceHead(r.tag)
			return busy
		}
		r.status, r.err = Status{c, m.tag, m.size}, io.ErrShortBuffer
		c.announce(m.tag)
		return finished
	case m.state == whole:
		c.dequeue(m)
		return c.deliver(r, m)
	case m.state != offered || c.rx.stopped:
		return nothing
	case r.noWait:
		c.spill(m)
		c.accept(m)
		return nothing
	}
	c.claim(r, m)
	return claimed
}

// announceHead announces a message that a receive of this tag queued for itself
// and has not taken.
func (c *Conn) announceHead(tag int64) {
	if m := c.rx.queue.head(tag); m != nil {
		c.announce(m.tag)
	}
}

func (c *Conn) deliver(r *receive, m *message) outcome {
	r.message = m
	c.account(r, m.tag, m.size, m.path, int(m.cost))
	return dequeued
}
