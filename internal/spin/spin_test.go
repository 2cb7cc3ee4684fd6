package spin

import (
	"testing"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
)

func newHabit(t *testing.T, limit time.Duration) *Habit {
	t.Helper()
	policy, err := NewPolicy(limit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(policy.Close)
	h := new(Habit)
	h.Init(policy, true)
	return h
}

// outlast waits for longer than the limit, and returns how often it was let poll.
func outlast(h *Habit) (polls int) {
	w := Wait{Habit: h}
	for w.Spin() {
		polls++
	}
	for cpu.Now()-w.start <= h.policy.limit {
		time.Sleep(h.policy.limit)
	}
	w.End()
	return polls
}

func TestNoLimitMeansNoPolling(t *testing.T) {
	h := newHabit(t, 0)
	if polls := outlast(h); polls != 0 || h.QuickPolls() != 0 {
		t.Errorf("polled %d times, and offers %d more", polls, h.QuickPolls())
	}
}

func TestLongWaitsStopThePollingAndAShortOneRestoresIt(t *testing.T) {
	h := newHabit(t, maxStretched) // which leaves no overtime
	for i := range maxLosses {
		if outlast(h) == 0 {
			t.Fatalf("no polling after only %d long waits", i)
		}
	}
	if polls := outlast(h); polls != 0 || h.QuickPolls() != 0 {
		t.Fatalf("after %d long waits it polled %d times, and offers %d more", maxLosses, polls, h.QuickPolls())
	}
	if n := spinners.Load(); n != 0 {
		t.Errorf("%d goroutines still count as spinning", n)
	}

	h.policy.limit = time.Hour // so that the next wait is short on any machine
	w := Wait{Habit: h}
	if w.Spin() {
		t.Fatal("it polled before any short wait")
	}
	w.End()
	if !w.Spin() {
		t.Error("a short wait did not restore the polling")
	}
	w.End()
}

// A yield that passes for a switch makes every later wait begin with another.
func TestASlowSystemCallIsNotTakenForASwitch(t *testing.T) {
	const call, alone, shared = 1010 * time.Nanosecond, 1280 * time.Nanosecond, 4450 * time.Nanosecond // a Xeon with page-table isolation
	if limit := yieldTimesFor(call).switched; limit <= 2*alone || limit >= shared {
		t.Errorf("a yield counts as a switch from %v; it takes %v alone, twice that on a busy host, and %v on a shared core", limit, alone, shared)
	}
}
