package p2p

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/shm"
)

const (
	// tidyAfter is how much traffic makes a trim worth a timer.
	tidyAfter = 4 << 10
	// tidyPeriod is how long a connection is quiet before it gives memory back.
	tidyPeriod = 500 * time.Millisecond
)

// tidier gives shared memory back after a burst. Its timer runs only from the
// burst's start until the trim.
type tidier struct {
	running  atomic.Bool
	mu       sync.Mutex
	timer    *time.Timer
	activity uint64 // at the last look
}

func (t *tidier) start(c *Conn) {
	if !t.running.Load() {
		t.schedule(c)
	}
}

func (t *tidier) schedule(c *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running.Store(true)
	switch {
	case c.shared == nil:
	case t.timer == nil:
		t.timer = time.AfterFunc(tidyPeriod, c.trimIfQuiet)
	default:
		t.timer.Reset(tidyPeriod)
	}
}

func (t *tidier) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running.Store(true) // for good
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (c *Conn) trimIfQuiet() {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if !c.rx.stopped && c.trim() {
		c.rx.trimLater = true // once the peer has read more
		c.settle()
		c.rx.trimLater = !c.rx.stopped && c.trim() // it may have before that was armed
	}
}

// trim reports whether unread frames kept it from finishing. It needs rx.
func (c *Conn) trim() (again bool) {
	c.loans.mu.Lock()
	defer c.loans.mu.Unlock()
	c.tx.mu.Lock()
	defer c.tx.mu.Unlock()
	c.ctl.mu.Lock()
	defer c.ctl.mu.Unlock()
	if activity := c.tx.spent + c.ctl.volume + c.loans.uses; activity != c.tidy.activity {
		c.tidy.activity = activity
		c.tidy.schedule(c)
		return false
	}
	c.tx.tidiedAt, c.ctl.tidiedAt = c.tx.spent, c.ctl.volume
	c.tidy.running.Store(false)
	if pool := c.loans.pool; pool != nil {
		pool.CollectReturned(pool.InUse())
		pool.Trim(func(mem []byte) { _ = shm.Discard(mem) }) // if refused, the pages just stay
	}
	return !c.shared.Trim()
}
