package board

import (
	"fmt"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
)

// A LeftError is a rank that left the board before it made the awaited post.
type LeftError int

// Error names the rank.
func (e LeftError) Error() string { return fmt.Sprintf("rank %d has left the board", int(e)) }

// await returns once the rank has posted the step.
func (b *Board) await(rank int, step uint64) error {
	c := &b.columns[rank]
	if c.posted(step) {
		return nil
	}
	wait := spin.Wait{Habit: &b.habit}
	defer wait.End()
	for wait.Spin() {
		if c.posted(step) {
			return nil
		}
	}
	return b.sleep(rank, step)
}

// lingerTime is about what the kernel takes to go round a CPU's ranks.
const lingerTime = 4 * time.Microsecond

// Linger polls briefly for a rank's post of this step, without yielding the CPU,
// unless that rank seems to need this one.
func (b *Board) Linger(rank int) {
	c, here := &b.columns[rank], currentCPU()
	if own := &b.columns[b.rank].cpu; own.Load() != here {
		own.Store(here)
	}
	if c.cpu.Load() == here {
		return
	}
	for start := cpu.Now(); !c.posted(b.step) && cpu.Now()-start < lingerTime; {
		cpu.Pause()
	}
}

func (b *Board) sleep(rank int, step uint64) error {
	c := &b.columns[rank]
	c.sleepers.Add(1) // before the load in posted: either that sees the post, or Post sees this
	defer c.sleepers.Add(^uint32(0))
	for {
		rung := c.bell.Load()      // before all that is checked below, so that no ring is missed
		left := c.left.Load() != 0 // before the load in posted, which then sees its last post
		switch {
		case c.posted(step):
			return nil
		case b.ctx.Err() != nil:
			return b.ctx.Err()
		case left:
			return LeftError(rank)
		}
		futexWait(&c.bell, rung)
	}
}

// interrupt wakes this rank, whichever other it sleeps for.
func (b *Board) interrupt() {
	for rank := range b.columns {
		b.columns[rank].ring()
	}
	close(b.interrupted)
}

func (c *column) ring() {
	c.bell.Add(1)
	futexWake(&c.bell)
}
