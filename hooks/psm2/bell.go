package psm2

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/transport"
)

// A bell is a link's socket. PSM2 can only be polled and never reports a death,
// so an end that is about to sleep says so here, and the other end rings.
type bell struct {
	sent, seen        atomic.Uint64 // pieces
	granted, credited atomic.Uint64 // credit, to the peer and from it
	peerWants         atomic.Uint64 // arrival and room

	socket   io.ReadWriteCloser
	dirty    chan struct{} // there is a notice to write
	changed  chan struct{} // wait should look again
	written  chan struct{} // closed when no more will be written
	peerGone chan struct{} // closed at the peer's farewell, or the socket's end

	mu         sync.Mutex
	outgoing   notice
	armed      notice // what Wait has yet to ask the peer to ring for
	rung       bool
	promised   uint64 // pieces that the peer says it has sent
	peerSeen   uint64
	peerClosed bool
	ending     error
	silent     bool // no more pieces are coming
}

func newBell() *bell {
	return &bell{
		dirty: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		written: make(chan struct{}), peerGone: make(chan struct{}),
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (b *bell) start(socket io.ReadWriteCloser) {
	b.socket = socket
	go b.write()
	go b.read()
}

func (b *bell) arm(events transport.Events) {
	var wants flags
	if events&(transport.MessageArrives|transport.ControlArrives) != 0 {
		wants |= arrival
	}
	if events&(transport.MessageRoom|transport.ControlRoom) != 0 {
		wants |= room
	}
	if wants == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.armed.add(b.notice(wants))
	signal(b.changed)
}

func (b *bell) notice(f flags) notice {
	return notice{Flags: f, Seen: b.seen.Load(), Credited: b.credited.Load()}
}

// post adds to the next notice, and never blocks.
func (b *bell) post(n notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outgoing.add(n)
	signal(b.dirty)
}

// announce rings if the peer sleeps for the event. The caller has just raised
// sent or granted, which pairs with hear's Or and then Load.
func (b *bell) announce(event flags) {
	if b.peerWants.Load()&uint64(event) != 0 && b.peerWants.And(^uint64(event))&uint64(event) != 0 {
		b.post(b.notice(ring))
	}
}

func (b *bell) write() {
	defer close(b.written)
	var record [noticeSize]byte
	for range b.dirty {
		b.mu.Lock()
		n := b.outgoing
		b.outgoing = notice{}
		b.mu.Unlock()
		if n.Flags == 0 {
			continue
		}
		n.Sent = b.sent.Load()
		n.encode(&record)
		if _, err := b.socket.Write(record[:]); err != nil || n.Flags&farewell != 0 {
			return // read reports a broken socket
		}
	}
}

func (b *bell) read() {
	gone := sync.OnceFunc(func() { close(b.peerGone) })
	defer gone()
	var record [noticeSize]byte
	for {
		if _, err := io.ReadFull(b.socket, record[:]); err != nil {
			b.end(transport.ErrPeerLost)
			return
		}
		n := decodeNotice(&record)
		if b.hear(n); n.Flags&farewell != 0 {
			b.end(io.EOF)
			gone()
		}
	}
}

func (b *bell) hear(n notice) {
	b.peerWants.Or(uint64(n.Flags & (arrival | room)))
	if n.Flags&arrival != 0 && b.sent.Load() > n.Seen {
		b.announce(arrival)
	}
	if n.Flags&room != 0 && b.granted.Load() > n.Credited {
		b.announce(room)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.promised, b.peerSeen = n.Sent, n.Seen
	b.peerClosed = n.Flags&farewell != 0
	b.rung = b.rung || n.Flags&ring != 0
	if b.rung || b.promised > b.seen.Load() {
		signal(b.changed)
	}
}

// end sets the link's ending. The first one stands, but for a violation or a close.
func (b *bell) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ending == nil || errors.Is(err, net.ErrClosed) || errors.Is(err, transport.ErrProtocol) {
		b.ending = err
	}
	if err != io.EOF {
		b.silent = true
	}
	signal(b.changed)
}

// close says farewell, and waits until the peer has all that was sent.
func (b *bell) close(ctx context.Context) error {
	b.mu.Lock()
	ending, delivered := b.ending, b.peerSeen == b.sent.Load()
	b.mu.Unlock()
	b.end(net.ErrClosed)
	if b.socket == nil || errors.Is(ending, net.ErrClosed) {
		return nil
	}
	defer b.socket.Close()
	b.post(b.notice(farewell))
	steps := []chan struct{}{b.written, b.peerGone}
	if delivered || ending != nil {
		steps = steps[:1]
	}
	for _, step := range steps {
		select {
		case <-step:
		case <-ctx.Done():
			return fmt.Errorf("psm2: the peer has not confirmed the last frames: %w", ctx.Err())
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if ending == nil && !delivered && !b.peerClosed {
		return fmt.Errorf("psm2: the last frames may not have arrived: %w", transport.ErrPeerLost)
	}
	return nil
}
