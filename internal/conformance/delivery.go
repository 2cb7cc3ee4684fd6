package conformance

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

func deliveryCases() []Case {
	return []Case{
		{Name: "ShortBufferLeavesTheMessage", A: receiveShortFirst, B: sendEachProtocol},
		{Name: "TryRecvAloneReceivesEverySize", A: pollEachProtocol, B: sendEachProtocol},
		{Name: "CancelledSendIsNeverDelivered", A: receiveAfterCancelledSend, B: cancelAnnouncedSend},
		{Name: "EndedContextMovesNothing", A: receiveWithEndedContext, B: sendWithEndedContext},
		{Name: "RacingCancellationsAreAllOrNothing", A: receiveImpatiently, B: sendImpatiently},
		{Name: "RacingCancellationsWithoutCredit", Tune: scarceCredit, A: receiveImpatiently, B: sendImpatiently},
		{Name: "TooLargeIsRefusedWhole", Tune: smallMaxMessage, A: receiveUpToMax, B: sendPastMax},
	}
}

func eachProtocol() []message {
	return []message{{1, 1, small}, {2, 2, medium}, {3, 3, eagerLimit}, {4, 4, eagerLimit + 1}, {5, 5, large}}
}

func sendEachProtocol(e *End) {
	for _, m := range eachProtocol() {
		e.send(m)
		e.sendBuffer(m)
	}
}

func receiveShortFirst(e *End) {
	for _, m := range eachProtocol() {
		for range 2 {
			short, want := make([]byte, m.size-1), vader.Status{Peer: e.Peer, Tag: m.tag, Len: m.size}
			for _, receive := range []func() (vader.Status, error){
				func() (vader.Status, error) { return e.Peer.Recv(e.Ctx, vader.AnyTag, short) },
				func() (vader.Status, error) { return e.Peer.TryRecv(m.tag, short) },
				func() (vader.Status, error) { return e.Endpoint.Recv(e.Ctx, m.tag, nil) },
			} {
				status, err := receive()
				e.Want(err, io.ErrShortBuffer)
				if status != want {
					e.Fatalf("got %+v, want %+v", status, want)
				}
			}
			e.expect(vader.AnyTag, m)
		}
	}
}

func pollEachProtocol(e *End) {
	for _, m := range eachProtocol() {
		buf := make([]byte, m.size)
		for range 2 {
			e.Until(fmt.Sprintf("TryRecv gives %d bytes", m.size), func() bool {
				status, err := e.Peer.TryRecv(m.tag, buf)
				if err != nil {
					e.Want(err, vader.ErrWouldBlock)
					return false
				}
				e.verify(status, buf, m)
				return true
			})
		}
	}
}

// cancelAnnouncedSend cancels a send that the receiver has already seen.
func cancelAnnouncedSend(e *End) {
	ctx, cancel := context.WithCancel(e.Ctx)
	defer cancel()
	wait := e.Go(func() { e.Want(e.Peer.Send(ctx, 1, make([]byte, large)), context.Canceled) })
	e.Sync()
	cancel()
	wait()
	e.Sync()
	e.send(message{1, 2, large})
}

func receiveAfterCancelledSend(e *End) {
	e.probe(1)
	e.Sync()
	e.Sync()
	e.expect(1, message{1, 2, large})
}

func (e *End) endedContext() context.Context {
	ctx, cancel := context.WithCancel(e.Ctx)
	cancel()
	return ctx
}

func sendWithEndedContext(e *End) {
	ended, unsent := e.endedContext(), message{1, 1, small}
	e.Want(e.Peer.Send(ended, 1, unsent.bytes()), context.Canceled)
	e.Want(e.Peer.SendVec(ended, 1, unsent.bytes()), context.Canceled)
	e.Want(e.Peer.SendBuffer(ended, 1, e.loan(unsent), small), context.Canceled)
	_, err := e.Peer.Loan(ended, small)
	e.Want(err, context.Canceled)
	e.send(message{1, 2, small})
}

func receiveWithEndedContext(e *End) {
	e.probe(1)
	for _, err := range e.receiveErrors(e.endedContext(), 1) {
		e.Want(err, context.Canceled)
	}
	e.expect(1, message{1, 2, small})
}

// receiveErrors makes each receive call that takes a context.
func (e *End) receiveErrors(ctx context.Context, tag vader.Tag) []error {
	buf, errs := make([]byte, large), make([]error, 4)
	_, errs[0] = e.Peer.Recv(ctx, tag, buf)
	_, errs[1] = e.Endpoint.Recv(ctx, tag, buf)
	_, _, errs[2] = e.Peer.RecvBuffer(ctx, tag)
	_, _, errs[3] = e.Endpoint.RecvBuffer(ctx, tag)
	return errs
}

const races = 150

func raced(i int) message {
	return message{vader.Tag(i), i, []int{large, small, eagerLimit, large, medium}[i%5]}
}

// fuse returns time limits that fall before, within and after a transfer.
func fuse(i int) time.Duration { return time.Microsecond << (i % 12) }

// sendImpatiently overwrites each message as soon as its send returns.
func sendImpatiently(e *End) {
	var sent []vader.Tag
	for i := range races {
		m := raced(i)
		data := m.bytes()
		if e.within(fuse(i), func(ctx context.Context) error {
			if i%7 == 0 {
				return e.Peer.SendBuffer(ctx, m.tag, e.loan(m), m.size)
			}
			return e.Peer.Send(ctx, m.tag, data)
		}) {
			sent = append(sent, m.tag)
		}
		clear(data)
	}
	e.send(message{races, 0, 0})
	e.Tell(fmt.Sprint(sent))
}

// receiveImpatiently also checks that nothing writes to a buffer whose receive has returned.
func receiveImpatiently(e *End) {
	var received []vader.Tag
	buf, idle := make([]byte, large), pattern.New(0, large)
	for try := 0; !slices.Contains(received, races); try++ {
		receive := e.Peer.Recv
		if try%5 == 0 {
			receive = e.Endpoint.Recv
		}
		e.within(fuse(try), func(ctx context.Context) error {
			status, err := receive(ctx, vader.AnyTag, buf)
			if err == nil {
				received = append(received, status.Tag)
			}
			if err == nil && status.Tag != races {
				e.verify(status, buf[:status.Len], raced(int(status.Tag)))
			}
			return err
		})
		e.Check(pattern.Check(idle, 0))
		buf, idle = idle, buf
		pattern.Fill(idle, 0)
	}
	if got, want := fmt.Sprint(received[:len(received)-1]), e.Hear(); got != want {
		e.Fatalf("received %s\nbut the sends that succeeded were %s", got, want)
	}
}

func smallMaxMessage(cfg *vader.Config) { cfg.MaxMessage = large }

func sendPastMax(e *End) {
	e.Want(e.Peer.Send(e.Ctx, 1, make([]byte, large+1)), vader.ErrTooLarge)
	e.Want(e.Peer.SendVec(e.Ctx, 1, make([]byte, large), make([]byte, 1)), vader.ErrTooLarge)
	e.send(message{1, 1, large})
}

func receiveUpToMax(e *End) { e.expect(1, message{1, 1, large}) }
