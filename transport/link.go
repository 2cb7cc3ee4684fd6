// Package transport declares what a link or a hook implements to carry vader's
// frames. It is a building block and may change between releases.
package transport

import (
	"context"
	"errors"
)

// Errors with which a [Link] ends. A peer that closed in order gives io.EOF.
var (
	ErrPeerLost = errors.New("vader: peer lost")
	ErrProtocol = errors.New("vader: protocol violation")
)

const (
	// MaxFrame is the most payload that one frame holds.
	MaxFrame = 1<<20 + MinPiece
	// MinPiece is the least that a frame's first piece holds, unless the frame is shorter.
	MinPiece = 64
)

// A Lane is an ordered sequence of frames. A link has two each way, so that
// control traffic need not queue behind messages. A link that is one ordered
// stream may carry both lanes in it.
type Lane uint8

// The lanes.
const (
	Messages Lane = iota
	Control
)

// Kind is a frame's type. A link carries it unchanged and reads only its lane.
type Kind uint8

// FirstControl is the lowest Kind on the Control lane.
const FirstControl Kind = 0x80

// Lane returns the lane on which frames of this kind travel.
func (k Kind) Lane() Lane { return Lane(k >> 7) }

// A Piece is a frame, or the next part of one. A lane yields a frame's pieces
// in order and with no other frame between them.
type Piece struct {
	Data    []byte // valid until Consume
	Word    uint64 // as given to Write
	Len     int    // of the frame's whole payload
	Offset  int    // of Data in that payload
	Kind    Kind
	Fastbox bool // the frame travelled in a fastbox
}

// Last reports whether p ends its frame.
func (p *Piece) Last() bool { return p.Offset+len(p.Data) == p.Len }

// Outcome is what became of a Write.
type Outcome uint8

// The outcomes of a Write.
const (
	NoRoom    Outcome = iota // nothing was written
	Written                  // the whole frame was taken
	InFastbox                // likewise, by a fastbox
)

// Events is a set of things to wake up for.
type Events uint32

// The events.
const (
	MessageArrives Events = 1 << iota
	ControlArrives
	MessageRoom
	ControlRoom
)

// Arrives returns the event of a piece arriving on the lane.
func (l Lane) Arrives() Events { return MessageArrives << l }

// Room returns the event of the lane gaining room for a Write.
func (l Lane) Room() Events { return MessageRoom << l }

// A Link moves frames between two peers, reliably and in order. Only Wait and
// Close block.
//
// The caller makes one Write at a time on each lane, one Peek or Consume at a
// time, and one Wait at a time. Arm and Nudge may overlap any of those. Only
// Wait overlaps or follows Close.
type Link interface {
	// Write takes a whole frame or none of it. The payload is head followed by
	// each slice of tail, and none of them is used after Write returns. A lane
	// whose frames have all been consumed has room for any frame.
	Write(kind Kind, word uint64, head []byte, tail [][]byte) Outcome

	// Peek returns the oldest piece on the lane, or nil. A link that carries
	// both lanes in one stream returns its oldest piece, whatever the lane.
	// The piece is valid until the next Peek or Consume.
	Peek(lane Lane) *Piece

	// Consume drops the piece that the last Peek returned.
	Consume()

	// Arm makes Wait return once any of the events happens after this call.
	// The caller looks again after arming, and arms again after each Wait.
	Arm(events Events)

	// Nudge makes the peer's Wait return, armed or not, with all that was
	// written so far there to Peek. A link whose Wait returns for every
	// arrival need do nothing.
	Nudge()

	// Wait blocks until an armed event or a nudge, and may return early. An
	// error is final: io.EOF, or one that wraps ErrPeerLost, ErrProtocol or
	// net.ErrClosed. After the first two, Peek still yields all that arrived.
	Wait() error

	// Close delivers what was written, or reports that it could not before ctx
	// ended. It ends the peer's Wait with io.EOF and frees the link.
	Close(ctx context.Context) error
}
