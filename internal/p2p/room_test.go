package p2p

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/transport"
)

// cancelUntilFull leaves the message lane full of offers and their aborts.
func cancelUntilFull(t *testing.T, c *Conn) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.rendezvous(ctx, newOutgoing(1, nil, nil, 0)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	fillWithAborts(c)
}

// fillWithAborts stands in for many more cancelled sends.
func fillWithAborts(c *Conn) {
	for c.link.Write(kindAbort, 1, nil, nil) != transport.NoRoom {
		continue
	}
}

func newPair(t *testing.T) (sender, receiver *Conn) {
	a, b := memlink.Pair()
	sender, receiver = newTestConn(t, a, rigLimits, 0), newTestConn(t, b, rigLimits, 0)
	sender.Start()
	return sender, receiver
}

func TestCancelledSendsAreClearedThoughNoCallTakesTheWakeUp(t *testing.T) {
	for name, prepare := range map[string]func(*Conn){
		"quiet peer":          func(c *Conn) { c.Join(); locked(c, func() { c.hub.quieten(c) }) },
		"receive that leaves": func(c *Conn) { c.enlist(&waiter{tag: 1, events: transport.MessageArrives}) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				sender, receiver := newPair(t)
				prepare(receiver)
				cancelUntilFull(t, sender)
				send := start(t, func(ctx context.Context) error { return sender.Send(ctx, 1, nil) })
				receiver.Start() // so all the doorbells come as one
				if err := returned(t, send); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestTrySendGetsPastCancelledSends(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		sender, receiver := newPair(t)
		receiver.Start()
		if err := sender.TrySend(1, nil); err != nil { // hides what follows from clearOffers
			t.Fatal(err)
		}
		cancelUntilFull(t, sender)
		synctest.Wait()
		if err := recvTag1(receiver)(t.Context()); err != nil {
			t.Fatal(err)
		}
		fillWithAborts(sender) // a ring does not give one record's room back
		_ = sender.TrySend(1, nil)
		synctest.Wait()
		if err := sender.TrySend(1, nil); err != nil {
			t.Errorf("with nothing unreceived: %v", err)
		}
	})
}

// startLongGet has the peer ask for more than the control lane holds.
func (r *rig) startLongGet() {
	r.write(kindGet, 1, 0, 0, 0, maxGet)
	synctest.Wait()
}

func TestCreditOvertakesAGet(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t, rigLimits)
		r.startLongGet()
		for range r.rx.creditStep / messageCost {
			if r.write(kindEager, 1); recvTag1(r.Conn)(t.Context()) != nil {
				t.Fatal("no message")
			}
		}
		for got := 0; got < maxGet/8; synctest.Wait() {
			p := r.peer.Peek(transport.Control)
			if p.Kind == kindCredit {
				return
			}
			got += len(p.Data)
			r.peer.Consume()
		}
		t.Error("the credit waits for the end of the get")
	})
}

func TestAnswersToCancelledSendsDoNotDropThePeer(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t, rigLimits)
		r.startLongGet()
		result := start(t, recvTag1(r.Conn))
		for id := range uint64(4 * batch) {
			r.write(kindOffer, 1, id+1, 2<<10, 0)
			synctest.Wait()
			if err := r.Err(); err != nil {
				t.Fatalf("after %d cancelled sends: %v", id, err)
			}
			r.write(kindAbort, id+1)
		}
		r.write(kindEager, 1)
		if err := returned(t, result); err != nil {
			t.Error(err)
		}
	})
}

func TestPeerThatReadsNoAnswersIsDropped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t, rigLimits)
		for range 2 * batch {
			r.peer.Write(kindGet, 1, new(fields).add(0, 0, 0, maxGet).bytes[:32], nil)
		}
		r.peer.Nudge()
		if synctest.Wait(); !errors.Is(r.Err(), transport.ErrProtocol) {
			t.Errorf("got %v", r.Err())
		}
	})
}
