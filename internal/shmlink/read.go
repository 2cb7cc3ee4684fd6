package shmlink

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/frag"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/ring"
	"github.com/vaderipc/vader/transport"
)

var errBadRecord = errors.New("record does not fit its frame")

// reader is the receiving end of one lane.
type reader struct {
	fbox.Receiver
	piece      transport.Piece
	recordSize int
	inFragment bool
	offset     int // of the next piece in its frame
	pool       []byte
	lane       transport.Lane
}

// Peek implements [transport.Link].
func (l *Link) Peek(lane transport.Lane) *transport.Piece {
	r := &l.readers[lane&1]
	if r.Empty() {
		return nil
	}
	found, err := r.decode()
	if !found {
		if err != nil {
			l.fail(err)
		}
		return nil
	}
	l.peeked = r
	return &r.piece
}

// ReadInline is the short way to receive. If the oldest message frame is whole in
// the fastbox, is of this kind, has word&mask == wanted and fits buf, it copies and
// consumes the frame. Otherwise n is negative, and Peek has the last word. On an
// empty link it first waits for so many polls.
func (l *Link) ReadInline(kind transport.Kind, mask, wanted uint64, buf []byte, polls int) (word uint64, n int) {
	r := &l.readers[transport.Messages]
	if r.Empty() && (polls == 0 || !l.AwaitMessage(polls)) {
		return 0, -1
	}
	data, meta, word, ok := r.Peek()
	if !ok || meta != uint32(kind)|uint32(len(data))<<lenShift || word&mask != wanted || len(data) > len(buf) || !r.Promoted() || r.offset > 0 {
		return 0, -1
	}
	cpu.Copy(buf, data)
	if r.Consume(len(data)) {
		r.Publish()
		l.announce(transport.MessageRoom)
	}
	return word, len(data)
}

// AwaitMessage polls so many times at most, and reports whether the message lane
// has a record. It gives way to the control lane, and counts as a Peek.
func (l *Link) AwaitMessage(polls int) bool {
	if !l.readers[transport.Messages].Empty() {
		return true
	}
	l.lag()
	for ; polls > 0; polls-- {
		if cpu.Pause(); !l.readers[transport.Messages].Empty() {
			return true
		}
		if !l.readers[transport.Control].Empty() {
			break
		}
	}
	return false
}

const (
	lagAfter = 4 // waits in a row with no write between, which make a stream
	lagTime  = time.Microsecond
)

// lag is for a reader that has found the message lane empty. In a one-way stream
// it pauses, because a reader on the writer's heels takes each line from it just
// before it is written. A reader that answers never pauses.
func (l *Link) lag() {
	switch {
	case l.wrote.Load():
		l.wrote.Store(false)
		l.unanswered = 0
	case l.unanswered < lagAfter:
		l.unanswered++
	default:
		for range cpu.PausesIn(lagTime) {
			cpu.Pause()
		}
	}
}

// decode turns the oldest record into r.piece.
func (r *reader) decode() (found bool, err error) {
	data, meta, word, ok := r.Peek()
	if !ok {
		return false, r.Err()
	}
	if meta == fbox.Jump {
		if err := r.Follow(); err != nil {
			return false, err
		}
		return r.decode()
	}
	kind, size := transport.Kind(meta), int(meta>>lenShift&lenMask)
	if meta > knownMetaFlags || kind.Lane() != r.lane || size > transport.MaxFrame {
		return false, errBadRecord
	}
	p := &r.piece
	r.recordSize, r.inFragment = len(data), meta&inFragment != 0
	if r.inFragment {
		if r.offset > 0 && (kind != p.Kind || word != p.Word || size != p.Len) {
			return false, errBadRecord
		}
		if data, err = r.resolve(data, size); err != nil {
			return false, err
		}
	} else if size != len(data) || r.offset > 0 {
		return false, errBadRecord
	}
	p.Data, p.Word, p.Len, p.Offset, p.Kind = data, word, size, r.offset, kind
	p.Fastbox = r.Promoted() && !r.inFragment
	return true, nil
}

// resolve returns the piece of a fragment that a record refers to.
func (r *reader) resolve(record []byte, frameSize int) ([]byte, error) {
	if len(record) != referenceSize {
		return nil, errBadRecord
	}
	reference := binary.LittleEndian.Uint64(record)
	offset, size, left := reference&(1<<32-1), reference>>32, uint64(frameSize-r.offset)
	if size > left || size < min(left, transport.MinPiece) {
		return nil, errBadRecord
	}
	return frag.View(r.pool, offset, size)
}

// consume steps past r.piece, and reports whether to publish the position.
func (r *reader) consume() (publish bool) {
	publish = r.Consume(r.recordSize)
	if !r.inFragment {
		return publish
	}
	if !r.piece.Last() {
		r.offset += len(r.piece.Data)
		return publish
	}
	r.offset = 0
	return true // frees the fragment
}

// Consume implements [transport.Link].
func (l *Link) Consume() {
	if r := l.peeked; r.consume() {
		r.Publish()
		l.announce(r.lane.Room())
	}
}

// Scan shows visit the first piece of each unread message frame, and consumes
// nothing. It counts as a Peek.
func (l *Link) Scan(visit func(*transport.Piece)) {
	ahead := l.readers[transport.Messages]
	for range ring.MaxCapacity / ring.Align { // ends even in a ring made endless
		if found, _ := ahead.decode(); !found {
			return
		}
		if ahead.piece.Offset == 0 {
			visit(&ahead.piece)
		}
		ahead.consume()
	}
}
