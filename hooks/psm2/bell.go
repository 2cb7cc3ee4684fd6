package psm2

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/transport"
)

// flags say what a notice is for.
type flags uint32

const (
	arrival  flags = 1 << iota // ring once more than Seen pieces have been sent
	room                       // ring once more than Credited has been granted
	ring                       // wake up
	farewell                   // the sender has closed, after Sent pieces
)

// A notice is the one record that travels on the socket, in little-endian.
type notice struct {
	Flags                flags
	Sent, Seen, Credited uint64
}

// A bell is a link's socket. PSM2 can only be polled and never reports a death,
// so an end that is about to sleep says so here, and the other end rings.
type bell struct {
	sent, seen        atomic.Uint64 // pieces
	granted, credited atomic.Uint64 // credit, to the peer and from it
	peerWants         atomic.Uint32 // arrival and room

	socket   io.ReadWriteCloser
	dirty    chan struct{} // there is a notice to write
	changed  chan struct{} // wait should look again
	written  chan struct{} // closed when no more will be written
	peerGone chan struct{} // closed at the peer's farewell, or the socket's end

	mu         sync.Mutex
	outgoing   notice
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
	if wants != 0 {
		b.post(wants)
	}
}

// post adds to the next notice, and never blocks. That keeps the earliest
// counts, so nothing since the first arm is missed.
func (b *bell) post(f flags) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outgoing.Flags&arrival == 0 {
		b.outgoing.Seen = b.seen.Load()
	}
	if b.outgoing.Flags&room == 0 {
		b.outgoing.Credited = b.credited.Load()
	}
	b.outgoing.Flags |= f
	signal(b.dirty)
}

// announce rings if the peer sleeps for the event. The caller has just raised
// sent or granted, which pairs with hear's Or and then Load.
func (b *bell) announce(event flags) {
	if b.peerWants.Load()&uint32(event) != 0 && b.peerWants.And(^uint32(event))&uint32(event) != 0 {
		b.post(ring)
	}
}

func (b *bell) write() {
	defer close(b.written)
	for range b.dirty {
		b.mu.Lock()
		n := b.outgoing
		b.outgoing = notice{}
		b.mu.Unlock()
		if n.Flags == 0 {
			continue
		}
		n.Sent = b.sent.Load()
		if err := binary.Write(b.socket, binary.LittleEndian, &n); err != nil || n.Flags&farewell != 0 {
			return // read reports a broken socket
		}
	}
}

func (b *bell) read() {
	gone := sync.OnceFunc(func() { close(b.peerGone) })
	defer gone()
	for {
		var n notice
		if err := binary.Read(b.socket, binary.LittleEndian, &n); err != nil {
			b.end(transport.ErrPeerLost)
			return
		}
		if b.hear(n); n.Flags&farewell != 0 {
			b.end(io.EOF)
			gone()
		}
	}
}

func (b *bell) hear(n notice) {
	b.peerWants.Or(uint32(n.Flags & (arrival | room)))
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
	if err != io.EOF { //nolint:errorlint // never wrapped here
		b.silent = true
	}
	signal(b.changed)
}

// wait is the link's Wait. A notice can outrun the pieces that it counts, so it
// polls for those with arrived, and reports an orderly end only after them.
func (b *bell) wait(arrived func() bool) error {
	for {
		b.mu.Lock()
		rung, ending, silent, promised := b.rung, b.ending, b.silent, b.promised
		b.rung = false
		b.mu.Unlock()

		switch {
		case ending != nil && !errors.Is(ending, io.EOF):
			return ending
		case promised <= b.seen.Load() && (rung || ending != nil):
			return ending
		case promised <= b.seen.Load():
			<-b.changed
		case arrived() || rung && ending == nil:
			return nil
		case silent && promised > b.seen.Load():
			return fmt.Errorf("%w: psm2: the peer closed before all that it sent had arrived", transport.ErrPeerLost)
		default:
			time.Sleep(tick)
		}
	}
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
	b.post(farewell)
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
