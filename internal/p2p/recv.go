package p2p

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// receiver is the reading half of a connection. Its lock covers the reading of
// both lanes, and everything that they bring about.
type receiver struct {
	mu       sync.Mutex
	stopped  bool // the link is not to be read
	maxEager int
	queue    queue
	filling  *message // an eager message whose last piece is still to come
	received [NumPaths]Count

	returned   uint64 // cost of all that was received
	credited   uint64 // returned, when the peer was last told
	creditStep uint64
	queuedCost int64

	inbound     map[uint64]*message // unfinished offers, by id
	offered     int
	transferred atomic.Uint32 // changes when any of them moves
	pulls       [4]choose.Chooser

	offers, calls opTable  // this side's
	aborts        []uint64 // offers whose abort found no room; guarded by tx as well
	outbox        outbox
	put           incomingPut
	owner         wakefulness

	sleepers   sleepers
	blocked    blockage
	backoff    backoff
	unattended int    // unfinished things that no caller waits for
	served     uint64 // pieces that asked for service
	callers    uint32 // changes when one is woken, or reads the control lane
	asked      uint32 // changes with each of the peer's one-sided requests
	roused     bool   // a receive was woken to serve, and is to spin anew
	rung       bool   // clearOffers is due
	settling   bool
	trimLater  bool

	violation               error
	ended, closed, released bool
}

// A receive is one call's progress.
type receive struct {
	tag     int64
	buf     []byte
	lend    bool // return a block instead of filling buf
	noWait  bool
	anyPeer bool
	seeking bool // counted among the hub's seekers

	wait    spin.Wait
	status  Status
	block   *block
	message *message // to copy out, or claimed
	err     error
}

func (r *receive) fits(size int) bool { return size <= len(r.buf) || r.lend }

// outcome is what one poll for a receive came to.
type outcome uint8

const (
	nothing  outcome = iota
	busy             // nothing yet, but the link is moving
	finished         // r has its result
	dequeued         // r.message is whole and r's alone
	claimed          // r.message is an offer, and r is to fetch it
)

// Recv receives the oldest message that matches tag into buf.
func (c *Conn) Recv(ctx context.Context, tag int64, buf []byte) (Status, error) {
	if err := ctx.Err(); err != nil {
		return Status{}, err
	}
	c.rx.mu.Lock()
	if got, n := c.readInline(tag, buf, c.habits.recv.QuickPolls()); n >= 0 {
		c.rx.mu.Unlock()
		c.leave()
		return Status{c, got, n}, nil
	}
	r := receive{tag: tag, buf: buf}
	c.receive(ctx, &r)
	return r.status, r.err
}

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

func (c *Conn) giveCredit() {
	c.rx.credited, c.rx.outbox.credit = c.rx.returned, true
	c.flush()
}

// RecvBuffer receives the oldest message that matches tag, whatever its size.
func (c *Conn) RecvBuffer(ctx context.Context, tag int64) (Buffer, Status, error) {
	if err := ctx.Err(); err != nil {
		return Buffer{}, Status{}, err
	}
	c.rx.mu.Lock()
	c.expect(tag, c.habits.recv.QuickPolls())
	r := receive{tag: tag, lend: true}
	c.receive(ctx, &r)
	return r.block.lease(), r.status, r.err
}

// maxTries bounds a TryRecv against a link that never stops moving.
const maxTries = 1 << 12

// TryRecv is Recv without waiting. It starts a large message on its way, for a
// later call to find.
func (c *Conn) TryRecv(tag int64, buf []byte) (Status, error) {
	r := receive{tag: tag, buf: buf, noWait: true}
	defer c.leave()
	for range maxTries {
		c.rx.mu.Lock()
		switch c.try(context.Background(), &r) {
		case finished:
			return r.status, r.err
		case nothing:
			return Status{}, ErrWouldBlock
		case busy, dequeued, claimed:
		}
	}
	return Status{}, ErrWouldBlock
}

// receive is called with rx, and unlocks it.
func (c *Conn) receive(ctx context.Context, r *receive) {
	if c.try(ctx, r) != finished {
		c.awaitMessage(ctx, r)
	}
	c.leave()
}

func (c *Conn) awaitMessage(ctx context.Context, r *receive) {
	w := &r.wait
	w.Habit = &c.habits.recv
	for {
		if w.Spin() {
			if _, long := w.Elapsed(); long && ctx.Err() != nil {
				r.err = ctx.Err()
				break
			}
			if !c.rx.mu.TryLock() {
				continue
			}
		} else {
			sleep := waiter{tag: r.tag, events: transport.MessageArrives}
			s := c.enlist(&sleep)
			c.sleep(ctx, &sleep, s, c.worthTrying(r.tag))
			if r.err = ctx.Err(); r.err != nil {
				break
			}
			if c.rx.mu.Lock(); c.rx.roused {
				c.rx.roused = false
				w.End()
			}
		}
		result := c.try(ctx, r)
		if result == finished {
			break
		}
		if result == busy {
			if r.err = ctx.Err(); r.err != nil {
				break
			}
			w.End()
		}
	}
	w.End()
	if r.err != nil { // pass on a wake-up that this call did not use
		c.rx.mu.Lock()
		c.announceTo(r.tag)
		c.rx.mu.Unlock()
	}
}

// worthTrying is a receiver's look after enlisting. Settling has already woken
// it for what was in the link.
func (c *Conn) worthTrying(tag int64) bool {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if head := c.rx.queue.head(tag); head != nil {
		return head.available()
	}
	return c.err != nil
}

// try polls once and completes what it finds. It is called with rx, unlocks it,
// and returns nothing, busy or finished.
func (c *Conn) try(ctx context.Context, r *receive) outcome {
	return c.finish(ctx, r, c.poll(r))
}

func (c *Conn) finish(ctx context.Context, r *receive, result outcome) outcome {
	if result <= finished && !c.rx.stopped {
		c.rx.mu.Unlock()
		return result
	}
	if result == claimed {
		return c.fetch(ctx, r)
	}
	c.unlockAndRelease()
	if result == dequeued {
		r.collect()
		return finished
	}
	if result == finished && r.err != nil && !errors.Is(r.err, io.ErrShortBuffer) && !errors.Is(r.err, net.ErrClosed) {
		select { // so that the owner hears of the peer's ending before its user does
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return result
}

// collect takes the bytes of r.message, outside any lock.
func (r *receive) collect() {
	m := r.message
	switch {
	case m.block == nil: // they went straight to r.buf
	case r.lend:
		r.block, m.block = m.block, nil
	default:
		cpu.CopyPart(r.buf, m.data, m.size)
	}
	m.free()
	r.message = nil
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

// piecePolls is how long a receive waits, holding rx, for a message's next piece.
const piecePolls = 512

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
	for polls := piecePolls; got < len(buf) && polls > 0; {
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

// account completes a receive: status, counters and credit.
func (c *Conn) account(r *receive, tag int64, size int, path Path, cost int) {
	raceAcquire()
	r.status = Status{c, tag, size}
	rx := &c.rx
	rx.received[path].add(size)
	if rx.returned += uint64(cost); rx.returned-rx.credited >= rx.creditStep {
		c.giveCredit()
	}
}
