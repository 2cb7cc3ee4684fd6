package socklink

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/transport"
)

const (
	// hushAfter is the number of Peeks that show a caller to be polling.
	hushAfter = 16
	// hushFor is how long a hush outlasts the polling, give or take as much again.
	hushFor = time.Millisecond

	arrivals = transport.MessageArrives | transport.ControlArrives
)

// A hush stops arrivals from waking Wait while a caller polls for them anyway.
// Each such wake-up costs as much as the message itself. The hush ends as soon
// as somebody sleeps for an arrival, or else soon after the polling does.
type hush struct {
	on    atomic.Bool // changes under mu
	peeks atomic.Uint32

	mu    sync.Mutex
	timer *time.Timer
}

// polled counts a Peek.
func (l *Link) polled() {
	h := &l.hush
	if h.peeks.Add(1) < hushAfter || h.on.Load() || l.armedFor(arrivals) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.on.Swap(true)
	if l.armedFor(arrivals) { // pairs with Arm's Or, which comes before its look at on
		h.on.Store(false)
		return
	}
	l.muteSockets(true)
	if h.timer == nil {
		h.timer = time.AfterFunc(hushFor, l.reviewHush)
	} else {
		h.timer.Reset(hushFor)
	}
}

func (l *Link) reviewHush() {
	if l.hush.on.Load() && l.hush.peeks.Swap(0) >= hushAfter {
		l.hush.mu.Lock() // the timer may fire before polled has stored it
		l.hush.timer.Reset(hushFor)
		l.hush.mu.Unlock()
	} else {
		l.endHush()
	}
}

func (l *Link) endHush() {
	h := &l.hush
	if !h.on.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.on.Swap(false)
	h.peeks.Store(0)
	l.muteSockets(false)
	if l.leftOver.Load() { // pairs with Consume's Swap, which comes before its look at on
		l.wake()
	}
}

func (l *Link) muteSockets(mute bool) {
	for i := range l.rails {
		l.rails[i].out.watch.mute(mute)
	}
}
