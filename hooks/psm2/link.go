package psm2

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edsrzf/mmap-go"

	"github.com/vaderipc/vader/transport"
)

// A frame travels as pieces, each one PSM2 message with a little-endian header:
//
//	word u64 | frame length u32 | offset u32 | kind u8 | unused, to a cache line
//
// The library queues without limit, and spins while the receiver is full, so
// the link has a window. Credit, a running total, comes back on a second tag.
const (
	headerSize = 64
	bufferSize = 36 << 10
	pieceSize  = 32<<10 + 512 // a default fragment, with room to spare
	postedSize = 16           // receives kept posted

	creditBit  = 1
	creditUnit = 8 << 10
	window     = 64 // units in flight, after which no new frame starts
)

func cost(n int) uint64 { return 1 + uint64(n/creditUnit) }

// A link is a [transport.Carrier] that carries both lanes in one stream.
type link struct {
	endpoint  *endpoint
	peer      *peer
	remoteTag uint64
	bell      *bell
	connected chan struct{} // closed when the peer no longer needs answers to connect
	settle    func()        // closes it

	writeMu sync.Mutex
	outbox  mmap.MMap // the next piece's buffer
	spent   uint64    // of credit
	credit  transfer

	// The endpoint's mutex guards these two.
	posted [postedSize]transfer
	closed bool

	piece    transport.Piece
	peeked   bool // piece has not been consumed
	expected int  // the next piece's offset
	consumed uint64

	broken   atomic.Bool
	patience atomic.Int64 // how long Wait may poll
}

func newLink(e *endpoint, p *peer, localTag, remoteTag uint64) (*link, error) {
	l := &link{endpoint: e, peer: p, remoteTag: remoteTag, bell: newBell(), connected: make(chan struct{})}
	l.settle = sync.OnceFunc(func() { close(l.connected) })
	if err := l.post(localTag); err != nil {
		l.free()
		return nil, err
	}
	go l.answerPeer()
	return l, nil
}

func (l *link) post(tag uint64) (err error) {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	post := func(t *transfer, tag uint64) {
		if t.tag = tag; err == nil {
			if t.buffer, err = e.takeBuffer(); err == nil {
				err = e.receive(t)
			}
		}
	}
	for i := range l.posted {
		post(&l.posted[i], tag)
	}
	post(&l.credit, tag|creditBit)
	if err == nil {
		l.outbox, err = e.takeBuffer()
	}
	return err
}

// answerPeer keeps calling the library, without which the peer's connect cannot finish.
func (l *link) answerPeer() {
	for {
		l.endpoint.progress()
		select {
		case <-l.connected:
			return
		case <-time.After(tick):
		}
	}
}

func (l *link) Start(socket io.ReadWriteCloser) {
	l.settle()
	l.bell.start(socket)
}

// fail ends the link. Its Wait reports why.
func (l *link) fail(kind, cause error) {
	l.broken.Store(true)
	l.bell.end(fmt.Errorf("%w: psm2: %w", kind, cause))
}

func (l *link) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.broken.Load() || !l.hasRoom() {
		return transport.NoRoom
	}
	length := len(head)
	for _, part := range tail {
		length += len(part)
	}
	for offset := 0; ; {
		n := min(pieceSize, length-offset)
		binary.LittleEndian.PutUint64(l.outbox, word)
		binary.LittleEndian.PutUint32(l.outbox[8:], uint32(length))
		binary.LittleEndian.PutUint32(l.outbox[12:], uint32(offset))
		binary.LittleEndian.PutUint64(l.outbox[16:], uint64(kind))
		head, tail = gather(l.outbox[headerSize:headerSize+n], head, tail)
		if err := l.sendOutbox(headerSize + n); err != nil {
			l.fail(transport.ErrPeerLost, err)
			return transport.NoRoom
		}
		l.spent += cost(n)
		l.bell.sent.Add(1)
		if offset += n; offset == length {
			l.bell.announce(arrival)
			l.earnPatience(length)
			return transport.Written
		}
	}
}

// gather fills dst from head and then tail, and returns what is left of them.
func gather(dst, head []byte, tail [][]byte) ([]byte, [][]byte) {
	for {
		n := copy(dst, head)
		if dst, head = dst[n:], head[n:]; len(dst) == 0 {
			return head, tail
		}
		head, tail = tail[0], tail[1:]
	}
}

func (l *link) sendOutbox(n int) error {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	full := l.outbox
	l.outbox = nil
	err := e.send(l.peer, l.remoteTag, full, n)
	if err == nil {
		l.outbox, err = e.takeBuffer()
	}
	return err
}

func (l *link) hasRoom() bool {
	for l.spent-l.bell.credited.Load() >= window {
		if !l.collectCredit() {
			return false
		}
	}
	return true
}

func (l *link) collectCredit() bool {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.arrived(&l.credit) {
		return false
	}
	total := binary.LittleEndian.Uint64(l.credit.buffer)
	if l.credit.status.length != 8 || total > l.spent || total <= l.bell.credited.Load() {
		l.fail(transport.ErrProtocol, fmt.Errorf("credit for %d units, with %d sent", total, l.spent))
		return false
	}
	l.bell.credited.Store(total)
	if err := e.receive(&l.credit); err != nil {
		l.fail(transport.ErrPeerLost, err)
		return false
	}
	return true
}

// next returns the first receive that Peek has not seen, if it has finished.
func (l *link) next() *transfer {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	t := &l.posted[l.bell.seen.Load()%postedSize]
	if l.closed || l.broken.Load() || !e.arrived(t) {
		return nil
	}
	return t
}

func (l *link) Peek(transport.Lane) *transport.Piece {
	if l.peeked {
		return &l.piece
	}
	t := l.next()
	if t == nil {
		return nil
	}
	if err := l.parse(t); err != nil {
		l.fail(transport.ErrProtocol, err)
		return nil
	}
	l.peeked = true
	l.bell.seen.Add(1)
	return &l.piece
}

func (l *link) parse(t *transfer) error {
	if t.status.result != ok || t.status.length < headerSize || t.status.length > headerSize+pieceSize {
		return fmt.Errorf("a message of %d bytes, with result %d", t.status.length, t.status.result)
	}
	data := t.buffer[headerSize:t.status.length]
	if l.expected == 0 { // a frame's later headers repeat its first
		length := binary.LittleEndian.Uint32(t.buffer[8:])
		if length > transport.MaxFrame {
			return fmt.Errorf("a frame of %d bytes", length)
		}
		l.piece = transport.Piece{Word: binary.LittleEndian.Uint64(t.buffer), Len: int(length), Kind: transport.Kind(t.buffer[16])}
	}
	offset := binary.LittleEndian.Uint32(t.buffer[12:])
	if offset != uint32(l.expected) || len(data) != min(pieceSize, l.piece.Len-l.expected) {
		return fmt.Errorf("%d bytes at offset %d of a frame of %d", len(data), offset, l.piece.Len)
	}
	l.piece.Offset, l.piece.Data = l.expected, data
	if l.expected += len(data); l.piece.Last() {
		l.expected = 0
	}
	return nil
}

func (l *link) Consume() {
	l.peeked = false
	l.earnPatience(len(l.piece.Data))
	l.consumed += cost(len(l.piece.Data))
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	err := e.receive(&l.posted[(l.bell.seen.Load()-1)%postedSize])
	if err == nil && l.consumed-l.bell.granted.Load() >= window/4 {
		err = l.grant()
	}
	if err != nil {
		l.fail(transport.ErrPeerLost, err)
	}
}

// grant needs the endpoint's mutex.
func (l *link) grant() error {
	buffer, err := l.endpoint.takeBuffer()
	if err != nil {
		return err
	}
	binary.LittleEndian.PutUint64(buffer, l.consumed)
	if err := l.endpoint.send(l.peer, l.remoteTag|creditBit, buffer, 8); err != nil {
		return err
	}
	l.bell.granted.Swap(l.consumed)
	l.bell.announce(room)
	return nil
}

func (l *link) Arm(events transport.Events) { l.bell.arm(events) }
func (l *link) Nudge()                      { l.bell.post(l.bell.notice(ring)) }

func (l *link) Close(ctx context.Context) error {
	l.settle()
	defer l.free()
	return l.bell.close(ctx)
}

func (l *link) free() {
	e := l.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.closed {
		return
	}
	l.closed = true
	l.peer.links--
	e.abandonSends(l.remoteTag)
	for _, t := range l.posted {
		e.abandon(t)
	}
	e.abandon(l.credit)
	if l.outbox != nil {
		e.spare = append(e.spare, l.outbox)
	}
}
