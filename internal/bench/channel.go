package bench

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/spin"
)

const (
	dataTag vader.Tag = iota
	keyTag
	firstOtherTag
)

// A channel carries messages whose size both ends know. It writes and reads
// them too, because some calls do that in the library's memory instead of buf.
type channel interface {
	send(buf []byte, c content) error
	recv(buf []byte, c content) error
	Close() error
}

// Calls selects the calls of the API that carry messages.
type Calls uint8

// The zero Calls is Send and Recv. Each other replaces one of them, or both.
const (
	SendAndRecv Calls = iota
	SendVec
	TrySend
	TryRecv
	RecvBuffer
	EndpointRecv
	EndpointRecvBuffer
	Loan // with SendBuffer and RecvBuffer
)

func (calls Calls) channel(plain *peerChannel) channel {
	switch calls {
	case SendVec:
		return vecChannel{plain}
	case TrySend:
		return trySendChannel{plain}
	case TryRecv:
		return tryRecvChannel{plain}
	case RecvBuffer:
		return bufferChannel{plain}
	case EndpointRecv:
		return endpointChannel{plain}
	case EndpointRecvBuffer:
		return endpointBufferChannel{plain}
	case Loan:
		return loanChannel{bufferChannel{plain}}
	default:
		return plain
	}
}

type peerChannel struct {
	ctx      context.Context
	endpoint *vader.Endpoint
	peer     *vader.Peer
}

func (p *peerChannel) send(buf []byte, c content) error {
	if !c.wroteLines(buf) {
		c.write(buf)
	}
	return p.peer.Send(p.ctx, dataTag, buf)
}

func (p *peerChannel) recv(buf []byte, c content) error {
	status, err := p.peer.Recv(p.ctx, dataTag, buf)
	if err != nil || c.holdsLines(buf[:status.Len], len(buf)) {
		return err
	}
	return c.check(buf[:status.Len], len(buf))
}

func (p *peerChannel) Close() error { return p.peer.Close() }

type vecChannel struct{ *peerChannel }

// send gathers a short header and a body.
func (p vecChannel) send(buf []byte, c content) error {
	c.write(buf)
	header := min(len(buf)/2, 16)
	return p.peer.SendVec(p.ctx, dataTag, buf[:header], buf[header:])
}

type trySendChannel struct{ *peerChannel }

// send waits only when it has to, as it must for a large message.
func (p trySendChannel) send(buf []byte, c content) error {
	c.write(buf)
	err := p.peer.TrySend(dataTag, buf)
	if err != nil && errors.Is(err, vader.ErrWouldBlock) {
		return p.peer.Send(p.ctx, dataTag, buf)
	}
	return err
}

type tryRecvChannel struct{ *peerChannel }

func (p tryRecvChannel) recv(buf []byte, c content) error {
	const pollsUntilYield = 1 << 10
	for p.ctx.Err() == nil {
		for range pollsUntilYield {
			status, err := p.peer.TryRecv(dataTag, buf)
			if err == nil {
				return c.check(buf[:status.Len], len(buf))
			}
			if !errors.Is(err, vader.ErrWouldBlock) {
				return err
			}
		}
		runtime.Gosched()
		spin.YieldCore()
	}
	return p.ctx.Err()
}

type endpointChannel struct{ *peerChannel }

func (p endpointChannel) recv(buf []byte, c content) error {
	status, err := p.endpoint.Recv(p.ctx, dataTag, buf)
	if err != nil {
		return err
	}
	return c.check(buf[:status.Len], len(buf))
}

type bufferChannel struct{ *peerChannel }

func (p bufferChannel) recv(buf []byte, c content) error {
	msg, _, err := p.peer.RecvBuffer(p.ctx, dataTag)
	if err != nil {
		return err
	}
	defer msg.Release()
	return c.check(msg.Bytes(), len(buf))
}

type endpointBufferChannel struct{ *peerChannel }

func (p endpointBufferChannel) recv(buf []byte, c content) error {
	msg, _, err := p.endpoint.RecvBuffer(p.ctx, dataTag)
	if err != nil {
		return err
	}
	defer msg.Release()
	return c.check(msg.Bytes(), len(buf))
}

type loanChannel struct{ bufferChannel }

func (p loanChannel) send(buf []byte, c content) error {
	loan, err := p.peer.Loan(p.ctx, len(buf))
	if err != nil {
		return err
	}
	c.write(loan.Bytes()[:len(buf)])
	return p.peer.SendBuffer(p.ctx, dataTag, loan, len(buf))
}

// connChannel has no framing: a socket at its cheapest.
type connChannel struct {
	net.Conn
	stopWatching func() bool
}

// newConnChannel closes conn when the context ends.
func newConnChannel(ctx context.Context, conn net.Conn) *connChannel {
	return &connChannel{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

func (s *connChannel) send(buf []byte, c content) error {
	c.write(buf)
	_, err := s.Write(buf)
	return err
}

func (s *connChannel) recv(buf []byte, c content) error {
	if _, err := io.ReadFull(s.Conn, buf); err != nil {
		return err
	}
	return c.check(buf, len(buf))
}

func (s *connChannel) Close() error {
	s.stopWatching()
	return s.Conn.Close()
}
