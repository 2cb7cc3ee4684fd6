package p2p

import (
	"context"
	"net"
)

// A busy connection turns quiet after this many empty polls, shared among all
// the busy ones so that many idle peers cost little.
const quietAfter = 4096

// Recv receives a message that matches tag from any joined connection, or
// reports the ending of one.
func (h *Hub) Recv(ctx context.Context, tag int64, buf []byte) (Status, error) {
	r := receive{tag: tag, buf: buf, anyPeer: true}
	h.receive(ctx, &r)
	return r.status, r.err
}

// RecvBuffer is Recv for a message of any size.
func (h *Hub) RecvBuffer(ctx context.Context, tag int64) (Buffer, Status, error) {
	r := receive{tag: tag, lend: true, anyPeer: true}
	h.receive(ctx, &r)
	return r.block.lease(), r.status, r.err
}

func (h *Hub) receive(ctx context.Context, r *receive) {
	w := &r.wait
	w.Habit = &h.habit
	for r.err = ctx.Err(); r.err == nil; r.err = ctx.Err() {
		result := h.round(ctx, r)
		if result == finished {
			break
		}
		if result == busy {
			w.End()
		} else if !w.Spin() {
			h.sleep(ctx, r)
		}
	}
	w.End()
	h.passBaton(r)
}

// round tries each busy connection once, and as many of the ready ones.
func (h *Hub) round(ctx context.Context, r *receive) outcome {
	result := nothing
	for tried := 0; ; tried++ {
		c, busyLen, queued := h.next(r)
		if r.err != nil {
			return finished
		}
		if c == nil {
			return result
		}
		switch h.tryConn(ctx, r, c, busyLen) {
		case finished:
			return finished
		case busy:
			result = busy
		case nothing, dequeued, claimed:
		}
		if !queued && tried+1 >= busyLen || tried > 2*busyLen {
			return result
		}
	}
}

// next returns the connection whose turn it is, or ends r. Ready queues and
// busy connections take turns, so that neither starves the other.
func (h *Hub) next(r *receive) (c *Conn, busyLen int, queued bool) {
	h.mu.Lock()
	h.used = true
	h.turn++
	switch {
	case h.closed:
		r.err = net.ErrClosed
	case !h.endings.empty():
		ended := h.endings.front()
		h.endings.head.unlink()
		h.mu.Unlock()
		r.status, r.err = Status{Conn: ended, Tag: r.tag}, ended.Err()
		return nil, 0, false
	case len(h.ready.lists) > 0 && (h.turn%2 == 0 || h.busyLen == 0) && h.ready.lists[r.tag] != nil:
		c, queued = h.ready.lists[r.tag].rotate().conn, true
	default:
		c = h.busy.rotate()
	}
	busyLen = h.busyLen
	h.mu.Unlock()
	return c, busyLen, queued
}

func (h *Hub) tryConn(ctx context.Context, r *receive, c *Conn, busyLen int) outcome {
	c.rx.mu.Lock()
	if busyLen == 1 && c.member.misses == 0 && !c.member.quiet {
		c.expect(r.tag, h.habit.QuickPolls())
	}
	result := c.poll(r)
	if result != nothing {
		c.member.misses = 0
		if result >= finished {
			c.rx.backoff.reset()
		}
	} else if c.member.misses++; c.member.misses*busyLen > quietAfter {
		h.quieten(c)
	}
	result = c.finish(ctx, r, result)
	c.leave()
	return result
}

// sleep quietens every connection, and blocks unless that turns up something.
func (h *Hub) sleep(ctx context.Context, r *receive) {
	s := newSleeper()
	defer s.free()
	s.tag = r.tag
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopSeeking(r)
	if h.closed || !h.endings.empty() || h.ready.lists[r.tag] != nil {
		return
	}
	h.sleepers.pushBack(s.tag, &s.node, s)
	h.sleeping.Add(1)
	for n := h.busyLen; n > 0 && h.busyLen > 0 && s.node.linked(); n-- {
		c := h.busy.front()
		h.mu.Unlock()
		c.rx.mu.Lock()
		h.quieten(c)
		c.rx.mu.Unlock()
		h.mu.Lock()
	}
	if s.node.linked() {
		h.sleeps++
	}
	h.mu.Unlock()
	s.block(ctx, 0)
	h.mu.Lock()
	if r.seeking = !s.node.linked(); !r.seeking {
		h.delist(s)
	}
}

func (h *Hub) stopSeeking(r *receive) {
	if r.seeking {
		r.seeking = false
		h.seekers--
	}
}

// passBaton wakes a sleeper for whatever r leaves behind as it stops looking.
func (h *Hub) passBaton(r *receive) {
	if !r.seeking && h.sleeping.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopSeeking(r)
	if h.ready.lists[r.tag] != nil {
		h.wake(h.sleepers.front(r.tag))
	}
	if h.seekers == 0 && (h.busyLen > 0 || !h.endings.empty()) {
		h.wakeAny()
	}
}

// Sleeps returns how often an any-peer receive has slept.
func (h *Hub) Sleeps() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sleeps
}
