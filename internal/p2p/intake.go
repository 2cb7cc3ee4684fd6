package p2p

import (
	"fmt"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/transport"
)

// drain handles up to limit pieces of a lane, and returns how many. It needs rx.
func (c *Conn) drain(lane transport.Lane, limit int) int {
	for n := range limit {
		if c.rx.stopped {
			return n
		}
		p := c.link.Peek(lane)
		if p == nil {
			return n
		}
		c.takeIn(p, nil)
	}
	return limit
}

// takeIn handles and consumes a piece. If that is a whole message that matches and
// fits r, takeIn returns it unqueued. It needs rx, and r nil or with no match queued.
func (c *Conn) takeIn(p *transport.Piece, r *receive) *message {
	var m *message
	var err error
	if p.Kind.Lane() == transport.Messages {
		m, err = c.takeMessage(p)
	} else {
		err = c.takeControl(p)
	}
	if err != nil {
		c.violate(err)
		return nil
	}
	c.link.Consume()
	if m == nil {
		return nil
	}
	if r != nil && matches(r.tag, m.tag) && m.state == whole && r.fits(m.size) {
		return m
	}
	c.admit(m)
	if r == nil || !matches(r.tag, m.tag) { // else r is about to, and announces
		c.announce(m.tag)
	}
	return nil
}

// admit queues a new message, and drops a peer that has overstepped a limit.
func (c *Conn) admit(m *message) {
	c.enqueue(m)
	c.rx.queuedCost += int64(m.cost)
	switch limits := &c.hub.options.Limits; {
	case c.rx.queuedCost > limits.MaxUnreceived:
		c.violate(violation("messages beyond its credit"))
	case c.rx.offered > limits.MaxPending:
		c.violate(violation("too many offers"))
	}
}

// takeMessage returns the message that a piece opens, if any.
func (c *Conn) takeMessage(p *transport.Piece) (*message, error) {
	if m := c.rx.filling; m != nil || p.Offset > 0 {
		if m == nil || p.Kind != kindEager || p.Offset != m.got || p.Len != m.size {
			return nil, violation("piece out of place")
		}
		if m.got += copy(m.data[m.got:], p.Data); m.got == m.size {
			c.rx.filling = nil
			c.complete(m)
		}
		return nil, nil
	}
	tag := int64(p.Word)
	switch {
	case p.Kind == kindAbort:
		if m := c.rx.inbound[p.Word]; m != nil {
			c.withdraw(m)
		}
		return nil, nil
	case tag == AnyTag:
		return nil, violation("message with the wildcard tag")
	case p.Kind == kindEager && p.Len <= c.rx.maxEager:
		return c.spillEager(tag, p.Len, eagerPath(p.Fastbox), p.Data), nil
	case p.Kind == kindOffer && hasFields(p, 3):
		return c.takeOffer(tag, field(p.Data, 0), field(p.Data, 1), field(p.Data, 2))
	case p.Kind == kindLoan && hasFields(p, 3):
		return c.takeLoan(tag, field(p.Data, 0), field(p.Data, 1), uint32(field(p.Data, 2)))
	}
	return nil, badFrame(p)
}

func badFrame(p *transport.Piece) error {
	return violation(fmt.Sprintf("frame of kind %#x and %d bytes", uint8(p.Kind), p.Len))
}

// spillEager copies an eager message, or as much as has come, to the heap.
func (c *Conn) spillEager(tag int64, size int, path Path, start []byte) *message {
	m := newMessage(tag, size, path)
	m.cost = uint32(size + messageCost)
	m.block = newBlock(size)
	m.data = m.block.data
	if m.got = copy(m.data, start); m.got < size {
		c.setState(m, spilling)
		c.rx.filling = m
	}
	return m
}

func (c *Conn) takeOffer(tag int64, id, size, address uint64) (*message, error) {
	if size > uint64(c.hub.options.MaxMessage) || id == 0 || c.rx.inbound[id] != nil {
		return nil, violation("bad offer")
	}
	m := newMessage(tag, int(size), PathPipeline)
	m.id, m.address = id, address
	c.setState(m, offered)
	if c.rx.inbound == nil {
		c.rx.inbound = map[uint64]*message{}
	}
	c.rx.inbound[id] = m
	return m, nil
}

func (c *Conn) takeControl(p *transport.Piece) error {
	switch p.Kind {
	case kindCredit:
		c.tx.limit.Store(p.Word + uint64(c.peer.MaxUnreceived))
	case kindAccept:
		c.answerOffer(p.Word, accepted)
	case kindPulled:
		c.answerOffer(p.Word, pulled)
	case kindData, kindCommit:
		return c.takeData(p)
	case kindCall, kindPut, kindGet:
		return c.takeRequest(p)
	case kindGot, kindReply:
		return c.takeReply(p)
	case kindArena:
		return c.takeArenaAnswer(p.Word)
	default:
		return badFrame(p)
	}
	return nil
}

// takeData adds to an accepted offer. Data of one that was aborted is dropped.
func (c *Conn) takeData(p *transport.Piece) error {
	m := c.rx.inbound[p.Word]
	if m == nil {
		return nil
	}
	if !m.answered || len(p.Data) > m.size-m.got || (p.Kind == kindCommit) != (m.path == PathSingleCopy) {
		return violation("data that nobody asked for")
	}
	c.rx.served++
	c.rx.transferred.Add(1)
	if m.got += cpu.CopyPart(m.data[m.got:], p.Data, m.size); m.got == m.size {
		delete(c.rx.inbound, m.id)
		m.id = 0
		c.complete(m)
	}
	return nil
}

func (c *Conn) complete(m *message) {
	c.setState(m, whole)
	if m.claimed {
		c.wakeAll(&c.rx.sleepers.transfers)
	} else {
		c.announce(m.tag)
	}
}
