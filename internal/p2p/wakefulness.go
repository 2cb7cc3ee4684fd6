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
	// maxDoubt bounds the calls that nudge at once after patience was in vain.
	maxDoubt = 255
)

// wakefulness guesses whether the peer's library is polling. A needless nudge
// delays the next answer, and so breeds more. It is guarded by rx.
type wakefulness struct {
	until     time.Duration
	doubt     int // calls left that nudge at once
	nextDoubt int // what doubt becomes the next time
}

// patient reports whether a call that has just sent so much is to allow for a stall.
func (w *wakefulness) patient(sending time.Duration) bool {
	if w.doubt > 0 {
		w.doubt--
		return false
	}
	return cpu.Now() < w.until+sending
}

func (w *wakefulness) answeredQuickly() { *w = wakefulness{until: w.until + quickCallTakes} }

func (w *wakefulness) answered(patient, nudged bool) {
	switch w.until = cpu.Now() + awakeFor; {
	case !nudged:
		w.doubt, w.nextDoubt = 0, 0
	case patient:
		w.doubt, w.nextDoubt = w.nextDoubt, min(2*w.nextDoubt+1, maxDoubt)
	}
}
