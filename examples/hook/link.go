package main

import (
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/vaderipc/vader/transport"
)

// depth is how many frames may wait in each direction.
const depth = 64

// A header comes before each frame in the compressed stream. That stream's own
// end is the farewell: a socket that ends without it has lost its peer.
type header struct {
	Word uint64
	Len  uint32
	Kind transport.Kind
}

// A link carries both lanes in one stream. Two goroutines do the blocking.
type link struct {
	socket  io.ReadWriteCloser
	out, in chan *transport.Piece // whole frames
	oldest  *transport.Piece      // peeked, and not yet consumed

	wake    chan struct{} // a frame has arrived or left
	closed  chan struct{}
	written chan error
	ended   chan struct{} // closed once ending is set
	ending  error
}

func newLink() *link {
	return &link{
		out: make(chan *transport.Piece, depth), in: make(chan *transport.Piece, depth),
		wake: make(chan struct{}, 1), closed: make(chan struct{}),
		written: make(chan error, 1), ended: make(chan struct{}),
	}
}

func (l *link) Start(socket io.ReadWriteCloser) {
	l.socket = socket
	go func() { l.written <- l.writeFrames() }()
	go func() {
		l.ending = l.readFrames()
		close(l.ended)
	}()
}

func (l *link) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	select {
	case l.out <- &transport.Piece{Kind: kind, Word: word, Data: slices.Concat(head, slices.Concat(tail...))}:
		return transport.Written
	default:
		return transport.NoRoom
	}
}

func (l *link) writeFrames() error {
	stream, _ := flate.NewWriter(l.socket, flate.BestSpeed) // fails only for a bad level
	for frame := range l.out {
		l.signal()
		err := binary.Write(stream, binary.LittleEndian, header{frame.Word, uint32(len(frame.Data)), frame.Kind})
		if err == nil {
			_, err = stream.Write(frame.Data)
		}
		if err == nil && len(l.out) == 0 {
			err = stream.Flush()
		}
		if err != nil {
			return err
		}
	}
	return stream.Close()
}

func (l *link) readFrames() error {
	stream := flate.NewReader(l.socket)
	for {
		var h header
		switch err := binary.Read(stream, binary.LittleEndian, &h); {
		case errors.Is(err, io.EOF):
			return io.EOF
		case err != nil:
			return lost(err)
		case h.Len > transport.MaxFrame:
			return fmt.Errorf("%w: a frame of %d bytes", transport.ErrProtocol, h.Len)
		}
		frame := &transport.Piece{Kind: h.Kind, Word: h.Word, Len: int(h.Len), Data: make([]byte, h.Len)}
		if _, err := io.ReadFull(stream, frame.Data); err != nil {
			return lost(err)
		}
		select {
		case l.in <- frame:
			l.signal()
		case <-l.closed: // read on, to the farewell
		}
	}
}

// lost does not wrap the cause, which may be io.EOF.
func lost(cause error) error { return fmt.Errorf("%w: %s", transport.ErrPeerLost, cause.Error()) }

func (l *link) Peek(transport.Lane) *transport.Piece {
	if l.oldest == nil && len(l.in) > 0 {
		l.oldest = <-l.in
	}
	return l.oldest
}

func (l *link) Consume() { l.oldest = nil }

// Arm and Nudge have nothing to do, since Wait returns for every event.
func (l *link) Arm(transport.Events) {}
func (l *link) Nudge()               {}

func (l *link) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) Wait() error {
	select {
	case <-l.wake:
		return nil
	case <-l.ended:
		return l.ending
	case <-l.closed:
		return net.ErrClosed
	}
}

// Close waits for the peer's farewell too: closing a TCP socket that has unread
// data resets it, and the peer would lose the last frames.
func (l *link) Close(ctx context.Context) error {
	if l.socket == nil {
		return nil
	}
	close(l.closed)
	close(l.out)
	defer l.socket.Close()
	defer context.AfterFunc(ctx, func() { _ = l.socket.Close() })() // ends both goroutines
	peerLeftFirst := l.hasEnded()
	err := <-l.written
	if <-l.ended; peerLeftFirst || errors.Is(l.ending, io.EOF) {
		return nil
	}
	return errors.Join(l.ending, err, ctx.Err())
}

func (l *link) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}
