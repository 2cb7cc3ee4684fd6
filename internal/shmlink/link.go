// Package shmlink carries frames through a segment that two processes share.
// Their Unix socket carries doorbells, descriptors and the news of death.
package shmlink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/frag"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/ring"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
)

// Options describe one end of a link.
type Options struct {
	Local, Remote Geometry
	Dialer        bool
	Budget        *fbox.Budget
}

// A Link is a [transport.Link] over shared memory.
type Link struct {
	writers [2]writer
	readers [2]reader
	peeked  *reader

	unanswered int // waits for a message since the last write
	_          [cpu.Line]byte
	wrote      atomic.Bool // since the last wait

	local, remote *side
	socket        *socket

	mu      sync.Mutex // keeps the segment mapped under Wait
	segment *shm.Segment
	failure error
}

// New returns one end of a link. On success it owns conn and segment.
func New(conn *net.UnixConn, segment *shm.Segment, o Options) (*Link, error) {
	me, geometries := 0, [2]Geometry{o.Local, o.Remote}
	if !o.Dialer {
		me, geometries = 1, [2]Geometry{o.Remote, o.Local}
	}
	sides, flows, err := layOut(segment.Bytes(), geometries)
	if err != nil {
		return nil, err
	}
	socket, err := newSocket(conn)
	if err != nil {
		return nil, err
	}
	l := &Link{local: &sides[me], remote: &sides[1-me], socket: socket, segment: segment}
	out, in := &flows[me], &flows[1-me]
	for lane := range l.writers {
		var budget *fbox.Budget
		var fastbox ring.Area
		if transport.Lane(lane) == transport.Messages {
			budget, fastbox = o.Budget, in.fastbox
		}
		l.writers[lane].Sender = fbox.NewSender(ring.NewProducer(out.rings[lane], &l.remote.lanes[lane].read, 0), out.fastbox, budget)
		l.writers[lane].pool = frag.NewPool(out.pools[lane])
		l.readers[lane] = reader{
			Receiver: fbox.NewReceiver(ring.NewConsumer(in.rings[lane], &l.local.lanes[lane].read, 0), fastbox),
			pool:     in.pools[lane],
			lane:     transport.Lane(lane),
		}
	}
	l.writers[transport.Control].inlineLimit = InlineLimit
	return l, nil
}

// Arm implements [transport.Link].
func (l *Link) Arm(events transport.Events) { l.local.alarm.Arm(events) }

// Nudge implements [transport.Link].
func (l *Link) Nudge() { l.socket.ring() }

// announce wakes the peer if it sleeps for an event that was just published.
func (l *Link) announce(event transport.Events) {
	if l.remote.alarm.Trip(event) {
		l.socket.ring()
	}
}

// Wait implements [transport.Link].
func (l *Link) Wait() error {
	err := l.socket.wait()
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.segment == nil:
		return net.ErrClosed
	case l.failure != nil:
		return l.failure
	case errors.Is(err, transport.ErrProtocol):
		return err
	}
	switch l.remote.closed.Load() { // pairs with the store in the peer's Close
	case 0:
		return transport.ErrPeerLost
	case 1:
		return io.EOF
	}
	return fmt.Errorf("%w: corrupt closing flag", transport.ErrProtocol)
}

// fail ends Wait because the peer corrupted the segment.
func (l *Link) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = fmt.Errorf("%w: %w", transport.ErrProtocol, cause)
		l.socket.interrupt()
	}
}

// Close implements [transport.Link]. It never waits: the peer's mapping keeps
// all that was written.
func (l *Link) Close(context.Context) error {
	l.mu.Lock()
	segment := l.segment
	l.segment = nil
	l.mu.Unlock()
	if segment == nil {
		return nil
	}
	l.local.closed.Store(1) // pairs with the load in the peer's Wait
	l.writers[transport.Messages].Close()
	return errors.Join(l.socket.conn.Close(), segment.Close())
}

// SendFile passes a file to the peer's OnFile function under a non-zero id.
func (l *Link) SendFile(id uint64, file *os.File) error { return l.socket.sendFile(id, file) }

// OnFile sets, before the first Wait, the function that Wait calls with each
// file from the peer. The file is nil if the kernel dropped it.
func (l *Link) OnFile(receive func(id uint64, file *os.File)) { l.socket.onFile = receive }

// Trim gives the kernel the memory that holds no unread frame, and reports
// whether little else is left. It counts as a Write on both lanes.
func (l *Link) Trim() (done bool) {
	done = true
	for lane := range l.writers {
		done = l.writers[lane].trim() && done
	}
	return done
}

// Usage says what the link holds. It counts as a Write on both lanes.
func (l *Link) Usage() (fastbox bool, fragments, mapped int) {
	for lane := range l.writers {
		w := &l.writers[lane]
		w.collect()
		fragments += w.pool.InUse()
	}
	return l.writers[transport.Messages].Promoted(), fragments, len(l.segment.Bytes())
}

// Doorbells returns how many the link has rung.
func (l *Link) Doorbells() uint64 { return l.socket.rung.Load() }
