package cpu

import (
	"sync"
	"time"
)

const (
	timedPauses = 128
	timings     = 8

	// A pause counts as no shorter than the poll beside it, and no longer than on any real CPU.
	shortestPause = 4 * time.Nanosecond
	longestPause  = 100 * time.Nanosecond
)

var pauseTakes = sync.OnceValue(func() time.Duration {
	took := Fastest(func() {
		for range timedPauses {
			Pause()
		}
	})
	return min(max(took/timedPauses, shortestPause), longestPause)
})

// PausesIn returns how many calls of Pause last about so long. One takes ten
// times as long on some CPUs as on others.
func PausesIn(d time.Duration) int { return int(d / pauseTakes()) }

// Fastest times a few calls of f and returns the least, which no interruption spoils.
func Fastest(f func()) time.Duration {
	least := time.Hour
	for range timings {
		start := Now()
		f()
		least = min(least, Now()-start)
	}
	return least
}
