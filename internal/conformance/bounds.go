package conformance

import (
	"context"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/usage"
)

func boundCases() []Case {
	return []Case{
		both("EagerSendDoesNotWaitForItsReceive", scarceCredit, sendBeforeReceiving),
		{Name: "CancelledSendsLeaveRoom", A: receiveAfterSync, B: cancelManyThenSend},
		{Name: "FloodCannotGrowTheReceiver", Needs: Processes, Tune: scarceCredit, A: measureFlood, B: floodUnheard},
		{Name: "BacklogDoesNotStopAnotherTag", Tune: scarceCredit, A: receivePastBacklog, B: sendPastBacklog},
		{Name: "SendsBeyondMaxPendingWaitTheirTurn", Tune: fewPending, A: receiveFromMany, B: sendFromMany},
		{Name: "StoppedPeerIsNotDead", Needs: Stopping, Tune: scarceCredit, A: callStoppedPeer, B: receiveAfterStop},
		{Name: "StoppedSenderHoldsUpNoReceive", Needs: Stopping, A: receiveFromStopped, B: sendLargeAndBeStopped},
		{Name: "SteadyTrafficDoesNotAllocate", Needs: Processes | NoAllocation, A: countAllocations, B: echoUntilClosed},
	}
}

func scarceCredit(cfg *vader.Config) { cfg.MaxUnreceived = 2 * eagerLimit }
func fewPending(cfg *vader.Config)   { cfg.MaxPending = 2 }

// sendBeforeReceiving would deadlock if a send waited, as it would if credit
// for the rounds before had not come back.
func sendBeforeReceiving(e *End) {
	for i, size := range boundarySizes(eagerLimit) {
		m := message{1, i, min(size, eagerLimit)}
		if i%2 == 0 {
			m.size = eagerLimit
		}
		e.send(m)
		e.Sync()
		e.expect(1, m)
		e.send(message{2, 0, 0}) // follows the credit
		e.expect(2, message{2, 0, 0})
		e.Sync()
	}
}

// cancelManyThenSend leaves only offers and their aborts in the link.
func cancelManyThenSend(e *End) {
	data := make([]byte, large)
	e.Parallel(100, func(int) { e.Want(e.Peer.Send(e.Brief(), 1, data), context.DeadlineExceeded) })
	e.send(lastWord)
	e.Sync()
}

func receiveAfterSync(e *End) {
	e.Sync()
	e.expectBuffer(1, lastWord).Release() // of any size: an abort may still be on its way
}

func floodUnheard(e *End) {
	e.Sync()
	for _, size := range []int{medium, small, 0} {
		e.fill(1, size)
	}
	e.Parallel(20, func(int) { // withdrawn sends must not pile up either
		for range 100 {
			e.within(fuse(4), func(ctx context.Context) error { return e.Peer.Send(ctx, 1, nil) })
		}
	})
	e.send(message{2, 0, 0})
}

func measureFlood(e *End) {
	before := usage.LiveHeap()
	e.Sync()
	e.expect(2, message{2, 0, 0})
	const allowed = 2*eagerLimit + 512<<10 // MaxUnreceived, and the link's buffers
	if grown := usage.LiveHeap() - before; grown > allowed {
		e.Fatalf("the heap grew by %d bytes, more than %d", grown, allowed)
	}
}

const blockedSends = 20

func sendPastBacklog(e *End) {
	sent := e.fill(1, 1000)
	for range blockedSends {
		e.Go(func() { e.send(message{3, 0, medium}) })
	}
	for _, m := range eachProtocol() {
		e.send(message{2, m.seed, m.size})
	}
	e.tellNumber(sent)
}

func receivePastBacklog(e *End) {
	for _, m := range eachProtocol() {
		e.expect(2, message{2, m.seed, m.size})
	}
	for i := range e.hearNumber() {
		e.expect(1, message{1, i, 1000})
	}
	for range blockedSends {
		e.expect(3, message{3, 0, medium})
	}
}

func sendFromMany(e *End) {
	e.Parallel(blockedSends, func(int) { e.send(message{1, 1, eagerLimit + 1}) })
}

func receiveFromMany(e *End) {
	for range blockedSends {
		e.expect(vader.AnyTag, message{1, 1, eagerLimit + 1})
	}
}

func callStoppedPeer(e *End) {
	e.Sync()
	sent := 0
	e.WhileStopped(func() {
		sent = e.fill(1, medium)
		e.Want(e.Peer.Send(e.Brief(), 1, make([]byte, large)), context.DeadlineExceeded)
		for _, err := range e.receiveErrors(e.Brief(), 1) {
			e.Want(err, context.DeadlineExceeded)
		}
		select {
		case <-e.Peer.Done():
			e.Fatalf("a stopped peer counts as ended")
		default:
		}
	})
	e.tellNumber(sent)
	e.send(message{1, sent, medium})
}

func receiveAfterStop(e *End) {
	e.Sync()
	for i := range e.hearNumber() + 1 {
		e.expect(1, message{1, i, medium})
	}
}

func sendLargeAndBeStopped(e *End) { e.send(message{1, 1, large}) }

// receiveFromStopped hears a live peer while a stopped one's transfer hangs.
func receiveFromStopped(e *End) {
	live, err := vader.Open(vader.Config{})
	e.Check(err)
	e.Cleanup(func() { _ = live.Close() })
	listener, err := e.Endpoint.Listen("")
	e.Check(err)
	liveSender, err := live.Dial(e.Ctx, listener.Addr())
	e.Check(err)
	livePeer, err := listener.Accept(e.Ctx)
	e.Check(err)

	e.probe(1)
	buf := make([]byte, large)
	e.WhileStopped(func() {
		_, err := e.Peer.Recv(e.Brief(), 1, buf)
		e.Want(err, context.DeadlineExceeded)
		for range 3 {
			e.Check(liveSender.Send(e.Ctx, 1, nil))
			status, err := e.Endpoint.Recv(e.Ctx, 1, buf)
			if e.Check(err); status.Peer != livePeer {
				e.Fatalf("heard %+v, which its sender never committed", status)
			}
		}
	})
	e.expect(1, message{1, 1, large})
}

func echoUntilClosed(e *End) {
	buf := make([]byte, large)
	for {
		status, err := e.Peer.Recv(e.Ctx, vader.AnyTag, buf)
		if err != nil {
			return
		}
		e.Check(e.Peer.Send(e.Ctx, status.Tag, buf[:status.Len]))
	}
}

func countAllocations(e *End) {
	for _, m := range eachProtocol() {
		buf := m.bytes()
		for name, receive := range map[string]func(context.Context, vader.Tag, []byte) (vader.Status, error){
			"Peer.Recv": e.Peer.Recv, "Endpoint.Recv": e.Endpoint.Recv,
		} {
			if allocations := testing.AllocsPerRun(50, func() {
				e.Check(e.Peer.Send(e.Ctx, 1, buf))
				_, err := receive(e.Ctx, 1, buf)
				e.Check(err)
			}); allocations > 0 && !raceDetector {
				e.Fatalf("Send and %s of %d bytes allocate %v times", name, m.size, allocations)
			}
		}
	}
	e.Check(e.Peer.Close())
}
