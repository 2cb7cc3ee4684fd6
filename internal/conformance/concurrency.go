package conformance

import (
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

func concurrencyCases() []Case {
	return []Case{
		both("GoroutinesCrossTheThresholdTogether", nil, talkOnATagEach),
		{Name: "ManyReceiversGetEachMessageOnce", A: receiveInPool, B: sendToPool},
		both("CloseRacesEveryCall", nil, closeUnderCalls),
	}
}

const goroutines = 32

func mixedSize(i int) int {
	if i%23 == 22 {
		return eagerLimit + i
	}
	return i * 37 % 3000
}

func talkOnATagEach(e *End) {
	e.Parallel(2*goroutines, func(g int) {
		for i := range 30 {
			m := message{vader.Tag(g / 2), g/2*100 + i, mixedSize(i)}
			if g%2 == 0 {
				sendCalls[(g/2+i/10)%len(sendCalls)](e, m)
			} else {
				receiveCalls[(g+i)%len(receiveCalls)](e, m.tag, m)
			}
		}
	})
	stats := e.Endpoint.Stats()
	if want := min(stats.FastboxLimit, 1); e.setup.Transport == "shm" && stats.Fastboxes != want {
		e.Fatalf("%d fastboxes are in use, want %d", stats.Fastboxes, want)
	}
}

const pooled = 1000

func sendToPool(e *End) {
	e.Parallel(4, func(g int) {
		for i := g; i < pooled; i += 4 {
			e.send(message{vader.Tag(i), i, mixedSize(i)})
		}
	})
}

func receiveInPool(e *End) {
	var seen [pooled]atomic.Bool
	e.Parallel(8, func(g int) {
		receive, buf := e.Peer.Recv, make([]byte, large)
		if g%2 == 0 {
			receive = e.Endpoint.Recv
		}
		for range pooled / 8 {
			status, err := receive(e.Ctx, vader.AnyTag, buf)
			e.Check(err)
			i := int(status.Tag)
			e.verify(status, buf[:status.Len], message{status.Tag, i, mixedSize(i)})
			if seen[i].Swap(true) {
				e.Fatalf("message %d arrived twice", i)
			}
		}
	})
}

// closeUnderCalls closes one connection after another while both ends are in
// every call.
func closeUnderCalls(e *End) {
	for round := range 8 {
		peer := e.Connect()
		calls, made := e.everyCall(peer), atomic.Int64{}
		e.Parallel(len(calls), func(g int) {
			for {
				err := calls[g]()
				if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
					return
				}
				if !errors.Is(err, vader.ErrWouldBlock) {
					e.Check(err)
				}
				closer := round%3 == 2 || (round%3 == 0) == (e.Side == A)
				if made.Add(1) > int64(10*round) && closer {
					_ = peer.Close() // may report that the other end closed first
				}
			}
		})
	}
}

func (e *End) everyCall(peer *vader.Peer) []func() error {
	data, buf := pattern.New(1, large), make([]byte, large)
	return []func() error{
		func() error { return peer.Send(e.Ctx, 1, data[:small]) },
		func() error { return peer.Send(e.Ctx, 1, data) },
		func() error { return peer.SendVec(e.Ctx, 1, data[:small], data[small:medium]) },
		func() error {
			b, err := peer.Loan(e.Ctx, medium)
			if err != nil {
				return err
			}
			return peer.SendBuffer(e.Ctx, 1, b, copy(b.Bytes(), data))
		},
		func() error {
			status, err := peer.Recv(e.Ctx, 1, buf)
			if err == nil {
				e.Check(pattern.Check(buf[:status.Len], 1))
			}
			return err
		},
		func() error {
			b, _, err := peer.RecvBuffer(e.Ctx, 1)
			e.Check(pattern.Check(b.Bytes(), 1))
			b.Release()
			return err
		},
	}
}
