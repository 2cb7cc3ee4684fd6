package cuda

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader"
)

// A Conn moves GPU memory to and from one peer.
type Conn struct {
	hook    *Hook
	peer    *vader.Peer
	hooked  bool    // the peer has the hook too
	sharing sharing // whether IPC handles may pass between the two

	life context.Context // its cause is why the Conn ended
	end  context.CancelCauseFunc

	// Guarded by hook.mu.
	epoch   uint64
	closing bool

	imports imports
	calls   calls
	held    heldMessages
	offers  atomic.Uint64

	directBytes, stagedBytes atomic.Uint64
	whyStaged                atomic.Pointer[string]
}

// Conn returns the peer's Conn. From the first call, the hook answers that
// peer's puts and gets in the background. The peer's own methods still work.
func (h *Hook) Conn(peer *vader.Peer) (*Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errClosed
	}
	if c := h.conns[peer]; c != nil {
		return c, nil
	}
	info := peer.Info()
	c := &Conn{hook: h, peer: peer, hooked: slices.Contains(info.Hooks, Name)}
	switch who := info.Credentials; {
	case who.UID < 0 || who.UID != os.Geteuid():
		c.sharing = notNeighbour
	case h.noIPC:
		c.sharing = turnedOff
	default:
		c.imports.inProcess = who.PID == os.Getpid()
	}
	c.imports.entries = map[importKey]*imported{}
	c.calls.waiting = map[uint64]chan packet{}
	c.life, c.end = context.WithCancelCause(context.Background())
	h.conns[peer] = c
	h.users.Go(c.run)
	return c, nil
}

// run serves the peer until the Conn ends, and then lets go of it.
func (c *Conn) run() {
	requests, replies := make(chan packet, 1), make(chan packet, 1)
	var stages sync.WaitGroup
	stages.Go(func() { c.end(c.receiveReplies()) })
	stages.Go(func() { c.end(c.receiveRequests(requests)) })
	stages.Go(func() { c.execute(requests, replies) })
	c.sendReplies(replies)
	stages.Wait()

	_ = c.imports.close() // fails only if the peer's memory is already gone
	cause := context.Cause(c.life)
	if peerIsGone(cause) {
		_ = c.recall(context.Background()) // asks nobody: it drops the peer as a holder
	} else {
		_ = c.peer.Close() // calls report the cause instead
	}
	c.hook.mu.Lock()
	defer c.hook.mu.Unlock()
	delete(c.hook.conns, c.peer)
}

// recall stops grants to the peer, and has it close every handle.
func (c *Conn) recall(ctx context.Context) error {
	c.hook.mu.Lock()
	c.closing = true
	c.hook.mu.Unlock()
	return c.hook.recall(ctx, func(_ Pointer, holder *Conn) bool { return holder == c })
}

// err returns why the Conn ended, or nil.
func (c *Conn) err() error {
	select {
	case <-c.peer.Done():
		<-c.life.Done() // the receiving goroutines learn how it ended
	default:
	}
	return context.Cause(c.life)
}

// endIfViolated drops a peer that has broken the protocol.
func (c *Conn) endIfViolated(err error) {
	if errors.Is(err, vader.ErrProtocol) {
		c.end(err)
	}
}

// Close has the peer close its handles on this process's memory, closes those
// on the peer's, and closes the peer. If ctx ends before the peer has answered,
// Close does the rest and returns an error.
func (c *Conn) Close(ctx context.Context) error {
	err := errors.Join(c.recall(ctx), c.imports.close(), c.peer.Close())
	c.end(errClosed)
	c.held.discard()
	return err
}

// Stats count what this end of a Conn has copied: its receives, puts and gets,
// and its sends that travelled as plain messages.
type Stats struct {
	DirectBytes   uint64 // device to device, in one copy
	StagedBytes   uint64 // through host memory
	WhyStaged     string // why the latest staged transfer was not direct
	HandlesOpened uint64 // IPC handles, ever
	HandlesOpen   int    // and now
}

// Stats returns the counts so far.
func (c *Conn) Stats() Stats {
	s := Stats{
		DirectBytes:   c.directBytes.Load(),
		StagedBytes:   c.stagedBytes.Load(),
		HandlesOpened: c.imports.opens.Load(),
		HandlesOpen:   c.imports.countOpen(),
	}
	if why := c.whyStaged.Load(); why != nil {
		s.WhyStaged = *why
	}
	return s
}

func (c *Conn) countStaged(n int, why string) {
	c.stagedBytes.Add(uint64(n))
	c.whyStaged.Store(&why)
}
