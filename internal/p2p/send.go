package p2p

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

var (
	errAnyTag      = errors.New("vader: AnyTag is for receives, and cannot be sent")
	errNeverAtOnce = fmt.Errorf("%w: %w: above EagerLimit a send waits for its receive", ErrWouldBlock, ErrTooLarge)
)

// sender is the writing end of the message lane.
type sender struct {
	mu        sync.Mutex
	attention bool          // c.err, aborts or turn may be set
	spent     uint64        // cost of all that was written
	limit     atomic.Uint64 // of spent; the reader of credit frames stores it
	tidiedAt  uint64        // spent, at the last trim
	sent      [NumPaths]Count
	sizes     [65]uint64

	// Until limit reaches this, the lane may be full of cancelled sends, which
	// only a nudge clears. More credit shows that the peer has read past them.
	pastAborts atomic.Uint64

	turn   bool     // a send that had to sleep goes next, lest smaller ones starve it
	aborts int      // len(rx.aborts): they go before anything else
	parts  [][]byte // copies of callers' slices, which so stay off the heap
	fields fields
}

// outgoing is a message that did not go at once.
type outgoing struct {
	tag     int64
	head    []byte
	tail    [][]byte
	size    int
	hasTurn bool
	blocked bool
}

var outgoingPool = sync.Pool{New: func() any { return new(outgoing) }}

// newOutgoing copies the list of parts, which so stays off the heap.
func newOutgoing(tag int64, head []byte, tail [][]byte, size int) *outgoing {
	out := outgoingPool.Get().(*outgoing)
	out.tag, out.head, out.tail, out.size = tag, head, append(out.tail, tail...), size
	return out
}

func (out *outgoing) free() {
	clear(out.tail)
	*out = outgoing{tail: out.tail[:0]}
	outgoingPool.Put(out)
}

// verdict is the result of trying to write.
type verdict uint8

const (
	written verdict = iota
	noRoom
	noCredit
	ended
)

// Send sends msg. It returns once msg is the caller's again.
func (c *Conn) Send(ctx context.Context, tag int64, msg []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(msg) <= c.eagerLimit && tag != AnyTag && (c.writeInline(tag, msg) || c.writeEager(tag, msg, nil, len(msg), false) == written) {
		return nil
	}
	return c.send(ctx, newOutgoing(tag, msg, nil, len(msg)))
}

// writeInline is the short way into the fastbox. If it reports false, writeEager
// has the last word.
func (c *Conn) writeInline(tag int64, msg []byte) bool {
	tx := &c.tx
	if len(msg) > c.inlineLimit {
		return false
	}
	tx.mu.Lock()
	spent := tx.spent + uint64(len(msg)+messageCost)
	if raceRelease(); tx.attention || spent > tx.limit.Load() || !c.shared.WriteInline(kindEager, uint64(tag), msg) {
		tx.mu.Unlock()
		return false
	}
	tx.spent = spent
	tx.count(PathFastbox, len(msg))
	if !c.tidy.running.Load() {
		c.tidyIfWorthIt()
	}
	tx.mu.Unlock()
	return true
}

// writeParts is writeEager, but joins short parts on the stack to take writeInline's way.
func (c *Conn) writeParts(tag int64, parts [][]byte, size int) verdict {
	const short = 256
	if size <= short {
		joined := make([]byte, 0, short)
		for _, part := range parts {
			joined = append(joined, part...)
		}
		if c.writeInline(tag, joined) {
			return written
		}
	}
	return c.writeEager(tag, nil, parts, size, false)
}

// tidyIfWorthIt needs tx.
func (c *Conn) tidyIfWorthIt() {
	if c.tx.spent-c.tx.tidiedAt > tidyAfter {
		c.tidy.start(c)
	}
}

// SendVec sends the parts as one message.
func (c *Conn) SendVec(ctx context.Context, tag int64, parts [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	size := 0
	for _, part := range parts {
		if len(part) > math.MaxInt-size {
			return ErrTooLarge
		}
		size += len(part)
	}
	if size <= c.eagerLimit && tag != AnyTag && c.writeParts(tag, parts, size) == written {
		return nil
	}
	return c.send(ctx, newOutgoing(tag, nil, parts, size))
}

// TrySend sends msg if it can without waiting.
func (c *Conn) TrySend(tag int64, msg []byte) error {
	if len(msg) > c.eagerLimit || tag == AnyTag {
		if err := errors.Join(c.check(tag, len(msg)), c.Err()); err != nil {
			return err
		}
		return errNeverAtOnce
	}
	if c.writeInline(tag, msg) {
		return nil
	}
	v := c.writeEager(tag, msg, nil, len(msg), false)
	if v == noCredit {
		c.readCredit()
		v = c.writeEager(tag, msg, nil, len(msg), false)
	}
	switch v {
	case written:
		return nil
	case ended:
		return c.Err()
	default:
		if v == noRoom && c.needsLibraryForRoom(transport.MessageRoom) {
			c.nudge()
		}
		return ErrWouldBlock
	}
}

func (c *Conn) check(tag int64, size int) error {
	if tag == AnyTag {
		return errAnyTag
	}
	if int64(size) > c.peer.MaxMessage {
		return fmt.Errorf("%w: %d bytes, and the peer's MaxMessage is %d", ErrTooLarge, size, c.peer.MaxMessage)
	}
	return nil
}

func (c *Conn) send(ctx context.Context, out *outgoing) error {
	defer out.free()
	if err := c.check(out.tag, out.size); err != nil {
		return err
	}
	if out.size <= c.eagerLimit {
		paid, err := c.writeWhenRoom(ctx, out, func() verdict {
			return c.writeEager(out.tag, out.head, out.tail, out.size, out.hasTurn)
		})
		if paid || err != nil {
			return err
		}
	}
	return c.rendezvous(ctx, out)
}

// writeWhenRoom repeats write until it finds room, and reports whether it also
// had the credit.
func (c *Conn) writeWhenRoom(ctx context.Context, out *outgoing, write func() verdict) (paid bool, err error) {
	var v verdict
	w := waiter{
		Wait:   spin.Wait{Habit: &c.habits.send},
		list:   &c.rx.sleepers.room[transport.Messages],
		events: transport.MessageRoom,
		send:   out,
	}
	err = c.await(ctx, &w, func() bool {
		if w.slept && !out.hasTurn {
			out.hasTurn = c.takeTurn()
		}
		if v = write(); v == noCredit {
			c.readCredit()
			v = write()
		}
		return v != noRoom
	})
	if out.hasTurn {
		out.hasTurn = false
		c.giveUpTurn()
	}
	if err == nil && v == ended {
		err = c.Err()
	}
	return v == written, err
}

func (c *Conn) takeTurn() bool {
	c.tx.mu.Lock()
	defer c.tx.mu.Unlock()
	free := !c.tx.turn
	c.tx.turn, c.tx.attention = true, true
	return free
}

func (c *Conn) giveUpTurn() {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	c.tx.mu.Lock()
	c.tx.turn = false
	c.tx.mu.Unlock()
	c.wakeAll(&c.rx.sleepers.room[transport.Messages])
}

func (c *Conn) readCredit() {
	c.rx.mu.Lock()
	c.drain(transport.Control, maxTries)
	c.rx.mu.Unlock()
	c.leave()
}

// mayWrite checks the rare reasons not to. It needs tx.
func (c *Conn) mayWrite(hasTurn bool) verdict {
	tx := &c.tx
	switch {
	case c.err != nil:
		return ended
	case tx.aborts > 0 || tx.turn && !hasTurn:
		return noRoom
	}
	tx.attention = tx.turn
	return written
}

func (c *Conn) writeEager(tag int64, head []byte, tail [][]byte, size int, hasTurn bool) verdict {
	tx := &c.tx
	tx.mu.Lock()
	var parts [][]byte
	if tail != nil {
		tx.parts = append(tx.parts[:0], tail...)
		parts = tx.parts
	}
	v, outcome := c.writeMessage(kindEager, uint64(tag), head, parts, size+messageCost, hasTurn)
	if v == written {
		tx.count(eagerPath(outcome == transport.InFastbox), size)
	}
	if tail != nil {
		clear(parts)
	}
	tx.mu.Unlock()
	return v
}

// writeFields writes an offer or a loan, which costs so much credit.
func (c *Conn) writeFields(kind transport.Kind, out *outgoing, cost int, values [3]uint64) verdict {
	tx := &c.tx
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.fields.n = 0
	tx.fields.add(values[:]...)
	v, _ := c.writeMessage(kind, uint64(out.tag), tx.fields.bytes[:tx.fields.n], nil, cost, out.hasTurn)
	if v == written && kind == kindLoan {
		tx.count(PathZeroCopy, out.size)
	}
	return v
}

// writeMessage needs tx.
func (c *Conn) writeMessage(kind transport.Kind, word uint64, head []byte, tail [][]byte, cost int, hasTurn bool) (verdict, transport.Outcome) {
	tx := &c.tx
	if tx.attention {
		if v := c.mayWrite(hasTurn); v != written {
			return v, transport.NoRoom
		}
	}
	spent := tx.spent + uint64(cost)
	if spent > tx.limit.Load() && cost > 0 {
		return noCredit, transport.NoRoom
	}
	raceRelease()
	outcome := c.link.Write(kind, word, head, tail)
	if outcome == transport.NoRoom {
		return noRoom, outcome
	}
	tx.spent = spent
	c.tidyIfWorthIt()
	return written, outcome
}

// count needs tx.
func (tx *sender) count(path Path, size int) {
	tx.sent[path].add(size)
	tx.sizes[bits.Len(uint(max(size, 1)-1))]++
}
