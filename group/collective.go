package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/group/internal/board"
)

// Barrier returns once every rank has called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.run(ctx, header{call: barrierCall}, nil, func(_, _ []byte) {})
}

// Broadcast copies the root's values into those of every other rank.
// Unless it is the group's first collective, the root may return before the
// others have called it.
func Broadcast[T Number](ctx context.Context, g *Group, root int, values []T) error {
	return g.run(ctx, headerOf(broadcastCall, root, values), recast[byte](values), nil)
}

// Reduce combines the values of all ranks, element by element, into the root's.
// It leaves the others' values as they are, and may return there before the
// root has called it.
func Reduce[T Number](ctx context.Context, g *Group, root int, values []T, op Op[T]) error {
	if op == nil {
		return errNoOp
	}
	return g.run(ctx, headerOf(reduceCall, root, values), recast[byte](values), op.combine)
}

// AllReduce combines the values of all ranks, element by element, into those of
// every rank. The order of combination depends only on the group's size, the
// vector's and whether the ranks all share memory, so the result has the same
// bits on every rank and in every run.
func AllReduce[T Number](ctx context.Context, g *Group, values []T, op Op[T]) error {
	if op == nil {
		return errNoOp
	}
	return g.run(ctx, headerOf(allReduceCall, 0, values), recast[byte](values), op.combine)
}

var errNoOp = errors.New("group: the Op is nil")

// collective is the state of a rank's collectives, of which one runs at a time.
type collective struct {
	running sync.Mutex // guards the rest
	watch   *watch
	spin    time.Duration    // as in the Config
	header  header           // of the one that runs
	head    [headerSize]byte // the same, encoded

	begun  bool         // there has been one
	board  *board.Board // nil if they go by messages
	memory mapping      // the board's
	roots  succession   // of the broadcasts on it

	wide, narrow place
	out, in      [headerSize/8 + shortVector/8]uint64 // a header and a short vector
	segment, sum []byte                               // for long vectors; made on first use
}

// run does one collective. Its sends and receives wait under g.healthy, so that
// any rank's failure ends them; the end of ctx is one such failure.
func (g *Group) run(ctx context.Context, h header, values []byte, combine combiner) error {
	if err := g.checkRank(h.root); err != nil {
		return err
	}
	c := &g.collective
	if !c.running.TryLock() {
		return cmp.Or(context.Cause(g.healthy), errConcurrent)
	}
	defer c.running.Unlock()
	if g.healthy.Err() != nil {
		return context.Cause(g.healthy)
	}
	w := g.watchFor(ctx)
	w.active.Swap(true) // before the load in ctx.Err: either that or w's callback sees the end
	defer w.active.Store(false)
	if ctx.Err() != nil {
		g.giveUp(ctx)
		return context.Cause(g.healthy)
	}
	if g.size == 1 {
		return nil
	}
	if !c.begun {
		c.begun = true
		if err := g.shareBoard(); err != nil {
			return err
		}
	}
	return g.do(h, values, combine)
}

func (g *Group) do(h header, values []byte, combine combiner) error {
	h.serial = g.collective.header.serial + 1
	g.collective.header = h
	h.encode(g.collective.head[:])
	switch {
	case g.collective.board != nil:
		return g.onBoard(values, combine)
	case h.call == broadcastCall:
		return g.broadcast(values)
	case h.call == reduceCall:
		return g.reduce(values, combine)
	}
	return g.allReduce(values, combine)
}

// A watch fails the group if its context ends during a collective. It is kept
// from call to call, so that calls with one context allocate nothing.
type watch struct {
	done   <-chan struct{}
	stop   func() bool
	active atomic.Bool
}

func (g *Group) watchFor(ctx context.Context) *watch {
	if w := g.collective.watch; w != nil && w.done == ctx.Done() {
		return w
	}
	g.collective.unwatch()
	w := &watch{done: ctx.Done()}
	w.stop = context.AfterFunc(ctx, func() {
		if w.active.Load() {
			g.giveUp(ctx)
		}
	})
	g.collective.watch = w
	return w
}

func (c *collective) unwatch() {
	if c.watch != nil {
		c.watch.stop()
	}
}

// close waits for a running collective, which the group's closing has ended.
func (c *collective) close() {
	c.running.Lock()
	defer c.running.Unlock()
	c.unwatch()
	c.leaveBoard()
}

func (g *Group) giveUp(ctx context.Context) {
	g.fail(&RankError{g.rank, fmt.Errorf("gave up on a collective: %w", ctx.Err())})
}
