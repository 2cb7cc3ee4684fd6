package group

import (
	"context"
	"errors"

	"github.com/vaderipc/vader/group/internal/board"
	"github.com/vaderipc/vader/internal/cpu"
)

// onBoard does the running collective on the board.
func (g *Group) onBoard(values []byte, combine combiner) (err error) {
	h := &g.collective.header
	wanted := h.call != reduceCall || g.rank == h.root
	switch {
	case h.call == broadcastCall:
		err = g.broadcastOnBoard(values)
	case len(values) <= shortVector:
		err = g.reduceAtOnce(values, combine, wanted)
	default:
		err = g.reduceInTurn(values, combine, wanted)
	}
	if err == nil {
		return nil
	}
	if rank, ok := errors.AsType[board.LeftError](err); ok {
		return g.blame(int(rank), errLeft)
	}
	return context.Cause(g.healthy)
}

// postSize returns the length of the pieces in which values cross the board.
// There are several, so that one rank copies while another does.
func postSize(values []byte) int {
	return min(max(len(values)/4&^(cpu.Line-1), shortVector), board.MaxData)
}

// post takes a step with the running collective's header and data.
func (g *Group) post(data []byte) error {
	c := &g.collective
	err := c.board.Begin()
	if err == nil {
		copy(c.board.Data(g.rank, 0, len(data)), data)
		c.board.Post(&c.head)
	}
	return err
}

// await waits for a rank's post of so many steps ago, and checks its header.
func (g *Group) await(rank, ago int) error {
	var head board.Head
	err := g.collective.board.Await(rank, ago, &head)
	if err == nil && head != g.collective.head {
		return g.disagree(rank, decodeHeader(head[:]))
	}
	return err
}

func (g *Group) broadcastOnBoard(values []byte) error {
	c := &g.collective
	root, size := c.header.root, postSize(values)
	next := c.roots.record(root) == g.rank
	for first := true; first || len(values) > 0; first = false {
		part := piece(values, 0, size)
		values = values[len(part):]
		var err error
		if g.rank != root {
			err = g.take(part, next && first && g.members[g.rank].Crowded && c.spin > 0)
		} else if err = c.board.Begin(); err == nil {
			c.board.Fill(part)
			c.board.Post(&c.head)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take takes a step in which it copies the root's data. On a crowded host, a rank
// that the others will wait for next lingers: it is slow to get its CPU back.
func (g *Group) take(part []byte, linger bool) error {
	c := &g.collective
	if err := g.post(nil); err != nil {
		return err
	}
	if linger {
		c.board.Linger(c.header.root)
	}
	err := g.await(c.header.root, 0)
	if err == nil {
		copy(part, c.board.Data(c.header.root, 0, len(part)))
	}
	return err
}

// A succession remembers which root followed which.
type succession struct {
	last int
	next [board.MaxRanks]int
}

// record notes a broadcast's root, and returns the one that followed it last time.
func (s *succession) record(root int) int {
	s.next[s.last], s.last = root, root
	return s.next[root]
}

// reduceAtOnce has every rank post its values. Those that want the result
// combine them all, in the order of the ranks from the root.
func (g *Group) reduceAtOnce(values []byte, combine combiner, wanted bool) error {
	c := &g.collective
	if err := g.post(values); err != nil || !wanted {
		return err
	}
	rank := c.header.root
	for i := range g.size {
		if err := g.await(rank, 0); err != nil {
			return err
		}
		if data := c.board.Data(rank, 0, len(values)); i == 0 {
			copy(values, data)
		} else if len(values) > 0 {
			combine(values, data)
		}
		if rank++; rank == g.size {
			rank = 0
		}
	}
	return nil
}

// reduceInTurn is for long vectors. The root posts each piece and the others, in
// turn, combine theirs into it. Those that want the result copy it out a few
// pieces later, when the last rank has had time.
func (g *Group) reduceInTurn(values []byte, combine combiner, wanted bool) error {
	c := &g.collective
	root, size := c.header.root, postSize(values)
	last, lag := (root+g.size-1)%g.size, board.Lag
	if g.rank == last {
		lag = 0
	}
	n, taken := pieces(values, size), 0
	for i := range n {
		if err := g.contribute(piece(values, i, size), combine); err != nil {
			return err
		}
		for ; wanted && taken <= i && (taken == i-lag || i == n-1); taken++ {
			if err := g.await(last, i-taken); err != nil {
				return err
			}
			part := piece(values, taken, size)
			copy(part, c.board.Data(root, i-taken, len(part)))
		}
	}
	return nil
}

func (g *Group) contribute(part []byte, combine combiner) error {
	c := &g.collective
	if g.rank == c.header.root {
		return g.post(part)
	}
	err := c.board.Begin()
	if err == nil {
		err = g.await((g.rank+g.size-1)%g.size, 0)
	}
	if err == nil {
		combine(c.board.Data(c.header.root, 0, len(part)), part)
		c.board.Post(&c.head)
	}
	return err
}
