//go:build linux

package group

import (
	"context"
	"crypto/rand"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/board"
)

func teamOnBoard(t *testing.T, size int) team {
	t.Helper()
	groups := newTeam(t, size, vader.Config{})
	must(t, groups.barrier(t.Context())...)
	if groups[0].collective.board == nil {
		t.Fatal("there is no board")
	}
	return groups
}

// untilAsleep returns once a goroutine sleeps in the kernel, waiting on a board.
func untilAsleep() {
	stacks := make([]byte, 1<<20)
	for !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "board.futexWait") {
		time.Sleep(time.Millisecond)
	}
}

func TestRankAsleepOnTheBoardWakes(t *testing.T) {
	for name, c := range map[string]struct {
		event func(groups team, cancel func()) error
		want  error
	}{
		"for a post":          {func(groups team, _ func()) error { return groups[1].Barrier(t.Context()) }, nil},
		"for its context":     {func(_ team, cancel func()) error { cancel(); return nil }, context.Canceled},
		"for its own Close":   {func(groups team, _ func()) error { return groups[0].Close() }, net.ErrClosed},
		"for another's Close": {func(groups team, _ func()) error { return groups[1].Close() }, errLeft},
	} {
		t.Run(name, func(t *testing.T) {
			groups := teamOnBoard(t, 2)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			result := make(chan error)
			go func() { result <- groups[0].Barrier(ctx) }()
			untilAsleep()
			must(t, c.event(groups, cancel))
			wantIs(t, c.want, <-result)
		})
	}
}

func TestOneRankThatCannotMapKeepsAllOffTheBoard(t *testing.T) {
	jobs := oneHost(3)
	groups := make(team, len(jobs))
	must(t, together(len(jobs), func(rank int) (err error) {
		groups[rank], err = join(t.Context(), []vader.Config{{}, byMessages, {}}[rank], jobs[rank])
		return err
	})...)
	checkCollectives[int64](t, groups, 2, 5000, Sum, add)
	for _, g := range groups {
		if g.collective.memory != nil {
			t.Errorf("rank %d holds a board", g.Rank())
		}
		must(t, g.Close())
	}
}

func TestSlowRootHoldsBackTheBoard(t *testing.T) {
	const size, length = 4, 16 << 20
	groups := teamOnBoard(t, size)
	var combined atomic.Int64
	counting := func(acc, in []int64) {
		combined.Add(int64(8 * len(in)))
		Sum(acc, in)
	}
	vectors := make([][]int64, size)
	for rank := range vectors {
		vectors[rank] = vector[int64](rank, length/8)
	}
	want := vectors[0][length/8-1] + vectors[1][length/8-1] + vectors[2][length/8-1] + vectors[3][length/8-1]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, groups.each(func(g *Group) error {
		if g.Rank() == 0 {
			untilAsleep()
			if n := combined.Load(); n > (size-1)*board.Depth*board.MaxData {
				t.Errorf("%d bytes were combined before the root came", n)
			}
		}
		return Reduce(t.Context(), g, 0, vectors[g.Rank()], counting)
	})...)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > length/2 || vectors[0][length/8-1] != want {
		t.Errorf("allocated %d bytes, for a sum that ends in %d and not %d", allocated, vectors[0][length/8-1], want)
	}
}

func TestGarbageOnTheBoardIsAnError(t *testing.T) {
	for _, count := range []int{1, 50000} {
		groups := teamOnBoard(t, 2)
		must(t, groups[1].Close()) // so the garbage is all there is of it
		_, _ = rand.Read(groups[0].collective.memory.Bytes())
		wantIs(t, ErrMismatch, AllReduce(t.Context(), groups[0], make([]int, count), Sum))
	}
}
