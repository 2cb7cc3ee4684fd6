package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/remote"
)

// A call is one that the simulation has started.
type call struct {
	name      string
	end       *end // nil for a receive from any peer
	hub       *p2p.Hub
	cancel    context.CancelFunc
	cancelled bool
	try       bool // it may give ErrWouldBlock

	message *message // of a send

	receives bool
	tag      int64
	status   p2p.Status
	data     []byte // a copy of what was received

	buf  []byte // zeroed as the call returns
	err  error
	done atomic.Bool
}

// start runs f after letting others go first a random number of times.
func (w *world) start(c *call, f func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel, w.calls = cancel, append(w.calls, c)
	w.note("%s", c.name)
	w.soon(func() {
		c.err = f(ctx)
		clear(c.buf)
		c.done.Store(true)
	})
}

func (w *world) soon(f func()) {
	yields := pick(w, 0, 0, 1, 3, 10, 30)
	go func() {
		for range yields {
			runtime.Gosched()
		}
		f()
	}()
}

// act starts up to four things, which race.
func (w *world) act() {
	for range 1 + w.random.IntN(4) {
		e := pick(w, w.ends...)
		switch n := w.random.IntN(1000); {
		case n < 380:
			w.send(e)
		case n < 720:
			size := pick(w, largest, largest, largest, w.size())
			w.receive(e, pick(w, p2p.AnyTag, 0, 1, -2), receiveKind(w.random.IntN(int(receiveKinds))), size)
		case n < 770:
			w.move(e)
		case n < 994 && len(w.calls) > 0:
			w.cancel(pick(w, pick(w, w.calls...), w.calls[len(w.calls)-1]))
		case n >= 997:
			w.note("%s closes", e.name)
			e.closed = true
			w.soon(func() { _ = e.conn.Close() })
		case n >= 994:
			w.note("%s loses its link", e.name)
			e.killed, e.other.killed = true, true
			w.soon(e.link.Kill)
		}
	}
}

func (w *world) cancel(c *call) {
	w.note("cancel %s", c.name)
	c.cancelled = true
	w.soon(c.cancel)
}

const largest = 150 << 10

func (w *world) size() int {
	eager := w.options.EagerLimit
	return pick(w, 0, 8, 8+w.random.IntN(100), 8+w.random.IntN(eager), eager, eager+1, 8+w.random.IntN(largest-8))
}

// content starts with the message's number, unless it is empty.
func content(id, size int) []byte {
	data := pattern.New(uint64(id), size)
	if size > 0 {
		binary.LittleEndian.PutUint64(data, uint64(id))
	}
	return data
}

func (w *world) send(e *end) {
	m := &message{id: len(e.outgoing), tag: pick[int64](w, 0, 1, -2), size: w.size(), started: w.step}
	if m.size == 0 && slices.ContainsFunc(e.outgoing, func(m *message) bool { return m.size == 0 && m.unreceived() }) {
		m.size = 8 // two empty ones could not be told apart
	}
	m.alone = !slices.ContainsFunc(e.outgoing, (*message).unreceived)
	for _, earlier := range e.outgoing {
		earlier.alone = earlier.alone && earlier.started < w.step
	}
	e.outgoing = append(e.outgoing, m)
	how, cut := pick(w, "Send", "Send", "SendVec", "TrySend", "SendBuffer"), w.random.IntN(m.size+1)
	c := &call{name: fmt.Sprintf("%s %s %v", e.name, how, m), end: e, message: m, try: how == "TrySend", buf: content(m.id, m.size)}
	w.start(c, func(ctx context.Context) error {
		switch how {
		case "SendVec":
			return e.conn.SendVec(ctx, m.tag, [][]byte{c.buf[:cut], c.buf[cut:]})
		case "TrySend":
			return e.conn.TrySend(m.tag, c.buf)
		case "SendBuffer":
			b, err := e.conn.Loan(ctx, m.size)
			if err != nil {
				return err
			}
			return e.conn.SendBuffer(ctx, m.tag, b, copy(b.Bytes(), c.buf))
		}
		return e.conn.Send(ctx, m.tag, c.buf)
	})
}

type receiveKind int

const (
	receivePlain receiveKind = iota
	receiveTry
	receiveBuffer
	receiveAny
	receiveAnyBuffer
	receiveKinds
)

func (w *world) receive(e *end, tag int64, kind receiveKind, size int) {
	how := [...]string{"Recv", "TryRecv", "RecvBuffer", "any-peer Recv", "any-peer RecvBuffer"}[kind]
	c := &call{
		name: fmt.Sprintf("%s %s %d (tag %d, room %d)", e.name, how, len(w.log), tag, size),
		end:  e, hub: e.hub, receives: true, tag: tag, try: kind == receiveTry,
	}
	if kind >= receiveAny {
		c.end = nil
	}
	if kind != receiveBuffer && kind != receiveAnyBuffer {
		c.buf = make([]byte, size)
	}
	w.start(c, func(ctx context.Context) (err error) {
		var b p2p.Buffer
		switch kind {
		case receivePlain:
			c.status, err = e.conn.Recv(ctx, tag, c.buf)
		case receiveTry:
			c.status, err = e.conn.TryRecv(tag, c.buf)
		case receiveBuffer:
			b, c.status, err = e.conn.RecvBuffer(ctx, tag)
		case receiveAny:
			c.status, err = e.hub.Recv(ctx, tag, c.buf)
		default:
			b, c.status, err = e.hub.RecvBuffer(ctx, tag)
		}
		if c.data = slices.Clone(b.Bytes()); c.buf != nil && err == nil {
			c.data = slices.Clone(c.buf[:c.status.Len])
		}
		b.Release()
		return err
	})
}

var errWrongData = errors.New("the region holds something else")

// move puts and reads back, or gets. An end has one move at a time.
func (w *world) move(e *end) {
	if slices.ContainsFunc(w.calls, func(c *call) bool { return c.end == e && !c.receives && c.message == nil }) {
		return
	}
	size, put := w.random.IntN(regionSize), w.random.IntN(2) == 0
	offset, want := regionSize, e.other.region[regionSize:][:size]
	if put {
		offset, want = w.random.IntN(regionSize-size), pattern.New(uint64(w.step), size)
	}
	c := &call{name: fmt.Sprintf("%s moves %d bytes at %d", e.name, size, offset), end: e, buf: make([]byte, size)}
	w.start(c, func(ctx context.Context) (err error) {
		if put {
			_, err = e.conn.Move(ctx, remote.Key{}, int64(offset), want, true)
		}
		if err == nil {
			_, err = e.conn.Move(ctx, remote.Key{}, int64(offset), c.buf, false)
		}
		if err == nil && !bytes.Equal(c.buf, want) {
			return errWrongData
		}
		return err
	})
}
