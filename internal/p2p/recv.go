package p2p

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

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

// maxTries bounds a step that must not wait, against a link that never stops moving.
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
