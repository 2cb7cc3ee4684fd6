package p2p

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// A Conn is the protocol's state for one peer. It is safe for concurrent use.
type Conn struct {
	hub         *Hub
	link        transport.Link
	shared      *shmlink.Link // link, if it is through shared memory, which can do more
	owner       Owner
	handler     remote.Handler
	puller      remote.Puller
	peer        Limits
	eagerLimit  int
	inlineLimit int // of the short way through shared; negative without it
	fragSize    int

	// err is why the link is no longer used. It is written under rx, tx and ctl,
	// so any of them keeps the link's memory mapped.
	err       error
	endOnce   sync.Once
	closeErr  error
	done      chan struct{}
	lingering atomic.Bool // lingerOn is running
	unsettled atomic.Bool // whoever leaves must call settle

	_   [cpu.Line]byte
	tx  sender
	_   [cpu.Line]byte
	rx  receiver
	_   [cpu.Line]byte
	ctl controlWriter

	habits struct{ recv, send, transfer, call, serve spin.Habit }
	loans  lender
	tidy   tidier
	member member
}

// NewConn returns a connection over link, which it owns. Call Start.
func (h *Hub) NewConn(link transport.Link, o ConnOptions) *Conn {
	c := &Conn{
		hub: h, link: link, owner: o.Owner, handler: o.Handler, puller: o.Puller, peer: o.Peer,
		eagerLimit:  int(min(int64(h.options.EagerLimit), o.Peer.MaxUnreceived/2, o.Peer.MaxMessage)),
		inlineLimit: -1,
		done:        make(chan struct{}),
	}
	c.fragSize = h.options.FragSize
	if link, ok := link.(streamLink); ok {
		c.fragSize = max(c.fragSize, link.FragSize())
	}
	c.tx.limit.Store(uint64(o.Peer.MaxUnreceived))
	c.rx.maxEager = int(min(h.options.MaxMessage, h.options.MaxUnreceived))
	c.rx.creditStep = uint64(h.options.MaxUnreceived / 8)
	if c.shared, _ = link.(*shmlink.Link); c.shared != nil {
		c.inlineLimit = shmlink.InlineLimit
		c.shared.OnFile(c.receiveFile)
	}
	for _, habit := range [...]*spin.Habit{&c.habits.recv, &c.habits.send, &c.habits.transfer, &c.habits.call, &c.habits.serve} {
		habit.Init(h.policy, c.shared != nil)
	}
	return c
}

// Start begins to serve the link.
func (c *Conn) Start() { go c.serve() }

// Owner returns what NewConn was given.
func (c *Conn) Owner() Owner { return c.owner }

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil.
func (c *Conn) Err() error {
	c.ctl.mu.Lock()
	defer c.ctl.mu.Unlock()
	return c.err
}

// Close ends the connection and drops what was not received. What was sent is
// delivered, or the error says that it could not be.
func (c *Conn) Close() error {
	c.end(net.ErrClosed)
	c.rx.mu.Lock()
	err := c.closeErr
	c.closeErr = nil
	c.rx.closed = true
	c.setErr(net.ErrClosed)
	c.dropQueued(func(*message) bool { return true })
	c.hub.forget(c)
	c.unlockAndRelease()
	return err
}

// violate drops the peer for breaking the protocol. It needs rx.
func (c *Conn) violate(err error) {
	if c.rx.violation == nil {
		c.rx.violation, c.rx.stopped = err, true
		go c.end(err)
	}
}

// end stops all use of the link, and closes it. Whole messages stay receivable.
func (c *Conn) end(cause error) {
	c.endOnce.Do(func() {
		cause = c.stop(cause)
		ctx, cancel := context.WithTimeout(context.Background(), c.hub.options.CloseTimeout)
		err := c.link.Close(ctx)
		cancel()
		c.loans.close()
		c.owner.Ended(cause)
		close(c.done)

		c.rx.mu.Lock()
		c.rx.ended, c.closeErr = true, err
		c.unlockAndRelease()
	})
}

// maxFinalPieces ends the last drain even if a peer that has gone goes on writing.
const maxFinalPieces = 1 << 22

// stop takes what a departed peer left in the link, and fails all else.
func (c *Conn) stop(cause error) error {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if errors.Is(cause, io.EOF) || errors.Is(cause, transport.ErrPeerLost) {
		c.drain(transport.Messages, maxFinalPieces)
		c.drain(transport.Control, maxFinalPieces)
	}
	if c.rx.violation != nil {
		cause = c.rx.violation
	}
	c.rx.stopped, c.rx.closed = true, errors.Is(cause, net.ErrClosed)
	c.setErr(cause)
	c.tidy.stop()
	c.rx.outbox, c.rx.filling = outbox{}, nil
	c.dropQueued(func(m *message) bool { return m.state != whole })
	c.rx.offers.failAll()
	c.rx.calls.failAll()
	c.hub.leave(c)
	c.wakeEveryone()
	return cause
}

func (c *Conn) setErr(err error) {
	c.tx.mu.Lock()
	c.ctl.mu.Lock()
	c.err, c.tx.attention = err, true
	c.ctl.mu.Unlock()
	c.tx.mu.Unlock()
}

// unlockAndRelease unlocks rx, and tells the hub and the owner if the connection
// has just become ended and empty.
func (c *Conn) unlockAndRelease() {
	release := c.rx.ended && !c.rx.released && c.rx.queue.count.Messages == 0
	if release {
		c.rx.released = true
	}
	c.rx.mu.Unlock()
	if !release {
		return
	}
	c.owner.Released()
	c.rx.mu.Lock()
	c.member.over = true
	c.reportEnding()
	c.rx.mu.Unlock()
}

// await calls try until it reports true or ctx ends. Between tries it spins
// while reading the control lane, then sleeps on a list for the events. try
// must report true once the connection has ended.
func (c *Conn) await(ctx context.Context, w *waiter, try func() bool) error {
	defer c.finishWait(w)
	for !try() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if w.Spin() {
			c.nudgeIfLate(w)
			c.assist(w)
			continue
		}
		if w.nudge || c.needsLibraryForRoom(w.events) {
			w.nudge = false
			c.nudge()
		}
		s := c.enlist(w)
		if c.sleep(ctx, w, s, try()) {
			break
		}
	}
	return nil
}

// needsLibraryForRoom reports whether room may depend on the peer's library, not its receives.
func (c *Conn) needsLibraryForRoom(events transport.Events) bool {
	return events == transport.ControlRoom || events == transport.MessageRoom && c.tx.limit.Load() < c.tx.pastAborts.Load()
}
