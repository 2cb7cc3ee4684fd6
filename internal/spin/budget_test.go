package spin

import (
	"testing"
	"time"
)

const usualLimit = 100 * time.Microsecond

// A timeline plays waits against a budget, on a clock of its own.
type timeline struct {
	budget
	now, polled time.Duration
}

func newTimeline(limit time.Duration) *timeline {
	return &timeline{budget: budget{limit: limit}, now: time.Second}
}

// wait plays a wait for something that comes after gap. If it sleeps, it lasts wakeUp longer.
func (l *timeline) wait(r *record, gap, wakeUp time.Duration) (slept bool) {
	granted := l.grant(r, l.now)
	l.polled += min(gap, granted)
	if slept = gap > granted; slept {
		gap += wakeUp
	}
	l.settle(r, l.now, granted, gap)
	l.now += gap
	return slept
}

func TestPairWithSlowWakeUpsReturnsToPolling(t *testing.T) {
	for _, wakeUp := range []time.Duration{10 * time.Microsecond, 60 * time.Microsecond, 150 * time.Microsecond, 350 * time.Microsecond} {
		sides, records := [2]*timeline{newTimeline(usualLimit), newTimeline(usualLimit)}, [2]record{}
		for i, side := range sides {
			for range maxLosses {
				side.wait(&records[i], time.Second, wakeUp)
			}
		}
		sleeps, peerSlept := 0, true
		for turn := range 1000 {
			gap := time.Microsecond
			if peerSlept {
				gap += wakeUp
			}
			if peerSlept = sides[turn%2].wait(&records[turn%2], gap, wakeUp); peerSlept {
				sleeps++
			}
		}
		if sleeps > 2 {
			t.Errorf("with wake-ups of %v, a pingpong slept %d times; want once on each side", wakeUp, sleeps)
		}
	}
}

func TestBusyHabitRidesOutAHiccup(t *testing.T) {
	l, r := newTimeline(usualLimit), new(record)
	if l.wait(r, time.Microsecond, 0); l.wait(r, 5*usualLimit, 0) {
		t.Error("it slept")
	}
}

func TestOvertimeKeepsToItsShare(t *testing.T) {
	const span = 10 * time.Second
	for _, c := range []struct {
		name  string
		peers int
		gaps  []time.Duration
		free  time.Duration // polling in one round of gaps, without overtime
		share float64
	}{
		{"steady, just past the limit", 1, []time.Duration{150 * time.Microsecond}, 0, 1.0 / probeShare},
		{"steady, at the end of overtime", 1, []time.Duration{maxStretched}, 0, 1.0 / probeShare},
		{"sparse", 1, []time.Duration{time.Millisecond}, 0, 0},
		{"bursts from many peers", 1000, []time.Duration{0, 2 * time.Millisecond}, usualLimit, 1.0 / busyShare},
	} {
		l, records := newTimeline(usualLimit), make([]record, c.peers)
		for round, end := 0, l.now+span; l.now < end; round++ {
			for _, gap := range c.gaps {
				l.wait(&records[round%c.peers], gap, 0)
			}
			l.polled -= c.free
		}
		if got := float64(l.polled) / float64(span); got > c.share+0.001 {
			t.Errorf("%s: overtime took %.4f of the time, want %.4f at most", c.name, got, c.share)
		}
	}
}

func TestWaitsWithoutOvertime(t *testing.T) {
	if got := newTimeline(usualLimit).grant(new(record), 0); got != usualLimit {
		t.Errorf("a first wait may poll for %v, want %v", got, usualLimit)
	}
	for _, limit := range []time.Duration{0, time.Millisecond, time.Second} {
		r := new(record)
		r.win()
		if got := newTimeline(limit).grant(r, 0); got != limit {
			t.Errorf("with a limit of %v, a wait may poll for %v", limit, got)
		}
	}
}
