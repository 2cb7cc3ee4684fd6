// Package fbox is one peer's fastbox: a small ring that the sender promotes to a
// large one once the peer proves busy, within a budget, and the handshake by
// which one side sleeps and the other wakes it.
//
// It is a building block and may change between releases.
package fbox

import (
	"sync/atomic"

	"github.com/vaderipc/vader/ring"
)

// Jump is the meta value of the record that moves both ends to the fastbox. It
// travels in the small ring like any other record, so order needs no second rule.
const Jump = 1<<32 - 1

// A Budget limits how many of an endpoint's peers hold a fastbox.
type Budget struct {
	left      atomic.Int64
	threshold int
}

// NewBudget allows limit fastboxes, each given after threshold sends.
func NewBudget(limit, threshold int) *Budget {
	b := &Budget{threshold: threshold}
	b.left.Store(int64(limit))
	return b
}

func (b *Budget) take() bool {
	for {
		left := b.left.Load()
		if left <= 0 {
			return false
		}
		if b.left.CompareAndSwap(left, left-1) {
			return true
		}
	}
}

// A Sender is the writing end. It is not safe for concurrent use.
type Sender struct {
	ring.Producer
	promoted bool
	sends    int
	fastbox  ring.Area
	budget   *Budget
}

// NewSender starts on the small ring. With a nil budget it stays there.
func NewSender(small ring.Producer, fastbox ring.Area, budget *Budget) Sender {
	return Sender{Producer: small, fastbox: fastbox, budget: budget}
}

// Promoted reports whether records now go to the fastbox.
func (s *Sender) Promoted() bool { return s.promoted }

// CountSend notes a send on the small ring.
func (s *Sender) CountSend() {
	if s.budget != nil && s.sends < s.budget.threshold {
		s.sends++
	}
}

// Promote moves to the fastbox if that is due and the budget has one left. It
// reports whether it did. Call it between frames.
func (s *Sender) Promote() bool {
	if s.promoted || s.budget == nil || s.sends < s.budget.threshold || !s.HasRoom(1, 0) || !s.budget.take() {
		return false
	}
	s.Commit(0, Jump, 0)
	s.Move(s.fastbox)
	s.promoted = true
	return true
}

// Close returns the fastbox to the budget.
func (s *Sender) Close() {
	if s.promoted {
		s.promoted = false
		s.budget.left.Add(1)
	}
	s.budget = nil
}

// A Receiver is the reading end. It is not safe for concurrent use.
type Receiver struct {
	ring.Consumer
	promoted bool
	fastbox  ring.Area
}

// NewReceiver starts on the small ring. With a zero fastbox it stays there.
func NewReceiver(small ring.Consumer, fastbox ring.Area) Receiver {
	return Receiver{Consumer: small, fastbox: fastbox}
}

// Promoted reports whether records now come from the fastbox.
func (r *Receiver) Promoted() bool { return r.promoted }

// Follow consumes a [Jump] record and moves to the fastbox. It fails if there
// is none to move to.
func (r *Receiver) Follow() error {
	if r.promoted || r.fastbox.MaxPayload() == 0 {
		return ring.ErrCorrupt
	}
	r.Consume(0)
	r.Move(r.fastbox)
	r.promoted = true
	return nil
}
