package p2p

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// opState is the peer's answer to an op.
type opState = uint32

const (
	unanswered opState = iota
	accepted
	pulled
	replied
	failed // the connection ended
)

// An op is an offer or a call that awaits the peer's answer. It is guarded by rx.
type op struct {
	id      uint64 // zero while free
	index   uint64
	state   atomic.Uint32
	waiting list[sleeper]

	// A call's own.
	dst       []byte // what a get has yet to fill
	reply     remote.Reply
	file      *os.File
	hasReply  bool
	wantsFile bool
	hasFile   bool
	abandoned bool
}

// An id is an op's place in its table and a count of uses, so that a late answer
// finds nothing.
const (
	indexBits = 20
	indexMask = 1<<indexBits - 1
)

// opTable holds as many ops as the peer's MaxPending allows.
type opTable struct {
	ops   []*op
	free  []*op
	uses  uint64
	crowd list[sleeper] // callers that wait for a place
}

func (t *opTable) take(limit int) *op {
	var o *op
	switch last := len(t.free) - 1; {
	case last >= 0:
		o, t.free = t.free[last], t.free[:last]
	case len(t.ops) < min(limit, 1<<indexBits):
		o = &op{index: uint64(len(t.ops))}
		t.ops = append(t.ops, o)
	default:
		return nil
	}
	t.uses = t.uses%(idMask>>indexBits) + 1
	o.id = t.uses<<indexBits | o.index
	return o
}

func (t *opTable) find(id uint64) *op {
	if index := id & indexMask; id != 0 && index < uint64(len(t.ops)) && t.ops[index].id == id {
		return t.ops[index]
	}
	return nil
}

func (t *opTable) failAll() {
	for _, o := range t.ops {
		if o.abandoned {
			o.closeFile()
		}
		o.state.CompareAndSwap(unanswered, failed)
	}
}

func (o *op) closeFile() {
	if o.file != nil {
		_ = o.file.Close()
		o.file = nil
	}
}

// openOp waits for a place in the table.
func (c *Conn) openOp(ctx context.Context, t *opTable, send *outgoing, dst []byte) (o *op, err error) {
	try := func() bool {
		c.rx.mu.Lock()
		if err = c.err; err == nil {
			if o = t.take(c.peer.MaxPending); o != nil {
				o.dst = dst
			}
		}
		c.rx.mu.Unlock()
		return o != nil || err != nil
	}
	if try() {
		return o, err
	}
	w := waiter{Wait: spin.Wait{Habit: &c.habits.send}, list: &t.crowd, send: send}
	waitErr := c.await(ctx, &w, try)
	c.rx.mu.Lock()
	if len(t.free) > 0 { // this call may have had that place's wake-up, besides its own
		c.wake(t.crowd.front())
	}
	c.rx.mu.Unlock()
	return o, cmp.Or(waitErr, err)
}

// closeOp needs rx.
func (c *Conn) closeOp(t *opTable, o *op) {
	o.closeFile()
	*o = op{index: o.index}
	t.free = append(t.free, o)
	c.wake(t.crowd.front())
}

// answer needs rx.
func (c *Conn) answer(o *op, state opState) {
	o.state.Store(state) // pairs with the load in awaitAnswer
	c.wakeAll(&o.waiting)
}

func (c *Conn) awaitAnswer(ctx context.Context, w *waiter, o *op) (state opState, err error) {
	w.op, w.list, w.events = o, &o.waiting, transport.ControlArrives
	err = c.await(ctx, w, func() bool { state = o.state.Load(); return state != unanswered })
	if err == nil && state == failed {
		err = c.Err()
	}
	return state, err
}
