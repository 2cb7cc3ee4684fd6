package shmlink

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/frag"
	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
)

// InlineLimit is the most payload that always goes in a fastbox or the control ring.
const InlineLimit = 2 << 10

const (
	maxInFastbox = 8 << 10 // up to here a message goes in the fastbox, unless streaming is faster
	maxPieces    = 4       // a message's fragment is published piece by piece, so both cores copy at once
	minStreamed  = 512     // of one part of a payload
	trimSlack    = 16 << 10

	streaming = choose.Second
)

// minPiece is larger where a string copy, which is slow to start, does the work.
func minPiece() int {
	if cpu.Wide {
		return 16 << 10
	}
	return 4 << 10
}

// writer is the sending end of one lane.
type writer struct {
	fbox.Sender
	inlineLimit int
	pool        *frag.Pool
	stores      [6]choose.Chooser // cached or streaming, by size of frame
	_           [cpu.Line]byte
}

// Write implements [transport.Link].
func (l *Link) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	lane := kind.Lane()
	w := &l.writers[lane&1]
	size := len(head)
	for _, part := range tail {
		size += len(part)
	}
	if !w.Promoted() && w.Promote() {
		w.inlineLimit = min(InlineLimit, w.MaxPayload())
	}
	meta := uint32(kind) | uint32(size)<<lenShift
	var outcome transport.Outcome
	if size > w.inlineLimit {
		outcome = w.writeLarge(meta, word, size, &gather{head, tail})
	} else {
		outcome = w.writeRecord(meta, word, size, head, tail)
	}
	if outcome == transport.NoRoom {
		if err := w.Err(); err != nil {
			l.fail(err)
		}
		return outcome
	}
	if !w.Promoted() {
		w.CountSend()
	}
	l.announce(lane.Arrives())
	l.noteWrite()
	return outcome
}

// WriteInline is the short way for a message frame that fits the fastbox. If it
// reports false, Write has the last word.
func (l *Link) WriteInline(kind transport.Kind, word uint64, payload []byte) bool {
	w := &l.writers[transport.Messages]
	if len(payload) > w.inlineLimit || !w.Promoted() || !w.Write(uint32(kind)|uint32(len(payload))<<lenShift, word, payload) {
		return false
	}
	if l.remote.alarm.Trip(transport.MessageArrives) {
		l.socket.ring()
	}
	l.noteWrite()
	return true
}

func (l *Link) noteWrite() {
	if !l.wrote.Load() {
		l.wrote.Store(true)
	}
}

// writeRecord puts a short payload together elsewhere: the reader polls its line,
// and would take that back between two stores.
func (w *writer) writeRecord(meta uint32, word uint64, size int, head []byte, tail [][]byte) transport.Outcome {
	if !w.HasRoom(1, size) {
		return transport.NoRoom
	}
	payload := head
	if size > len(head) {
		var short [cpu.Line]byte
		if payload = short[:min(size, len(short))]; size > len(short) {
			payload = w.Payload(size)
		}
		n := copy(payload, head)
		for _, part := range tail {
			n += cpu.Copy(payload[n:], part)
		}
	}
	if w.Write(meta, word, payload); w.Promoted() {
		return transport.InFastbox
	}
	return transport.Written
}

// writeLarge uses the stores that have lately been faster at this size: cached
// ones while the reader shares a cache, and streaming ones while it does not.
func (w *writer) writeLarge(meta uint32, word uint64, size int, source *gather) (outcome transport.Outcome) {
	var method choose.Method
	var timed bool
	var start time.Duration
	chooser := &w.stores[min(bits.Len(uint(size/InlineLimit)/2), len(w.stores)-1)]
	if cpu.CanStream && size > InlineLimit {
		if method, timed = chooser.Next(); timed {
			start = cpu.Now()
		}
	}
	if method != streaming && w.Promoted() && size <= min(maxInFastbox, w.MaxPayload()) {
		outcome = w.writeRecord(meta, word, size, source.head, source.tail)
	} else {
		outcome = w.writeFragment(meta, word, size, source, method)
	}
	if outcome == transport.NoRoom {
		chooser.Cancel()
	} else if timed {
		chooser.Record(method, cpu.Now()-start, size)
	}
	return outcome
}

func (w *writer) writeFragment(meta uint32, word uint64, size int, source *gather, method choose.Method) transport.Outcome {
	piece := size // a transfer has many fragments, which overlap as they are
	if transport.Kind(meta).Lane() == transport.Messages {
		piece = max(minPiece(), (size/maxPieces+cpu.Line-1)&^(cpu.Line-1))
	}
	if !w.HasRoom((size+piece-1)/piece, referenceSize) {
		return transport.NoRoom
	}
	id, payload := w.fragment(size)
	if id == 0 {
		return transport.NoRoom
	}
	for at, offset := 0, w.pool.Offset(id); at < size; at += piece {
		n := min(piece, size-at)
		source.fill(payload[at:at+n], method)
		var reference [referenceSize]byte
		binary.LittleEndian.PutUint64(reference[:], uint64(offset+at)|uint64(n)<<32)
		w.Write(meta|inFragment, word, reference[:])
	}
	w.pool.Send(id, w.Position())
	return transport.Written
}

// fragment grows a busy lane's pool before it reuses anything: lines that have
// left the reader's cache are cheaper to write. Other lanes stay small.
func (w *writer) fragment(size int) (frag.ID, []byte) {
	if w.inlineLimit > 0 || w.pool.HasFree(size) {
		if id, payload := w.pool.Get(size); id != 0 {
			return id, payload
		}
	}
	w.collect()
	return w.pool.Get(size)
}

func (w *writer) collect() { w.pool.CollectSent(w.Consumed()) }

func (w *writer) trim() (done bool) {
	discard := func(mem []byte) { _ = shm.Discard(mem) } // if refused, the pages just stay
	w.collect()
	w.pool.Trim(discard)
	for _, mem := range w.Unused() {
		discard(mem)
	}
	return w.pool.InUse() == 0 && w.Position()-w.Consumed() <= trimSlack
}

// gather reads a payload that is in several slices.
type gather struct {
	head []byte
	tail [][]byte
}

func (g *gather) fill(dst []byte, method choose.Method) {
	for len(dst) > 0 {
		if len(g.head) == 0 {
			g.head, g.tail = g.tail[0], g.tail[1:]
		}
		var n int
		if method == streaming && len(g.head) >= minStreamed {
			n = cpu.CopyStreaming(dst, g.head)
		} else {
			n = cpu.CopyCold(dst, g.head)
		}
		dst, g.head = dst[n:], g.head[n:]
	}
}
