package group

import (
	"io"
	"slices"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/board"
)

// A small group on one host does its collectives on a board in shared memory.
// This file sets it up, and posts.go has those collectives.

// A mapping is a region or a window.
type mapping interface {
	Bytes() []byte
	io.Closer
}

// shareBoard sets up the board if every rank can map it. It is itself made of
// collectives, which go by messages.
func (g *Group) shareBoard() error {
	elsewhere := func(m member) bool { return m.Host != g.members[0].Host }
	if g.size > board.MaxRanks || slices.ContainsFunc(g.members, elsewhere) {
		return nil
	}
	if err := g.connectAll(); err != nil {
		return err
	}
	c := &g.collective
	if err := g.mapBoard(); err != nil {
		return err
	}
	var b *board.Board
	failures := []int32{1}
	if c.memory != nil {
		var err error
		if b, err = board.New(g.healthy, c.memory.Bytes(), g.rank, g.size, g.patience()); err == nil {
			failures[0] = 0
		}
	}
	err := g.do(headerOf(allReduceCall, 0, failures), recast[byte](failures), Op[int32](Sum[int32]).combine)
	if c.board = b; err != nil || failures[0] != 0 || b == nil {
		c.leaveBoard()
	}
	return err
}

// connectAll connects to every rank: on the board any may wait for any, and
// only a connection brings news of a death.
func (g *Group) connectAll() error {
	for rank := range g.size {
		if rank == g.rank {
			continue
		}
		if _, err := g.peerOf(rank); err != nil {
			return g.blame(rank, err)
		}
	}
	return nil
}

// mapBoard gets rank 0's memory for the board. Going without is no error.
func (g *Group) mapBoard() error {
	var key vader.Key
	if g.rank == 0 {
		if region, err := g.data.Alloc(g.size*board.RankSize, vader.ReadWrite); err == nil {
			g.collective.memory, key = region, region.Key()
		}
	}
	if err := g.do(headerOf(broadcastCall, 0, key[:]), key[:], nil); err != nil || g.rank == 0 {
		return err
	}
	if window, err := g.pairs[0].peer.Load().Attach(g.healthy, key); err == nil {
		g.collective.memory = window
	}
	return nil
}

func (c *collective) leaveBoard() {
	if c.board != nil {
		c.board.Leave()
	}
	if c.memory != nil {
		_ = c.memory.Close() // nobody puts to it, so it has no writer to wait for
	}
	c.board, c.memory = nil, nil
}
