// Package memlink is a link within one process, on the Go heap, for testing
// the protocol where the race detector can see it.
package memlink

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/vaderipc/vader/transport"
)

// Small limits and an odd piece size reach the protocol's slow paths often.
const (
	laneBytes     = 128 << 10
	frameOverhead = 64
	pieceSize     = 5000
)

// lane holds the frames on their way to one end.
type lane struct {
	frames []transport.Piece // each whole
	offset int               // consumed of the first
	bytes  int
}

// A Link is one end of a [Pair].
type Link struct {
	mu      *sync.Mutex // shared by both ends
	changed *sync.Cond
	peer    *Link
	lanes   [2]lane
	piece   transport.Piece
	armed   transport.Events
	rung    bool
	err     error
}

// Pair returns two connected links.
func Pair() (a, b *Link) {
	mu := new(sync.Mutex)
	a = &Link{mu: mu, changed: sync.NewCond(mu)}
	b = &Link{mu: mu, changed: sync.NewCond(mu), peer: a}
	a.peer = b
	return a, b
}

// Write implements [transport.Link].
func (l *Link) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	to := &l.peer.lanes[kind.Lane()]
	if l.err != nil || to.bytes >= laneBytes {
		return transport.NoRoom
	}
	data := append(slices.Clone(head), slices.Concat(tail...)...)
	to.frames = append(to.frames, transport.Piece{Kind: kind, Word: word, Len: len(data), Data: data})
	to.bytes += len(data) + frameOverhead
	l.peer.announce(kind.Lane().Arrives())
	return transport.Written
}

// Peek implements [transport.Link].
func (l *Link) Peek(which transport.Lane) *transport.Piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	from := &l.lanes[which]
	if len(from.frames) == 0 {
		return nil
	}
	l.piece = from.frames[0]
	l.piece.Offset = from.offset
	l.piece.Data = l.piece.Data[from.offset:min(from.offset+pieceSize, l.piece.Len)]
	return &l.piece
}

// Consume implements [transport.Link].
func (l *Link) Consume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	which := l.piece.Kind.Lane()
	from := &l.lanes[which]
	if from.offset += len(l.piece.Data); !l.piece.Last() {
		return
	}
	from.frames[0] = transport.Piece{}
	from.frames, from.offset = from.frames[1:], 0
	from.bytes -= l.piece.Len + frameOverhead
	l.peer.announce(which.Room())
}

func (l *Link) announce(event transport.Events) {
	if l.armed&event != 0 {
		l.armed = 0
		l.ring()
	}
}

func (l *Link) ring() {
	l.rung = true
	l.changed.Signal()
}

// Arm implements [transport.Link].
func (l *Link) Arm(events transport.Events) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.armed |= events
}

// Nudge implements [transport.Link].
func (l *Link) Nudge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peer.ring()
}

// Wait implements [transport.Link].
func (l *Link) Wait() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.rung && l.err == nil {
		l.changed.Wait()
	}
	l.rung = false
	return l.err
}

// Close implements [transport.Link].
func (l *Link) Close(context.Context) error {
	l.end(net.ErrClosed, io.EOF)
	return nil
}

// Kill ends the link as this side's death would. Both ends see the other lost.
func (l *Link) Kill() { l.end(transport.ErrPeerLost, transport.ErrPeerLost) }

func (l *Link) end(here, there error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err, l.peer.err = here, there
		l.ring()
		l.peer.ring()
	}
}
