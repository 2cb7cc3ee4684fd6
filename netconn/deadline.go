package netconn

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A deadline is a context that is cancelled at a time which can still be moved.
// Calls share the context until then, so neither they nor a move allocate.
type deadline struct {
	current atomic.Pointer[period]

	mu    sync.Mutex
	at    time.Time
	timer *time.Timer
}

type period struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (d *deadline) context() context.Context { return d.current.Load().ctx }

func (d *deadline) renew() {
	ctx, cancel := context.WithCancel(context.Background())
	d.current.Store(&period{ctx, cancel})
}

func (d *deadline) set(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at = at
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.context().Err() != nil && (at.IsZero() || time.Until(at) > 0) {
		d.renew()
	}
	d.enforce()
}

// enforce cancels the context if the time has come, or else sets the timer.
// It goes by d.at alone, so a timer that fires late for an old time is harmless.
func (d *deadline) enforce() {
	if d.at.IsZero() {
		return
	}
	switch left := time.Until(d.at); {
	case left <= 0:
		d.current.Load().cancel()
	case d.timer == nil:
		d.timer = time.AfterFunc(left, d.expire)
	default:
		d.timer.Reset(left)
	}
}

func (d *deadline) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.enforce()
}
