// Package socklink carries frames over stream sockets: TCP or Unix, encrypted
// or not, one or several to a peer.
//
// Callers do the system calls themselves. Peek reads and Write writes, neither
// blocking, so that a message in steady traffic passes through no other
// goroutine.
package socklink

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/transport"
)

// MaxRails is the most sockets that one link uses.
const MaxRails = 8

// A rail is one of a link's sockets.
type rail struct {
	in  inlet
	out outlet
}

// A Link is a [transport.Link] that carries both lanes in one ordered stream.
type Link struct {
	rails  []rail
	writer writer
	reader reader
	hush   hush

	end      atomic.Pointer[error] // what Peek found after the last frame
	failure  atomic.Pointer[error] // a write failed; Peek makes it the end
	armed    atomic.Uint32         // transport.Events
	leftOver atomic.Bool           // the last Consume left bytes that are no longer in the socket
	closed   atomic.Bool
	flushed  chan struct{} // a flusher made progress

	waitMu sync.Mutex // held during Wait
	wakeMu sync.Mutex
	woken  atomic.Bool // set under wakeMu
	parked *rail       // where Wait blocks
	reads  *rail       // where the next bytes will come
}

// New takes over the streams, which both ends give in the same order. A TCP
// host that stays silent for peerTimeout is lost.
func New(streams []*Stream, peerTimeout time.Duration) *Link {
	l := &Link{rails: make([]rail, len(streams)), flushed: make(chan struct{}, 1)}
	for i, stream := range streams {
		stream.wire.detached = true
		r, socket := &l.rails[i], newSocket(stream.Socket())
		r.in = inlet{stream: stream, socket: socket, held: stream.secure}
		r.out = outlet{stream: stream, socket: socket, progress: l.outletProgress}
		r.out.flusher = r.out.flush
		if tcp, ok := stream.Socket().(*net.TCPConn); ok {
			r.out.watch = newWatchdog(tcp, peerTimeout)
		}
	}
	l.reads = &l.rails[0]
	l.woken.Store(true) // the handshake may have left frames inside TLS
	return l
}

func lost(cause error) error {
	// The cause is not wrapped: net.ErrClosed and io.EOF mean other endings.
	return fmt.Errorf("%w: %s", transport.ErrPeerLost, cause.Error())
}

func (l *Link) outletProgress(err error) {
	if err != nil {
		failure := lost(err)
		l.failure.CompareAndSwap(nil, &failure)
	}
	if err != nil || l.armedFor(transport.MessageRoom|transport.ControlRoom) {
		l.wake()
	}
	select {
	case l.flushed <- struct{}{}:
	default:
	}
}

// Arm implements [transport.Link]. Unarmed, Wait still returns for an arrival,
// if a little later.
func (l *Link) Arm(events transport.Events) {
	if l.armed.Or(uint32(events)); events&arrivals != 0 {
		l.endHush()
	}
}

func (l *Link) armedFor(events transport.Events) bool {
	return transport.Events(l.armed.Load())&events != 0
}

// FragSize is the size of fragment that suits the link: large, since each takes
// a system call, but with several to a message, so that the ends work at once.
func (l *Link) FragSize() int {
	if l.rails[0].out.stream.secure || len(l.rails) > 1 {
		return 128 << 10
	}
	return 512 << 10
}

// Nudge implements [transport.Link].
func (l *Link) Nudge() { l.rails[0].out.hurry() }

// Wait implements [transport.Link].
func (l *Link) Wait() error {
	l.waitMu.Lock()
	defer l.waitMu.Unlock()
	if l.ending() == nil {
		l.park()
	}
	return l.ending()
}

func (l *Link) ending() error {
	if l.closed.Load() {
		return net.ErrClosed
	}
	if end := l.end.Load(); end != nil {
		return *end
	}
	return nil
}

// park blocks until the rail that is being read has news, or until wake.
func (l *Link) park() {
	l.endHush()
	l.hush.peeks.Store(0)
	l.wakeMu.Lock()
	defer l.wakeMu.Unlock()
	if !l.woken.Load() {
		r := l.reads
		l.parked = r
		l.wakeMu.Unlock()
		_ = r.in.socket.awaitRead() // Peek meets any lasting error again
		l.wakeMu.Lock()
		l.parked = nil
		if l.woken.Load() {
			_ = r.in.stream.Socket().SetReadDeadline(time.Time{}) // fails only once closed
		}
	}
	l.woken.Store(false)
	l.armed.Store(0)
}

// wake ends the current or the next park.
func (l *Link) wake() {
	if l.woken.Load() {
		return
	}
	l.wakeMu.Lock()
	defer l.wakeMu.Unlock()
	l.woken.Store(true)
	if l.parked != nil {
		_ = l.parked.in.stream.Socket().SetReadDeadline(time.Unix(1, 0)) // fails only once closed
	}
}

// readFrom moves Wait to the rail on which the next bytes will come.
func (l *Link) readFrom(r *rail) {
	if l.reads == r {
		return
	}
	l.wakeMu.Lock()
	l.reads = r
	l.wakeMu.Unlock()
	l.wake()
}
