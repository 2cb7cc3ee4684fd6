package p2p

import (
	"context"
	"sync"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// A sleeper is a goroutine that is about to block, or has.
type sleeper struct {
	node   node[sleeper]
	wake   chan struct{}
	timer  *time.Timer
	events transport.Events
	tag    int64
	byTag  bool // it is a receiver, listed by tag
}

var sleeperPool = sync.Pool{New: func() any { return &sleeper{wake: make(chan struct{}, 1)} }}

func newSleeper() *sleeper { return sleeperPool.Get().(*sleeper) }

// block returns once woken, once ctx ends, or after a patience that is not zero.
// It reports whether the patience ran out.
func (s *sleeper) block(ctx context.Context, patience time.Duration) (expired bool) {
	var timeout <-chan time.Time
	if patience > 0 {
		if s.timer == nil {
			s.timer = time.NewTimer(patience)
		} else {
			s.timer.Reset(patience)
		}
		defer s.timer.Stop()
		timeout = s.timer.C
	}
	select {
	case <-s.wake:
	case <-ctx.Done():
	case <-timeout:
		return true
	}
	return false
}

// free needs the sleeper off its list, so that nothing more wakes it.
func (s *sleeper) free() {
	select {
	case <-s.wake:
	default:
	}
	sleeperPool.Put(s)
}

// A waiter says how one call waits.
type waiter struct {
	spin.Wait
	list   *list[sleeper] // where it sleeps; nil for a receiver, which goes by tag
	tag    int64
	events transport.Events

	nudge      bool          // it awaits the peer's library, which may be asleep
	nudgeAfter time.Duration // how long that may take if it is awake
	patience   time.Duration // for one sleep; zero is endless
	expired    bool
	slept      bool
	send       *outgoing // the send that sleeping blocks, if any
	op         *op       // whose answer it awaits, if any
}

// unfilled is how much of a get has yet to come. It needs rx.
func (w *waiter) unfilled() int {
	if w.op == nil {
		return 0
	}
	return len(w.op.dst)
}

// sleepers is a connection's sleeping goroutines. It is guarded by rx.
type sleepers struct {
	receivers byTag[sleeper]
	room      [2]list[sleeper] // by lane
	transfers list[sleeper]    // receivers in mid-transfer
	wanted    [4]int           // by event's bit
	armed     transport.Events // asked of the link since its last Wait
}

func (z *sleepers) count(events transport.Events, delta int) {
	for bit := range z.wanted {
		z.wanted[bit] += delta * int(events>>bit&1)
	}
}

// enlist makes sure that w's events will wake the returned sleeper.
func (c *Conn) enlist(w *waiter) *sleeper {
	s := newSleeper()
	s.events, s.tag, s.byTag = w.events, w.tag, w.list == nil
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	z := &c.rx.sleepers
	if s.byTag {
		z.receivers.pushBack(s.tag, &s.node, s)
	} else {
		w.list.pushBack(&s.node, s)
	}
	z.count(s.events, 1)
	c.rx.backoff.reset()
	c.settle()
	return s
}

// sleep blocks, unless the try after enlist was done, and then delists s.
func (c *Conn) sleep(ctx context.Context, w *waiter, s *sleeper, done bool) bool {
	if !done {
		c.leave()
		w.slept = true
		c.rx.blocked.begin(w.send)
		w.expired = s.block(ctx, w.patience)
		c.rx.blocked.end(w.send)
	}
	c.rx.mu.Lock()
	if s.node.linked() {
		c.delist(s)
	}
	c.rx.mu.Unlock()
	s.free()
	return done
}

func (c *Conn) delist(s *sleeper) {
	z := &c.rx.sleepers
	if s.byTag {
		z.receivers.unlink(s.tag, &s.node)
	} else {
		s.node.unlink()
	}
	z.count(s.events, -1)
}

// wake needs rx. It does nothing with nil.
func (c *Conn) wake(s *sleeper) {
	if s != nil {
		c.delist(s)
		c.rx.callers++
		c.rx.backoff.reset()
		s.wake <- struct{}{}
	}
}

func (c *Conn) wakeAll(l *list[sleeper]) {
	for !l.empty() {
		c.wake(l.front())
	}
}

func (c *Conn) wakeEveryone() {
	z := &c.rx.sleepers
	for _, l := range z.receivers.lists {
		c.wakeAll(l)
	}
	for _, l := range [...]*list[sleeper]{&z.room[0], &z.room[1], &z.transfers, &c.rx.offers.crowd, &c.rx.calls.crowd} {
		c.wakeAll(l)
	}
	for _, t := range [...]*opTable{&c.rx.offers, &c.rx.calls} {
		for _, o := range t.ops {
			c.wakeAll(&o.waiting)
		}
	}
}

// assist reads the link for a spinning waiter, unless someone else is at it.
func (c *Conn) assist(w *waiter) {
	if !c.rx.mu.TryLock() {
		return
	}
	left := w.unfilled()
	if !c.progress() && w.events&transport.MessageArrives != 0 {
		c.drain(transport.Messages, 1)
	}
	flowing := w.unfilled() < left
	c.rx.mu.Unlock()
	if flowing { // so the time spent so far was not wasted
		w.End()
	}
}

func (c *Conn) nudgeIfLate(w *waiter) {
	if !w.nudge {
		return
	}
	if elapsed, ok := w.Elapsed(); ok && elapsed >= w.nudgeAfter {
		w.nudge = false
		c.nudge()
	}
}

func (c *Conn) nudge() {
	c.ctl.mu.Lock()
	if c.err == nil {
		c.link.Nudge()
	}
	c.ctl.mu.Unlock()
}

func (c *Conn) finishWait(w *waiter) {
	w.End()
	c.leave()
}

// leave hands unfinished work to the service goroutine. It needs no lock.
func (c *Conn) leave() {
	if c.unsettled.Load() {
		c.rx.mu.Lock()
		c.settle()
		c.rx.mu.Unlock()
	}
}

// blockage counts sleeps, and the time that sends spend in them.
type blockage struct {
	mu      sync.Mutex
	sleeps  uint64
	sends   uint64
	current int64
	total   time.Duration // of past sleeps, less the starts of current ones
}

func (b *blockage) begin(send *outgoing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sleeps++
	if send == nil {
		return
	}
	if !send.blocked {
		send.blocked = true
		b.sends++
	}
	b.current++
	b.total -= cpu.Now()
}

func (b *blockage) end(send *outgoing) {
	if send != nil {
		b.mu.Lock()
		b.current--
		b.total += cpu.Now()
		b.mu.Unlock()
	}
}

func (b *blockage) read(into *Counters) {
	b.mu.Lock()
	defer b.mu.Unlock()
	into.Sleeps, into.BlockedSends = b.sleeps, b.sends
	into.BlockedTime = b.total + time.Duration(b.current)*cpu.Now()
}
