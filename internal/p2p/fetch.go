package p2p

import (
	"context"
	"math/bits"
	"time"

	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

const (
	// minPull is the least that is worth a system call to pull.
	minPull = 64 << 10
	// pullStep is how much is pulled between looks at the context.
	pullStep = 8 << 20
	// anyPeerPatience is how long a stalled sender holds up an any-peer receive.
	anyPeerPatience = 10 * time.Millisecond

	pulling = choose.Second
)

// claim points an offer at a receive. It keeps its place in the queue, and later
// matches wait behind it, so giving it up again changes no order.
func (c *Conn) claim(r *receive, m *message) {
	m.claimed, r.message = true, m
	if r.lend {
		m.block = newBlock(m.size)
		m.data = m.block.data
	} else {
		m.data = r.buf[:m.size]
	}
	c.setState(m, receiving)
	c.announce(m.tag)
}

// accept asks the sender for the data.
func (c *Conn) accept(m *message) {
	m.answered = true
	c.post(&letter{kind: kindAccept, word: m.id})
}

// spill lets a transfer finish into the heap, with no receive attached.
func (c *Conn) spill(m *message) {
	if m.block == nil {
		m.block = newBlock(m.size)
		copy(m.block.data, m.data[:m.got])
		m.data = m.block.data
	}
	m.claimed = false
	c.setState(m, spilling)
	c.announce(m.tag)
}

// fetch brings in the offer that r has claimed. It is called with rx, unlocks
// it, and returns finished, or busy if r has to look again.
func (c *Conn) fetch(ctx context.Context, r *receive) outcome {
	r.wait.End()
	m := r.message
	var chooser *choose.Chooser
	method, timed := choose.First, false
	if m.address != 0 && m.size >= minPull && c.puller != nil && c.puller.CanPull() {
		chooser = &c.rx.pulls[min(bits.Len(uint(m.size/minPull)/2)/2, len(c.rx.pulls)-1)]
		chooser.Warmup = 2
		method, timed = chooser.Next()
	}
	var start time.Duration
	if timed {
		start = cpu.Now()
	}
	if r.anyPeer {
		c.hub.passBaton(r)
	}
	if method == pulling {
		timed = c.pull(ctx, m) && timed
	}
	if m.state == receiving && !m.answered && ctx.Err() == nil {
		c.accept(m)
	}
	r.err = c.awaitData(ctx, r, m)
	if timed && m.state == whole {
		chooser.Record(method, cpu.Now()-start, m.size)
	}
	return c.conclude(r, m)
}

// pull copies from the sender's memory, without rx, and reports whether it did.
// The bytes count only once the sender commits: until then it may have given up.
func (c *Conn) pull(ctx context.Context, m *message) bool {
	data, address := m.data, m.address
	c.rx.mu.Unlock()
	var err error
	for at := 0; at < len(data) && err == nil; at += min(pullStep, len(data)-at) {
		if err = ctx.Err(); err == nil {
			err = c.puller.Pull(address+uint64(at), data[at:][:min(pullStep, len(data)-at)])
		}
	}
	c.rx.mu.Lock()
	if err != nil || m.state != receiving {
		return false
	}
	m.got, m.path, m.answered = m.size, PathSingleCopy, true
	c.post(&letter{kind: kindPulled, word: m.id})
	return true
}

// awaitData waits, without rx, until m is no longer on its way, ctx ends, or an
// any-peer receive has had enough of a stalled sender.
func (c *Conn) awaitData(ctx context.Context, r *receive, m *message) (err error) {
	w := waiter{
		Wait:   spin.Wait{Habit: &c.habits.transfer},
		list:   &c.rx.sleepers.transfers,
		events: transport.MessageArrives | transport.ControlArrives,
	}
	if r.anyPeer {
		w.patience = anyPeerPatience
	}
	for m.state == receiving && err == nil {
		if err = ctx.Err(); err != nil {
			c.progress() // it may be all there
			break
		}
		seen, got := c.rx.transferred.Load(), m.got
		c.rx.mu.Unlock()
		err = c.await(ctx, &w, func() bool { return w.expired || c.rx.transferred.Load() != seen })
		c.rx.mu.Lock()
		if w.expired && m.got == got {
			break
		}
		w.expired = false
	}
	return err
}

// conclude delivers m or gives it up, and unlocks rx.
func (c *Conn) conclude(r *receive, m *message) outcome {
	result := busy
	if r.err != nil {
		result = finished
	}
	switch {
	case m.state == whole && m.inTag.linked():
		r.err = nil
		c.dequeue(m)
		c.deliver(r, m)
		c.unlockAndRelease()
		r.collect()
		return finished
	case m.state == withdrawn:
		m.free()
	case m.answered:
		c.spill(m)
	default:
		if m.block != nil {
			m.block.release()
		}
		m.claimed, m.data, m.block = false, nil, nil
		c.setState(m, offered)
		c.announce(m.tag)
	}
	r.message = nil
	c.rx.mu.Unlock()
	return result
}
