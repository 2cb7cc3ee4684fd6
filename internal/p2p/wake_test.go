package p2p

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

func TestEndingReachesReceivesBehindATransfer(t *testing.T) {
	for _, want := range []error{io.EOF, net.ErrClosed} {
		inBubble(t, func(t *testing.T) {
			r := newRig(t, rigLimits)
			r.write(kindOffer, 1, 7, 8, 0)
			synctest.Wait()
			first := receive{tag: 1, buf: make([]byte, 8)} // is slow to wake up
			locked(r.Conn, func() { r.poll(&first); r.accept(first.message) })
			r.write(kindData, 7, 42)
			_ = r.peer.Close(t.Context())
			<-r.Done()

			behind := []<-chan error{start(t, recvTag1(r.Conn)), start(t, recvTag1(r.Conn))}
			if errors.Is(want, net.ErrClosed) {
				_ = r.Close()
			}
			r.rx.mu.Lock()
			r.conclude(&first, first.message)
			for _, result := range behind {
				if err := returned(t, result); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			}
		})
	}
}

func TestWakeUpForAPlaceIsPassedOn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t, rigLimits)
		table := &r.rx.calls
		var a, b *op
		locked(r.Conn, func() { a, b = table.take(2), table.take(2) })
		open := func(ctx context.Context) error { _, err := r.openOp(ctx, table, nil, nil); return err }
		crowd := []<-chan error{start(t, open), start(t, open)}
		// Two places and one wake-up, as when a caller finds a place in its last look.
		locked(r.Conn, func() { table.free = append(table.free, a); r.closeOp(table, b) })
		for _, result := range crowd {
			if err := returned(t, result); err != nil {
				t.Error(err)
			}
		}
	})
}

// A lateStream has both lanes in one stream, whose frames come after so many
// Peeks. As on a socket, Wait does not tell of them once a Peek has seen them.
type lateStream struct {
	transport.Link
	after  int
	frames []transport.Piece
}

func (s *lateStream) Peek(transport.Lane) *transport.Piece {
	if s.after--; s.after >= 0 || len(s.frames) == 0 {
		return nil
	}
	return &s.frames[0]
}

func (s *lateStream) Consume() { s.frames = s.frames[1:] }

func TestSettlingHidesNoFrameOfAStream(t *testing.T) {
	for after := range 12 {
		link, _ := memlink.Pair()
		stream := &lateStream{link, after, []transport.Piece{{Kind: kindEager, Word: 1}, {Kind: kindCredit}}}
		c := newTestConn(t, stream, rigLimits, 0)
		check := func(step string) {
			if stream.after < 0 && len(stream.frames) > 0 {
				t.Fatalf("%s saw frames that came after %d looks, and left %d", step, after, len(stream.frames))
			}
		}
		c.enlist(&waiter{tag: 1, events: transport.MessageArrives})
		check("enlist")
		locked(c, c.attend)
		check("attend")
	}
}

// A watchedLink calls a function before each Peek, and one after each Write.
type watchedLink struct {
	transport.Link
	peeking, wrote func()
}

func (l watchedLink) Peek(lane transport.Lane) *transport.Piece {
	l.peeking()
	return l.Link.Peek(lane)
}

func (l watchedLink) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	defer l.wrote()
	return l.Link.Write(kind, word, head, tail)
}

func TestSpinningReceiveEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	link, _ := memlink.Pair()
	peeks := 0
	c := newTestConn(t, watchedLink{link, func() { peeks++; cancel() }, nil}, rigLimits, time.Second)
	if err := recvTag1(c)(ctx); !errors.Is(err, context.Canceled) || peeks > 10 {
		t.Fatalf("got %v after %d looks at the link", err, peeks)
	}
}

func TestCancelledPutIsNotLeftInTheLane(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		link, ownerLink := memlink.Pair()
		c := newTestConn(t, watchedLink{link, func() {}, cancel}, rigLimits, 0)
		newTestConn(t, ownerLink, rigLimits, 0).Start()
		if _, err := c.Move(ctx, remote.Key{}, 0, make([]byte, 4<<10), true); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		if synctest.Wait(); ownerLink.Peek(transport.Control) != nil {
			t.Error("a part of the put waits for some later call's nudge")
		}
	})
}

func TestLingerHidesNoDeath(t *testing.T) {
	link, peer := memlink.Pair()
	c := newTestConn(t, link, rigLimits, time.Minute)
	c.Start()
	peer.Arm(transport.ControlArrives)
	(&rig{c, t, peer}).write(kindCall, 1, 0, 0, 0, 0, 0)
	_ = peer.Wait() // for the reply
	peer.Kill()
	select {
	case <-c.Done():
	case <-time.After(20 * time.Second):
		t.Fatal("the death goes unnoticed while the connection spins")
	}
	for deadline := time.Now().Add(20 * time.Second); c.lingering.Load(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the connection spins after its end")
		}
	}
}
