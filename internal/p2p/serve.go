package p2p

import (
	"math"
	"runtime"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

const (
	// batch is how many pieces are handled before rx is given up.
	batch = 64
	// maxRun is how many requests are awaited before rx is given up.
	maxRun = 16
	// busyRounds is how many rounds of service show a peer to be busy.
	busyRounds = 8
	// maxLinger bounds how long the service goroutine ignores the link's Wait.
	maxLinger = 2 * time.Millisecond
)

// serve is the connection's goroutine. It sleeps in the link's Wait.
func (c *Conn) serve() {
	w := spin.Wait{Habit: &c.habits.serve}
	var lingerOn func() // made once, since that allocates
	for {
		if err := c.link.Wait(); err != nil {
			c.end(err)
			return
		}
		c.rx.mu.Lock()
		c.rx.sleepers.armed = 0
		served, callers := c.rx.served, c.rx.callers
		c.weighDoorbell()
		c.attend()
		if c.rx.trimLater {
			c.rx.trimLater = false
			c.tidy.start(c)
		}
		busy, woke := c.rx.served != served, c.rx.callers != callers
		c.rx.mu.Unlock()
		if woke && c.shared != nil {
			runtime.Gosched() // the caller goes before the system calls of the next Wait
		} else if busy && !woke && !c.lingering.Load() && c.linger(&w, callers, cpu.Now()+maxLinger) {
			if lingerOn == nil {
				lingerOn = c.lingerOn
			}
			c.lingering.Store(true)
			go lingerOn()
		}
	}
}

// attend does what any doorbell may have been for. It needs rx.
func (c *Conn) attend() {
	for lane := range c.rx.sleepers.room {
		c.wakeAll(&c.rx.sleepers.room[lane])
	}
	c.rx.rung = true
	c.settle()
}

// clearOffers takes offers and aborts from the head of the message lane, so that
// cancelled sends cannot fill it while nobody receives. It needs rx.
func (c *Conn) clearOffers() {
	if c.wantedEvents()&transport.MessageArrives != 0 { // then dispatch has read all
		return
	}
	for n := 0; n < maxTries && !c.rx.stopped; n++ {
		p := c.link.Peek(transport.Messages)
		if p == nil || p.Kind != kindOffer && p.Kind != kindAbort {
			return
		}
		c.takeIn(p, nil)
	}
}

// linger polls while the peer keeps asking for service, so that it need not ring.
// It stops once a caller has polled or been woken, as they would fight for a core,
// and when the connection ends.
// It reports whether only the deadline stopped it.
func (c *Conn) linger(w *spin.Wait, callers uint32, deadline time.Duration) (more bool) {
	defer c.leave()
	w.End()
	for rounds := 1; w.Spin(); {
		if !c.rx.mu.TryLock() {
			continue
		}
		c.dispatch()
		busy := c.serveRun(c.habits.serve.QuickPolls())
		if busy {
			c.wakeAll(&c.rx.sleepers.room[transport.Messages])
		}
		if busy && rounds == busyRounds {
			c.rouseReceiver()
		}
		relieved := c.rx.callers != callers || c.rx.stopped
		c.rx.mu.Unlock()
		if relieved {
			w.End()
			break
		}
		if busy {
			w.End()
			if rounds++; rounds%16 == 0 && cpu.Now() > deadline {
				return true
			}
		} else if idle, _ := w.Elapsed(); idle > maxLinger && cpu.Now() > deadline {
			w.End()
			return true
		}
	}
	return false
}

// rouseReceiver has a sleeping receive take over the service, so that it is awake
// for the message that follows the operations. It needs rx.
func (c *Conn) rouseReceiver() {
	for _, l := range c.rx.sleepers.receivers.lists {
		if !l.empty() {
			c.habits.recv.Restore()
			c.rx.roused = true
			c.wake(l.front())
			return
		}
	}
}

// lingerOn takes over from the service goroutine, which has to go back to Wait.
func (c *Conn) lingerOn() {
	c.rx.mu.Lock()
	callers := c.rx.callers
	c.rx.mu.Unlock()
	w := spin.Wait{Habit: &c.habits.serve}
	c.linger(&w, callers, math.MaxInt64)
	c.lingering.Store(false)
}

// progress reads a batch from the control lane and writes what the outbox holds.
// It needs rx, and reports whether anything moved.
func (c *Conn) progress() bool {
	moved := c.drain(transport.Control, batch) > 0
	if !c.rx.outbox.empty() {
		moved = c.flush() || moved
	}
	return moved
}

// serveRun is progress that, having served a request, keeps rx and awaits the
// next for so many polls.
func (c *Conn) serveRun(polls int) (moved bool) {
	for n, asked := 0, c.rx.asked; c.progress(); n++ {
		if n == maxRun || c.rx.asked == asked || polls == 0 || c.rx.stopped || !c.shared.AwaitControl(polls) {
			return true
		}
		moved, asked = true, c.rx.asked
	}
	return moved
}

// runPolls is how long a receive may stay with c for the sake of serveRun.
func (r *receive) runPolls(c *Conn) int {
	if r.noWait || r.anyPeer {
		return 0
	}
	return c.habits.recv.QuickPolls()
}

// settle leaves the connection fit for nobody to poll: whatever a sleeper or
// unfinished work awaits has either been handled or is armed. It needs rx.
func (c *Conn) settle() {
	z := &c.rx.sleepers
	c.unsettled.Store(false)
	for !c.rx.stopped {
		c.flushAborts()
		more := c.dispatch()
		if c.rx.rung && !more { // whoever dispatch has woken may leave without reading
			c.rx.rung = false
			c.clearOffers()
		}
		// Control goes last: where both lanes share a stream, a message that was
		// peeked and left would hide the frames behind it from the link's Wait.
		more = c.drain(transport.Control, batch) == batch || more
		if c.flush(); c.rx.stopped {
			return
		}
		missing := c.wantedEvents() &^ z.armed
		if missing == 0 {
			if more {
				c.settleSoon()
			}
			if !c.rx.outbox.empty() {
				c.link.Nudge() // only the peer's library makes that room
			}
			return
		}
		z.armed |= missing
		c.link.Arm(missing)
	}
}

// settleSoon continues in another goroutine, so that a flood holds up no call.
func (c *Conn) settleSoon() {
	if c.rx.settleOn == nil {
		c.rx.settleOn = func() {
			c.rx.mu.Lock()
			defer c.rx.mu.Unlock()
			c.rx.settling = false
			c.settle()
		}
	}
	if !c.rx.settling {
		c.rx.settling = true
		go c.rx.settleOn()
	}
}

func (c *Conn) wantedEvents() transport.Events {
	var events transport.Events
	for bit, n := range c.rx.sleepers.wanted {
		if n > 0 {
			events |= 1 << bit
		}
	}
	if c.member.quiet {
		events |= transport.MessageArrives
	}
	if c.rx.backoff.paused {
		events &^= transport.MessageArrives
	}
	if c.rx.unattended > 0 {
		events |= transport.MessageArrives | transport.ControlArrives
	}
	if !c.rx.outbox.empty() || c.rx.trimLater {
		events |= transport.ControlRoom
	}
	if len(c.rx.aborts) > 0 || c.rx.trimLater {
		events |= transport.MessageRoom
	}
	return events
}

// dispatch reads the message lane for as long as someone sleeps for it. It needs
// rx, and reports whether it stopped only because its batch was used up.
func (c *Conn) dispatch() (more bool) {
	z := &c.rx.sleepers
	for range batch {
		if c.rx.stopped || c.wantedEvents()&transport.MessageArrives == 0 {
			return false
		}
		p := c.link.Peek(transport.Messages)
		if p == nil {
			return false
		}
		// A message is left in the link for a lone sleeper, which saves a copy.
		opens := p.Offset == 0 && (p.Kind == kindEager || p.Kind == kindLoan || p.Kind == kindOffer)
		if opens && c.member.quiet {
			c.hub.activate(c)
			continue
		}
		if opens && z.wanted[0] == 1 && c.rx.unattended == 0 {
			if s := c.receiverFor(int64(p.Word)); s != nil {
				c.wake(s)
				return false
			}
		}
		c.takeIn(p, nil)
	}
	return true
}

func (c *Conn) receiverFor(tag int64) *sleeper {
	s := c.rx.sleepers.receivers.front(tag)
	if s == nil && tag >= 0 {
		s = c.rx.sleepers.receivers.front(AnyTag)
	}
	return s
}

// A backoff stops a sleeper on a quiet tag from making the peer ring for every
// message on a busy one. The busy receiver wakes that sleeper in any case; the
// timer covers its leaving.
type backoff struct {
	futile   int // doorbells in a row that only the busy receiver had use for
	received uint64
	paused   bool
	timer    *time.Timer
}

const (
	maxFutile   = 8
	backoffTime = 500 * time.Microsecond
)

func (b *backoff) reset() { b.futile, b.paused = 0, false }

func (c *Conn) weighDoorbell() {
	b := &c.rx.backoff
	moved := c.rx.returned != b.received
	if b.received = c.rx.returned; !moved || b.paused || c.wantedEvents()&transport.MessageArrives == 0 {
		return
	}
	if b.futile++; b.futile <= maxFutile {
		return
	}
	b.paused = true
	if b.timer != nil {
		b.timer.Reset(backoffTime)
		return
	}
	b.timer = time.AfterFunc(backoffTime, func() {
		c.rx.mu.Lock()
		defer c.rx.mu.Unlock()
		b.paused = false
		c.settle()
	})
}
