package p2p

import (
	"context"
	"slices"
	"sync"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// controlWriter is the writing end of the control lane.
type controlWriter struct {
	mu       sync.Mutex
	volume   uint64 // bytes written
	tidiedAt uint64
	parts    [][]byte // these two keep callers' values off the heap
	fields   fields
}

// A letter is a small control frame, or the start of a large one.
type letter struct {
	kind   transport.Kind
	word   uint64
	fields fields

	// A get being answered: what is left to send before its reply.
	key      remote.Key
	offset   int64
	left     int
	answered bool // all was sent, so it needs none
}

// A cursor walks a payload that is in several slices, take bytes at a time.
type cursor struct {
	head []byte
	tail [][]byte
	take int
}

// advance appends the next take bytes to parts.
func (s *cursor) advance(parts [][]byte) [][]byte {
	for left := s.take; left > 0; {
		if len(s.head) == 0 {
			s.head, s.tail = s.tail[0], s.tail[1:]
		}
		n := min(left, len(s.head))
		parts, s.head, left = append(parts, s.head[:n]), s.head[n:], left-n
	}
	return parts
}

// tryControl writes a letter followed by source's next bytes, if it is not nil.
func (c *Conn) tryControl(l *letter, source *cursor) verdict {
	ctl := &c.ctl
	ctl.mu.Lock()
	defer ctl.mu.Unlock()
	if c.err != nil {
		return ended
	}
	var next cursor
	if ctl.parts = ctl.parts[:0]; source != nil {
		next = *source
		ctl.parts = next.advance(ctl.parts)
	}
	ctl.fields = l.fields
	raceRelease()
	outcome := c.link.Write(l.kind, l.word, ctl.fields.bytes[:l.fields.n], ctl.parts)
	clear(ctl.parts)
	if outcome == transport.NoRoom {
		return noRoom
	}
	if source != nil {
		source.head, source.tail = next.head, source.tail[len(source.tail)-len(next.tail):]
	}
	if ctl.volume += uint64(next.take) + messageCost; ctl.volume-ctl.tidiedAt > tidyAfter {
		c.tidy.start(c)
	}
	return written
}

// writeControl is tryControl that waits for room, on behalf of send if not nil.
func (c *Conn) writeControl(ctx context.Context, l *letter, source *cursor, send *outgoing) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	v := c.tryControl(l, source)
	if v == noRoom {
		w := waiter{
			Wait:   spin.Wait{Habit: &c.habits.transfer},
			list:   &c.rx.sleepers.room[transport.Control],
			events: transport.ControlRoom,
			send:   send,
		}
		if err := c.await(ctx, &w, func() bool { v = c.tryControl(l, source); return v != noRoom }); err != nil {
			return err
		}
	}
	if v == ended {
		return c.Err()
	}
	return nil
}

// outbox holds, in order, the letters of readers of the link, who never wait.
type outbox struct {
	letters []letter
	next    int
	credit  bool // is owed, and goes first: the peer's eager sends depend on it
}

func (o *outbox) empty() bool { return o.next == len(o.letters) && !o.credit }

// post writes a letter, now or once there is room. It needs rx.
func (c *Conn) post(l *letter) {
	o := &c.rx.outbox
	if c.rx.stopped || o.empty() && l.left == 0 && c.tryControl(l, nil) == written {
		return
	}
	// Each letter answers an offer or a call, of which MaxPending each may stand.
	if pending := c.hub.options.MaxPending; len(o.letters)-o.next > 4*pending+batch {
		o.letters, o.next = slices.DeleteFunc(o.letters[o.next:], c.answersAbortedOffer), 0
		if len(o.letters) > 3*pending+batch/2 {
			c.violate(violation("requests without reading the answers"))
			return
		}
	}
	if o.next > len(o.letters)/2 {
		o.letters, o.next = o.letters[:copy(o.letters, o.letters[o.next:])], 0
	}
	o.letters = append(o.letters, *l)
	c.flush()
}

func (c *Conn) answersAbortedOffer(l letter) bool {
	return (l.kind == kindAccept || l.kind == kindPulled) && c.rx.inbound[l.word] == nil
}

// flush writes what there is room for, and reports whether it wrote anything.
// It needs rx.
func (c *Conn) flush() (moved bool) {
	o := &c.rx.outbox
	for ; !o.empty() && !c.rx.stopped; moved = true {
		if o.credit {
			if o.credit = c.tryControl(&letter{kind: kindCredit, word: c.rx.credited}, nil) != written; o.credit {
				break
			}
			continue
		}
		l := &o.letters[o.next]
		if l.left > 0 {
			if !c.sendGot(l) {
				break
			}
			continue
		}
		if !l.answered && c.tryControl(l, nil) != written {
			break
		}
		o.next++
	}
	if !o.empty() && !c.unsettled.Load() {
		c.unsettled.Store(true)
	}
	return moved
}
