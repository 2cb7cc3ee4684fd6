package netconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vaderipc/vader"
)

const (
	// streamTag carries the bytes. An empty message ends them.
	streamTag vader.Tag = -0x6e6574 // "net"
	// maxChunk is the largest message. It is under the default EagerLimit, so
	// that a Write need not wait for its Read.
	maxChunk = 32 << 10
)

// A Conn is a byte stream over a vader peer.
type Conn struct {
	peer          *vader.Peer
	local, remote address
	closed        atomic.Bool

	readMu       sync.Mutex
	readDeadline deadline
	chunk        []byte // for a message that a Read had no room for
	unread       []byte // of chunk
	readEnded    bool

	writeMu       sync.Mutex
	writeDeadline deadline
	writeEnded    bool
}

func newConn(peer *vader.Peer) *Conn {
	info := peer.Info()
	c := &Conn{peer: peer, local: address(info.LocalAddr), remote: address(info.RemoteAddr)}
	c.readDeadline.renew()
	c.writeDeadline.renew()
	return c
}

// Peer returns the peer under the stream, for its Info or for put and get.
func (c *Conn) Peer() *vader.Peer { return c.peer }

// Read implements [net.Conn].
func (c *Conn) Read(p []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	n, err := c.read(c.readDeadline.context(), p)
	if err != nil && err != io.EOF {
		return n, c.opError("read", err)
	}
	return n, err
}

func (c *Conn) read(ctx context.Context, p []byte) (int, error) {
	if err := c.check(ctx); err != nil || len(p) == 0 {
		return 0, err
	}
	if c.readEnded {
		return 0, io.EOF
	}
	if len(c.unread) == 0 {
		status, err := c.peer.Recv(ctx, streamTag, p)
		switch {
		case err == nil && status.Len == 0, errors.Is(err, io.EOF):
			c.readEnded = true
			return 0, io.EOF
		case err == nil:
			return status.Len + c.gather(p[status.Len:]), nil
		case !errors.Is(err, io.ErrShortBuffer):
			return 0, err
		}
		if err := c.readAhead(ctx, status.Len); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// gather adds the messages that have arrived and fit, as a socket's Read would.
// The next read meets any error again.
func (c *Conn) gather(p []byte) (n int) {
	for n < len(p) && !c.readEnded {
		status, err := c.peer.TryRecv(streamTag, p[n:])
		if err != nil {
			break
		}
		n, c.readEnded = n+status.Len, status.Len == 0
	}
	return n
}

func (c *Conn) readAhead(ctx context.Context, size int) error {
	if size > maxChunk {
		return fmt.Errorf("%w: a chunk of %d bytes exceeds %d", vader.ErrProtocol, size, maxChunk)
	}
	if len(c.chunk) < size {
		c.chunk = make([]byte, min(2*size, maxChunk))
	}
	status, err := c.peer.Recv(ctx, streamTag, c.chunk)
	if err == nil {
		c.unread = c.chunk[:status.Len]
	}
	return err
}

// Write implements [net.Conn].
func (c *Conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	ctx, written := c.writeDeadline.context(), 0
	err := c.check(ctx)
	if err == nil && c.writeEnded {
		err = syscall.EPIPE
	}
	for err == nil && written < len(p) {
		n := min(len(p)-written, maxChunk)
		if err = c.peer.Send(ctx, streamTag, p[written:written+n]); err == nil {
			written += n
		}
	}
	if err != nil {
		return written, c.opError("write", err)
	}
	return written, nil
}

// CloseWrite ends this direction of the stream: the peer reads io.EOF after all
// that was written, and can still write. Like a Write, it may wait for room.
func (c *Conn) CloseWrite() error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if c.writeEnded {
		return nil
	}
	// A peer that has closed needs no telling.
	if err := c.peer.Send(c.writeDeadline.context(), streamTag, nil); err != nil && !errors.Is(err, io.EOF) {
		return c.opError("close", err)
	}
	c.writeEnded = true
	return nil
}

// Close implements [net.Conn]. What was written is still delivered.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return c.opError("close", net.ErrClosed)
	}
	err := c.peer.Close()
	c.readDeadline.set(time.Time{})
	c.writeDeadline.set(time.Time{})
	if err != nil {
		return c.opError("close", err)
	}
	return nil
}

func (c *Conn) check(ctx context.Context) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	return ctx.Err()
}

// opError gives the errors that callers expect of a socket.
func (c *Conn) opError(op string, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		err = os.ErrDeadlineExceeded
	case errors.Is(err, io.EOF):
		err = syscall.EPIPE
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}

// LocalAddr implements [net.Conn].
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements [net.Conn].
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.readDeadline, t) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writeDeadline, t) }

func (c *Conn) setDeadline(d *deadline, t time.Time) error {
	if c.closed.Load() {
		return c.opError("set", net.ErrClosed)
	}
	d.set(t)
	return nil
}
