package p2p

import (
	"time"

	"github.com/vaderipc/vader/internal/cpu"
)

const (
	// awakeFor is how long an owner is taken to poll after it has answered.
	awakeFor = 100 * time.Microsecond
	// stallTakes outlasts an interruption of an owner that is polling.
	stallTakes = 50 * time.Microsecond
	// quickCallTakes stands in for the clock, which the short way does not read.
	quickCallTakes = time.Microsecond
	// fullTrust is how many nudges in a row show that an owner does not poll.
	fullTrust = 2
)

// wakefulness guesses whether the peer's library is polling. A needless nudge
// delays the next answer, and so breeds more. It is guarded by rx.
type wakefulness struct {
	trust int
	until time.Duration
}

// patience returns how long a call that has sent so many bytes waits before it nudges.
func (w *wakefulness) patience(size int) time.Duration {
	moving := time.Duration(size / 4) // an owner moves at least four bytes a nanosecond
	if w.trust > 0 && cpu.Now() < w.until+moving {
		return moving + stallTakes
	}
	return moving
}

func (w *wakefulness) answeredQuickly() { w.trust, w.until = fullTrust, w.until+quickCallTakes }

func (w *wakefulness) answered(nudged bool) {
	if w.until = cpu.Now() + awakeFor; nudged {
		w.trust = max(w.trust-1, 0)
	} else {
		w.trust = fullTrust
	}
}
