package single_copy

import (
	"testing"
	"time"
)

func TestRouteFollowsTheOwnerAsItWakesAndSleeps(t *testing.T) {
	const (
		cma, awake, waking = 1500 * time.Nanosecond, 250 * time.Nanosecond, 20 * time.Microsecond
		operations         = 100_000
	)
	var r route
	// emulatedShare runs operations against an owner that polls after so many in a row.
	emulatedShare := func(wakesAfter int) float64 {
		var emulated, run int
		for range operations {
			turn, took := r.next(), waking
			switch run++; {
			case turn.method == byCMA:
				took, run = cma, 0
			case run > wakesAfter:
				took = awake
			}
			if turn.method != byCMA {
				emulated++
			}
			if turn.timed {
				r.record(turn, took, wordSize)
			}
		}
		return float64(emulated) / operations
	}
	if share := emulatedShare(operations); share > 0.01 {
		t.Errorf("%.3f of the operations went to an owner that never polls", share)
	}
	if share := emulatedShare(probeLength / 2); share < 0.85 {
		t.Errorf("%.3f of the operations went to an owner that polls once woken", share)
	}
	if share := emulatedShare(operations); share > 0.01 {
		t.Errorf("%.3f of the operations went to an owner that has stopped polling", share)
	}
}
