package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/transport"
)

// A message is the model's record of one send. Times are steps; 0 is never.
type message struct {
	id, size int
	tag      int64
	alone    bool // nothing else was unreceived when its send started

	started, sent, failed, received int
}

func (m *message) String() string { return fmt.Sprintf("#%d (tag %d, %d bytes)", m.id, m.tag, m.size) }

func (m *message) unreceived() bool { return m.failed == 0 && m.received == 0 }
func (m *message) waiting() bool    { return m.sent != 0 && m.received == 0 }
func (m *message) blocked() bool    { return m.sent == 0 && m.failed == 0 }

func (m *message) matches(tag int64) bool { return m.tag == tag || tag == p2p.AnyTag && m.tag >= 0 }

// judge checks the calls that have returned, and that the rest have reason to wait.
func (w *world) judge() {
	var returned, waiting []*call
	for _, c := range w.calls {
		if c.done.Load() {
			returned = append(returned, c)
			w.note("  %s: %v", c.name, c.err)
		} else {
			waiting = append(waiting, c)
		}
	}
	w.calls, w.retired = waiting, append(w.retired, returned...)
	for _, c := range returned {
		if c.cancel(); c.message != nil && c.err == nil {
			c.message.sent = w.step
		} else if c.message != nil {
			c.message.failed = w.step
		}
	}
	for _, c := range returned {
		if c.receives && c.err == nil {
			w.deliver(c)
		}
	}
	for _, c := range returned {
		if c.err != nil {
			w.judgeError(c)
		} else if c.receives {
			w.judgeOrder(c)
		}
	}
	for _, c := range waiting {
		if reason := w.reasonToReturn(c); reason != "" {
			w.fail("%s still waits, though %s", c.name, reason)
		}
	}
}

// source returns the end at which a receive says that it received.
func (w *world) source(c *call) *end {
	i := slices.IndexFunc(w.ends, func(e *end) bool { return e.conn == c.status.Conn })
	if i < 0 || w.ends[i].hub != c.hub || c.end != nil && c.end != w.ends[i] {
		w.fail("%s names the wrong peer", c.name)
	}
	return w.ends[i]
}

// deliver checks that a message was sent, and arrives once and whole.
func (w *world) deliver(c *call) {
	sent := w.source(c).other.outgoing
	i := slices.IndexFunc(sent, func(m *message) bool {
		if len(c.data) < 8 {
			return m.size == 0 && m.waiting()
		}
		return uint64(m.id) == binary.LittleEndian.Uint64(c.data)
	})
	if i < 0 || !sent[i].waiting() {
		w.fail("%s got message %d, which was not sent or has been received", c.name, i)
	}
	m := sent[i]
	if !m.matches(c.tag) || c.status.Tag != m.tag || c.status.Len != m.size || !bytes.Equal(c.data, content(m.id, m.size)) {
		w.fail("%s got %+v, which is not %v", c.name, c.status, m)
	}
	m.received, c.message = w.step, m
}

func (w *world) judgeOrder(c *call) {
	e := w.source(c)
	for _, m := range e.other.outgoing {
		if m.waiting() && m.matches(c.tag) && m.sent < c.message.started && !e.closed {
			w.fail("%s got %v before %v", c.name, c.message, m)
		}
	}
}

func (w *world) judgeError(c *call) {
	switch {
	case errors.Is(c.err, context.Canceled) && c.cancelled:
	case errors.Is(c.err, p2p.ErrWouldBlock) && c.try:
		if m := c.message; m != nil && m.alone && m.size <= w.options.EagerLimit {
			w.fail("%s would block with nothing else unreceived", c.name)
		}
	case errors.Is(c.err, io.ErrShortBuffer) && c.receives:
		if c.status.Len <= len(c.buf) || !slices.ContainsFunc(w.source(c).other.outgoing, func(m *message) bool {
			return m.matches(c.tag) && m.tag == c.status.Tag && m.size == c.status.Len && (m.received == 0 || m.received == w.step)
		}) {
			w.fail("%s reports %+v, which is no message", c.name, c.status)
		}
	default:
		w.judgeEnding(c)
	}
}

func (w *world) judgeEnding(c *call) {
	e := c.end
	if e == nil {
		if e = w.source(c); e.reported {
			w.fail("%s reports an ending a second time", c.name)
		}
		e.reported = true
	}
	switch {
	case errors.Is(c.err, net.ErrClosed) && e.closed:
		return
	case errors.Is(c.err, io.EOF) && e.other.closed:
	case errors.Is(c.err, transport.ErrPeerLost) && e.killed:
	default:
		w.fail("%s has no reason to give %v", c.name, c.err)
	}
	for _, m := range e.other.outgoing {
		if c.receives && !e.closed && m.waiting() && (m.matches(c.tag) || c.end == nil) {
			w.fail("%s gives %v before %v", c.name, c.err, m)
		}
	}
}

func (w *world) reasonToReturn(c *call) string {
	switch m := c.message; {
	case c.cancelled || c.try:
		return "it was cancelled or may not wait"
	case c.end != nil && c.end.over():
		return "its connection has ended"
	case m != nil && m.alone && m.size <= w.options.EagerLimit:
		return "nothing else was unreceived"
	case m != nil:
		return ""
	case !c.receives:
		return "it needs no call by the owner"
	}
	for _, e := range w.ends {
		if !e.closed && (c.end == e || c.end == nil && c.hub == e.hub) {
			if reason := w.offerTo(c, e); reason != "" {
				return reason
			}
		}
	}
	return ""
}

// offerTo says what an end has for a waiting receive.
func (w *world) offerTo(c *call, e *end) string {
	blocked := 0
	for _, m := range e.other.outgoing {
		if m.blocked() {
			blocked++
		}
	}
	for _, m := range e.other.outgoing {
		if m.matches(c.tag) && (m.waiting() || m.blocked() && blocked <= w.options.MaxPending) {
			return fmt.Sprintf("%s has %v", e.name, m)
		}
	}
	if e.over() && !e.reported && !slices.ContainsFunc(e.other.outgoing, (*message).waiting) {
		return e.name + " has ended"
	}
	return ""
}
