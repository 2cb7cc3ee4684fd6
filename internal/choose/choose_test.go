package choose

import (
	"testing"
	"time"
)

// share runs the job and returns the fraction that each method did.
func share(c *Chooser, uses int, costs [2]time.Duration) (shares [2]float64) {
	for range uses {
		method, timed := c.Next()
		if shares[method] += 1 / float64(uses); timed {
			c.Record(method, costs[method], 1)
		}
	}
	return shares
}

func TestChooserFollowsTheFasterMethod(t *testing.T) {
	for _, warmup := range []int{0, 2} {
		c := Chooser{Warmup: warmup}
		for _, phase := range []struct {
			costs [2]time.Duration
			want  Method
		}{{[2]time.Duration{100, 300}, First}, {[2]time.Duration{900, 300}, Second}, {[2]time.Duration{100, 300}, First}} {
			share(&c, 500, phase.costs)
			if got := share(&c, 5000, phase.costs)[phase.want]; got < 0.98 {
				t.Errorf("warm-up %d, costs %v: the faster method did %.3f of the work", warmup, phase.costs, got)
			}
		}
	}
}

func TestOneInterruptionDecidesNothing(t *testing.T) {
	var c Chooser
	share(&c, 500, [2]time.Duration{100, 300})
	if c.Record(First, time.Second, 1); c.best != First {
		t.Error("one slow timing changed the choice")
	}
}
