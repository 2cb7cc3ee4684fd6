package spin

import (
	"sync/atomic"
	"time"
)

// Sleeping breeds sleeping: the peer has to wait out the wake-up, and then the
// runtime's monitor thread interrupts the sleeper for milliseconds. Where both are
// slow, a busy pair would never get back to polling. So a wait may go into
// overtime, which is held to a small share of the CPU.
const (
	maxLosses = 3 // long waits in a row after which polling stops

	stretch      = 8 // limits for which a wait may poll, overtime included
	maxStretched = 800 * time.Microsecond

	busyShare  = 32               // overtime takes one part in this many of the time
	probeShare = 256              // the same for waits that have stopped polling
	advance    = 2 * maxStretched // overtime that may be spent ahead of its share
)

// A record is how one habit's last waits went. Concurrent waits may overwrite
// each other's, which costs only a poor guess.
type record struct {
	losses    atomic.Int32
	reachable atomic.Bool // the last wait would have ended within overtime
}

func (r *record) won() bool     { return r.losses.Load() == 0 }
func (r *record) stopped() bool { return r.losses.Load() >= maxLosses }

func (r *record) win() {
	if !r.won() || !r.reachable.Load() {
		r.losses.Store(0)
		r.reachable.Store(true)
	}
}

// A budget grants time for polling to all the habits of an endpoint.
type budget struct {
	limit time.Duration
	// When the overtime so far is within its share.
	busyRepaid, probeRepaid atomic.Int64
}

func (b *budget) stretched() time.Duration { return max(b.limit, min(stretch*b.limit, maxStretched)) }

// terms returns what a wait gets for free, and the account for any more.
func (b *budget) terms(r *record) (free time.Duration, repaid *atomic.Int64, share int64) {
	if r.stopped() {
		return 0, &b.probeRepaid, probeShare
	}
	return b.limit, &b.busyRepaid, busyShare
}

// grant returns how long a wait may poll.
func (b *budget) grant(r *record, start time.Duration) time.Duration {
	free, repaid, share := b.terms(r)
	if r.reachable.Load() && repaid.Load()-int64(start) < share*int64(advance) {
		return b.stretched()
	}
	return free
}

// settle accounts for a wait that has ended.
func (b *budget) settle(r *record, start, granted, took time.Duration) {
	if took <= b.limit {
		r.win()
		return
	}
	if free, repaid, share := b.terms(r); granted > free {
		repaid.Store(max(repaid.Load(), int64(start)) + share*int64(min(took, granted)-free))
	}
	r.reachable.Store(took <= b.stretched())
	r.losses.Store(min(r.losses.Load()+1, maxLosses))
}
