package socklink

import (
	"errors"
	"io"

	"github.com/vaderipc/vader/transport"
)

// A reader is a link's place in the sequence of frames.
type reader struct {
	piece transport.Piece
	from  *rail // where the frame's payload comes from; nil between frames
}

var errNoFarewell = errors.New("the connection ended without a farewell")

// Peek implements [transport.Link], for both lanes at once.
func (l *Link) Peek(transport.Lane) *transport.Piece {
	l.polled()
	r := &l.reader
	if r.from == nil && !l.startFrame() {
		return nil
	}
	left := r.piece.Len - r.piece.Offset
	least := 1
	if r.piece.Offset == 0 {
		least = transport.MinPiece
	}
	if !l.need(r.from, min(least, left)) {
		return nil
	}
	data := r.from.in.plain.bytes()
	r.piece.Data = data[:min(left, len(data))]
	return &r.piece
}

func (l *Link) startFrame() bool {
	first := &l.rails[0]
	if l.end.Load() != nil || !l.need(first, headerSize) {
		return false
	}
	h, err := decodeHeader(first.in.plain.bytes(), len(l.rails))
	first.in.plain.drop(headerSize)
	if h.farewell {
		err = io.EOF
	}
	if err != nil {
		l.finish(err)
		return false
	}
	l.reader.piece = transport.Piece{Word: h.word, Len: h.length, Kind: h.kind}
	l.reader.from = &l.rails[h.rail]
	return true
}

// need reports whether the rail has n bytes at hand. If it never will, the link ends.
func (l *Link) need(r *rail, n int) bool {
	failure := l.failure.Load() // before the read, so that all that arrived comes first
	if r.in.need(n) {
		return true
	}
	switch {
	case failure != nil:
		l.finish(*failure)
	case errors.Is(r.in.err, io.EOF):
		l.finish(lost(errNoFarewell))
	case r.in.err != nil:
		l.finish(lost(r.in.err))
	default:
		l.leftOver.Store(false)
		l.readFrom(r)
		l.rails[0].out.hurry() // the caller may be waiting for the answer to it
	}
	return false
}

func (l *Link) finish(err error) {
	l.end.CompareAndSwap(nil, &err)
	l.wake()
}

// Consume implements [transport.Link].
func (l *Link) Consume() {
	r := &l.reader
	r.from.in.plain.drop(len(r.piece.Data))
	next := r.from
	if r.piece.Last() {
		r.from, next = nil, &l.rails[0]
	}
	r.piece.Offset += len(r.piece.Data)
	l.readFrom(next)
	// The caller may leave, and the socket will not tell of these bytes again.
	leftOver := next.in.pending()
	if l.leftOver.Swap(leftOver); leftOver && !l.hush.on.Load() {
		l.wake()
	}
}
