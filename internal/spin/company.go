package spin

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// A reader that hands each message to another goroutine, as gRPC's does, leaves
// that goroutine queued on its own processor, and an idle one takes tens of
// microseconds to steal it. The reader must then yield from the start. Other
// waits must not, since a yield can wake a thread.
const (
	lookAfter    = 8 * time.Microsecond   // a shorter wait has kept nobody long
	lookEvery    = 100 * time.Microsecond // a look takes the scheduler's lock
	companyLasts = 256                    // waits
)

// company counts down the waits for which a habit yields to other goroutines.
type company struct{ waits atomic.Int32 }

func (c *company) present() bool { return c.waits.Load() > 0 }

// spend counts a wait, and reports whether it is to yield.
func (c *company) spend() bool { return c.present() && c.waits.Add(-1) >= 0 }

// yields reports whether a wait is to yield, and looks for company if that is due.
func (c *company) yields(start, now time.Duration) bool {
	if now-start >= lookAfter && !c.present() && runQueue.occupied(now) {
		c.waits.Store(companyLasts)
	}
	return c.present()
}

var runQueue = queueGauge{sample: [1]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}}

// A queueGauge asks the runtime for the goroutines that wait for a processor.
type queueGauge struct {
	due    atomic.Int64
	mu     sync.Mutex
	sample [1]metrics.Sample
}

// occupied reports false if it was asked too lately.
func (g *queueGauge) occupied(now time.Duration) bool {
	if now < time.Duration(g.due.Load()) || !g.mu.TryLock() {
		return false
	}
	defer g.mu.Unlock()
	g.due.Store(int64(now + lookEvery))
	metrics.Read(g.sample[:])
	value := g.sample[0].Value
	return value.Kind() == metrics.KindUint64 && value.Uint64() > 0
}
