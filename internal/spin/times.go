package spin

import (
	"os"
	"sync"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
)

// systemCallTakes is tens of nanoseconds on some machines, and over a microsecond
// under page-table isolation or in a sandbox.
var systemCallTakes = sync.OnceValue(func() time.Duration { return cpu.Fastest(func() { os.Getpid() }) })

// yieldTimes says when to yield on a core of one's own, and how to tell that it is not.
type yieldTimes struct {
	first    time.Duration // after the quick polls
	every    time.Duration
	switched time.Duration // a longer yield ran another process
}

// yieldTimesFor keeps yields a small part of a wait: they are blind to the peer.
// A switch takes the calls of two processes, and more.
func yieldTimesFor(systemCall time.Duration) yieldTimes {
	return yieldTimes{
		first:    2 * systemCall,
		every:    max(4*time.Microsecond, 8*systemCall),
		switched: max(1500*time.Nanosecond, 3*systemCall),
	}
}
