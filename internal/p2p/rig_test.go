package p2p

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

var rigLimits = Limits{MaxMessage: 1 << 20, MaxUnreceived: 16 << 10, MaxPending: 2}

// A rig is a connection whose peer the test plays, frame by frame.
type rig struct {
	*Conn
	t    *testing.T
	peer *memlink.Link
}

// inBubble runs f where synctest.Wait returns once every goroutine is blocked.
func inBubble(t *testing.T, f func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() } // no channel may cross the bubble's wall
	emptyPools()
	defer emptyPools()
	synctest.Test(t, f)
}

func newRig(t *testing.T, limits Limits) *rig {
	link, peer := memlink.Pair()
	c := newTestConn(t, link, limits, 0)
	c.Start()
	return &rig{c, t, peer}
}

// newTestConn returns a connection that has not been started.
func newTestConn(t *testing.T, link transport.Link, limits Limits, spin time.Duration) *Conn {
	hub, err := NewHub(Options{Limits: limits, EagerLimit: 1 << 10, FragSize: 1 << 10, Spin: spin})
	if err != nil {
		t.Fatal(err)
	}
	owner := new(zeroOwner)
	c := hub.NewConn(link, ConnOptions{Peer: limits, Owner: owner, Handler: owner})
	t.Cleanup(func() { _ = c.Close(); hub.Close() })
	return c
}

// zeroOwner serves endless zeros.
type zeroOwner struct{ fuzzedOwner }

func (o *zeroOwner) Borrow(_ remote.Key, _ int64, n int, _ bool) ([]byte, remote.Status) {
	return o.region[:n], remote.OK
}

// write writes a frame of fields as the peer, and nudges.
func (r *rig) write(kind transport.Kind, word uint64, values ...uint64) {
	r.t.Helper()
	var f fields
	if f.add(values...); r.peer.Write(kind, word, f.bytes[:f.n], nil) == transport.NoRoom {
		r.t.Fatal("the peer has no room")
	}
	r.peer.Nudge()
}

// start runs a call until it returns or blocks. Its result comes on the channel.
func start(t *testing.T, call func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call(t.Context()) }()
	synctest.Wait()
	return result
}

// returned gives the result of a call that has no reason to wait any longer.
func returned(t *testing.T, result <-chan error) error {
	t.Helper()
	if synctest.Wait(); len(result) == 0 {
		t.Fatal("the call still waits")
	}
	return <-result
}

func recvTag1(c *Conn) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.Recv(ctx, 1, make([]byte, 2<<10))
		return err
	}
}

func locked(c *Conn, f func()) {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	f()
}
