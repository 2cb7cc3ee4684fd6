// Package spin decides how long a goroutine polls before it sleeps.
//
// A wait first pauses between polls. Then it also yields, to other processes on
// its core and, if they have no processor or await its own, to other goroutines. Polling
// stops while waits outlast the limit, and starts again after one that does not.
package spin

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
)

const (
	quickTime   = 800 * time.Nanosecond  // of polls before the first look at the clock
	breathEvery = 500 * time.Microsecond // between turns given to Go's network poller
	breathCheck = 64                     // waits between looks at the clock for that
)

// spinners counts the process's goroutines that are past their quick polls.
var spinners atomic.Int32

// A Policy is what the waits of one endpoint share.
type Policy struct {
	budget
	yields     yieldTimes
	lastBreath atomic.Int64
	procs      atomic.Int32
	poller     *poller
}

// NewPolicy returns a policy under which a wait spins for up to limit, and now and then into overtime.
func NewPolicy(limit time.Duration) (*Policy, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	runQueue.occupied(cpu.Now()) // the first look allocates, which a receive must not
	p := &Policy{budget: budget{limit: limit}, yields: yieldTimesFor(systemCallTakes()), poller: poller}
	p.procs.Store(int32(runtime.GOMAXPROCS(0)))
	return p, nil
}

// Close frees the policy. Waits still work.
func (p *Policy) Close() { p.poller.close() }

// breathe lets goroutines run that wait for the network. The runtime finds them
// only when a processor runs out of work, which a spinning one never does.
func (p *Policy) breathe(now time.Duration, spinning int32) {
	if now-time.Duration(p.lastBreath.Load()) < breathEvery {
		return
	}
	p.lastBreath.Store(int64(now))
	procs := int32(runtime.GOMAXPROCS(0))
	if p.procs.Store(procs); spinning >= procs {
		p.poller.visit()
	}
}

// A Habit remembers how one kind of wait has gone. It is safe for concurrent use.
type Habit struct {
	policy   *Policy
	quick    int
	record   record
	crowded  atomic.Bool // the peer seems to share this core
	company  company
	waits    atomic.Uint32
	ownPolls atomic.Int32
}

// Init readies the habit. Cheap says that a poll costs far less than reading the clock.
func (h *Habit) Init(policy *Policy, cheap bool) {
	h.policy = policy
	if cheap && policy.limit > 0 {
		h.quick = cpu.PausesIn(quickTime)
	}
}

// QuickPolls returns how often a caller may poll by itself, with the spin hint
// between, before it starts a Wait.
func (h *Habit) QuickPolls() int { return int(h.ownPolls.Load()) }

// Restore forgets the long waits: spinning would have paid during them.
func (h *Habit) Restore() { h.record.win() }

// A Wait is one spell of waiting. Set Habit, call Spin between polls, then End.
type Wait struct {
	Habit *Habit

	quick    int // polls left before the clock is read
	begun    bool
	spinning bool // counted in spinners
	spent    bool
	switched bool          // the last pause let another process run
	start    time.Duration // zero during the quick polls
	now      time.Duration
	yieldAt  time.Duration
	granted  time.Duration
}

// Spin pauses and reports true, or reports false once the caller should sleep.
func (w *Wait) Spin() bool {
	if w.quick > 0 {
		w.quick--
		cpu.Pause()
		return true
	}
	return w.spinSlowly()
}

func (w *Wait) spinSlowly() bool {
	h := w.Habit
	if !w.begun {
		w.begun = true
		if h.waits.Add(1)%breathCheck == 0 {
			h.policy.breathe(cpu.Now(), spinners.Load()+1)
		}
		if h.company.spend() {
			runtime.Gosched()
		}
		if h.quick > 0 && !h.crowded.Load() && !h.record.stopped() {
			w.quick = h.quick
			return true
		}
	}
	if w.spent {
		return false
	}
	w.now = cpu.Now()
	if w.start == 0 {
		w.start, w.yieldAt, w.granted = w.now, w.now, h.policy.grant(&h.record, w.now)
		if h.quick > 0 && !h.crowded.Load() {
			w.yieldAt += h.policy.yields.first
		}
	}
	if w.now-w.start >= w.granted {
		w.stopSpinning()
		w.spent = true
		return false
	}
	if !w.spinning {
		w.spinning = true
		spinners.Add(1)
	}
	w.pause()
	return true
}

func (w *Wait) pause() {
	if w.switched = false; w.now < w.yieldAt {
		cpu.Pause()
		return
	}
	policy := w.Habit.policy
	if spinning := spinners.Load(); spinning >= policy.procs.Load() {
		policy.breathe(w.now, spinning)
		runtime.Gosched()
	} else if company := &w.Habit.company; company.yields(w.start, w.now) {
		runtime.Gosched()
	}
	before := w.now
	YieldCore()
	w.now = cpu.Now()
	if w.switched = w.now-before > policy.yields.switched; !w.switched {
		w.yieldAt = w.now + policy.yields.every
	}
}

func (w *Wait) stopSpinning() {
	if w.spinning {
		w.spinning = false
		spinners.Add(-1)
	}
}

// Elapsed returns how long the wait had lasted at the last Spin, not counting
// the quick polls. It reports false during those.
func (w *Wait) Elapsed() (time.Duration, bool) { return w.now - w.start, w.start != 0 }

// End records how the wait went, and makes w ready for another.
func (w *Wait) End() {
	if w.begun {
		w.end()
	}
}

func (w *Wait) end() {
	h := w.Habit
	w.stopSpinning()
	if w.spent {
		w.now = cpu.Now()
	} else if h.crowded.Load() != w.switched {
		h.crowded.Store(w.switched)
	}
	h.policy.settle(&h.record, w.start, w.granted, w.now-w.start)
	// With one processor every wait has to count, for the other goroutines' sake.
	var polls int32
	if h.record.won() && !h.crowded.Load() && !h.company.present() && h.policy.procs.Load() > 1 {
		polls = int32(h.quick)
	}
	if h.ownPolls.Load() != polls {
		h.ownPolls.Store(polls)
	}
	*w = Wait{Habit: h}
}
