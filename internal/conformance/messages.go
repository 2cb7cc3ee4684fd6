package conformance

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

// Sizes that take each protocol under the default configuration.
const (
	small      = 24
	medium     = 20 << 10
	eagerLimit = 64 << 10
	large      = 300 << 10
)

// Messages returns the cases for the promises about messages and buffers.
func Messages() []Case {
	return slices.Concat(orderCases(), deliveryCases(), endingCases(), boundCases(), concurrencyCases(), bufferCases())
}

// both returns a case in which the two ends do the same.
func both(name string, tune func(*vader.Config), f func(*End)) Case {
	return Case{Name: name, Tune: tune, A: f, B: f}
}

// A message is known to both ends by its tag, its pattern and its size.
type message struct {
	tag        vader.Tag
	seed, size int
}

func (m message) bytes() []byte { return pattern.New(uint64(m.seed), m.size) }

func (e *End) send(m message) { e.Check(e.Peer.Send(e.Ctx, m.tag, m.bytes())) }

// expect receives with the given tag, and checks that it gets m.
func (e *End) expect(tag vader.Tag, m message) {
	buf := make([]byte, m.size)
	status, err := e.Peer.Recv(e.Ctx, tag, buf)
	e.Check(err)
	e.verify(status, buf, m)
}

func (e *End) verify(status vader.Status, data []byte, m message) {
	if want := (vader.Status{Peer: e.Peer, Tag: m.tag, Len: m.size}); status != want || len(data) != m.size {
		e.Fatalf("message %d: got %d bytes and %+v, want %+v", m.seed, len(data), status, want)
	}
	e.Check(pattern.Check(data, uint64(m.seed)))
}

// probe waits until a message that is not empty has arrived with the tag.
func (e *End) probe(tag vader.Tag) vader.Status {
	status, err := e.Peer.Recv(e.Ctx, tag, nil)
	e.Want(err, io.ErrShortBuffer)
	return status
}

// loan returns a buffer, larger than it need be, that starts with m.
func (e *End) loan(m message) vader.Buffer {
	b, err := e.Peer.Loan(e.Ctx, m.size+7)
	e.Check(err)
	if len(b.Bytes()) != m.size+7 {
		e.Fatalf("asked for %d bytes and was lent %d", m.size+7, len(b.Bytes()))
	}
	pattern.Fill(b.Bytes()[:m.size], uint64(m.seed))
	return b
}

func (e *End) sendBuffer(m message) { e.Check(e.Peer.SendBuffer(e.Ctx, m.tag, e.loan(m), m.size)) }

// expectBuffer receives m, and leaves its release to the caller.
func (e *End) expectBuffer(tag vader.Tag, m message) vader.Buffer {
	b, status, err := e.Peer.RecvBuffer(e.Ctx, tag)
	e.Check(err)
	e.verify(status, b.Bytes(), m)
	return b
}

// sendCalls is every way to send a message.
var sendCalls = []func(*End, message){
	(*End).send,
	(*End).sendBuffer,
	func(e *End, m message) {
		data := m.bytes()
		e.Check(e.Peer.SendVec(e.Ctx, m.tag, data[:m.size/3], nil, data[m.size/3:m.size/2], data[m.size/2:]))
	},
	func(e *End, m message) {
		if err := e.Peer.TrySend(m.tag, m.bytes()); err != nil {
			e.Want(err, vader.ErrWouldBlock)
			e.send(m)
		}
	},
}

// receiveCalls is every way to receive a message.
var receiveCalls = []func(*End, vader.Tag, message){
	(*End).expect,
	func(e *End, tag vader.Tag, m message) { e.expectBuffer(tag, m).Release() },
	func(e *End, tag vader.Tag, m message) {
		buf := make([]byte, m.size)
		status, err := e.Peer.TryRecv(tag, buf)
		if errors.Is(err, vader.ErrWouldBlock) {
			status, err = e.Peer.Recv(e.Ctx, tag, buf)
		}
		e.Check(err)
		e.verify(status, buf, m)
	},
	func(e *End, tag vader.Tag, m message) {
		buf := make([]byte, m.size+100)
		status, err := e.Endpoint.Recv(e.Ctx, tag, buf)
		e.Check(err)
		e.verify(status, buf[:status.Len], m)
	},
	func(e *End, tag vader.Tag, m message) {
		b, status, err := e.Endpoint.RecvBuffer(e.Ctx, tag)
		e.Check(err)
		e.verify(status, b.Bytes(), m)
		b.Release()
	},
}

// within runs call under a context that ends after d, and reports whether it
// succeeded. Only that context may make it fail.
func (e *End) within(d time.Duration, call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(e.Ctx, d)
	defer cancel()
	err := call(ctx)
	if err != nil {
		e.Check(e.Ctx.Err())
		e.Want(err, context.DeadlineExceeded)
	}
	return err == nil
}

// fill sends until a send waits, and returns how many did not.
func (e *End) fill(tag vader.Tag, size int) (sent int) {
	for e.within(20*time.Millisecond, func(ctx context.Context) error {
		return e.Peer.Send(ctx, tag, message{tag, sent, size}.bytes())
	}) {
		if sent++; sent > 1<<20 {
			e.Fatalf("%d sends that nobody receives, and none has waited", sent)
		}
	}
	return sent
}

func (e *End) tellNumber(n int) { e.Tell(strconv.Itoa(n)) }

func (e *End) hearNumber() int {
	n, err := strconv.Atoi(e.Hear())
	e.Check(err)
	return n
}
