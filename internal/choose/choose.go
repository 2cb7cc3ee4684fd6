// Package choose picks the faster of two ways to do a job by timing both, and
// keeps checking, because what is faster changes as processes move between cores.
package choose

import "time"

// Method is one of the two ways.
type Method uint8

// The methods. First is used until Second proves faster.
const (
	First Method = iota
	Second
)

const (
	sampleEvery = 8  // uses of the better method between its timings
	probeEvery  = 32 // uses between probes of the other, times how much worse it is
	maxHandicap = 16
	firstProbe  = 4 // doubles with each probe, up to that
	maxProbes   = 7
	margin      = 1.05 // a method must win by this much to take over
)

// A Chooser follows one job. The zero value is ready. It is not safe for
// concurrent use.
type Chooser struct {
	// Warmup is how many untimed uses precede a probe, for methods that are
	// slow until caches have settled.
	Warmup int

	costs     [2][2]float32 // the last two of each method; 0 is unknown
	best      Method
	uses      int // since the last probe
	before    int // uses, before the last Next
	nextProbe int
	probes    int // since best last changed
}

// Next says which method to use now, and whether to time it and call Record.
func (c *Chooser) Next() (method Method, timed bool) {
	c.before = c.uses
	c.uses++
	probeStart := max(c.nextProbe, 2*sampleEvery)
	if c.uses <= probeStart {
		return c.best, c.uses%sampleEvery == 0
	}
	if c.uses <= probeStart+c.Warmup {
		return c.best ^ 1, false
	}
	c.uses, c.probes = 0, min(c.probes+1, maxProbes)
	return c.best ^ 1, true
}

// Best returns the method that has been faster.
func (c *Chooser) Best() Method { return c.best }

// Cancel takes back the last Next, when the job could not be done after all.
func (c *Chooser) Cancel() { c.uses = c.before }

// Record notes that a method took so long for so many bytes or operations.
func (c *Chooser) Record(method Method, took time.Duration, units int) {
	costs := &c.costs[method]
	costs[0], costs[1] = float32(max(took, 1))/float32(max(units, 1)), costs[0]
	best, other := c.cost(c.best), c.cost(c.best^1)
	if best == 0 || other == 0 {
		return
	}
	if other*margin < best {
		c.best ^= 1
		c.uses, c.probes = 0, 0
		best, other = other, best
	}
	// A change may rest on a passing disturbance, so the first probes after it come early.
	c.nextProbe = (c.Warmup + 1) * min(firstProbe<<c.probes, int(probeEvery*min(other/best, maxHandicap)))
}

// cost is the lower of two timings, so that one interruption decides nothing.
func (c *Chooser) cost(method Method) float32 {
	return min(c.costs[method][0], c.costs[method][1])
}
