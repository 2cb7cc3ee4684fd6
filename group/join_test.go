//go:build linux

package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/job"
)

func TestWithNoLauncherTheSizeIsOne(t *testing.T) {
	j, err := job.Detect(func(string) string { return "" })
	must(t, err)
	g, err := join(t.Context(), vader.Config{}, j)
	must(t, err)
	if g.Rank() != 0 || g.Size() != 1 {
		t.Errorf("rank %d of %d", g.Rank(), g.Size())
	}
	must(t, g.Barrier(t.Context()), g.Close(), g.Close())
}

func TestJobsAtOnceDoNotMix(t *testing.T) {
	jobs := slices.Concat(oneHost(3), oneHost(3))
	must(t, together(len(jobs), func(i int) error {
		g, err := join(t.Context(), vader.Config{}, jobs[i])
		if err != nil {
			return err
		}
		defer g.Close()
		seen := []int{1 << i}
		if err := AllReduce(t.Context(), g, seen, Sum); err != nil || seen[0] == 7<<(i/3*3) {
			return err
		}
		return fmt.Errorf("process %d is with %06b", i, seen[0])
	})...)
}

func TestPairsConnectOnceWhoeverAsks(t *testing.T) {
	const size = 6
	ctx := t.Context()
	groups := newTeam(t, size, vader.Config{})
	if n := groups[3].Endpoint().Stats().Peers; n != 0 {
		t.Errorf("%d peers before first use", n)
	}
	// With no call at the other end, upwards and downwards.
	_, up := groups[1].Peer(ctx, 2)
	_, down := groups[4].Peer(ctx, 3)
	must(t, up, down)
	// Every rank asks for every other, twice at once.
	must(t, together(2*size*size, func(i int) error {
		from, to := i/size%size, i%size
		if from == to {
			return nil
		}
		peer, err := groups[from].Peer(ctx, to)
		if err != nil {
			return err
		}
		return peer.Send(ctx, vader.Tag(from), nil)
	})...)
	must(t, groups.each(func(g *Group) error {
		for range 2 * (size - 1) {
			status, err := g.Endpoint().Recv(ctx, vader.AnyTag, nil)
			if err != nil {
				return err
			}
			peer, err := g.Peer(ctx, int(status.Tag))
			if rank, ok := g.RankOf(status.Peer); err != nil || peer != status.Peer || !ok || rank != int(status.Tag) {
				return fmt.Errorf("rank %d heard rank %d as rank %d (%t): %w", g.Rank(), status.Tag, rank, ok, err)
			}
		}
		return nil
	})...)
	if _, ok := groups[0].RankOf(nil); ok {
		t.Error("a stranger has a rank")
	}
}

func joinAll(ctx context.Context, jobs ...job.Job) []error {
	return together(len(jobs), func(i int) error {
		g, err := join(ctx, vader.Config{}, jobs[i])
		if err != nil {
			return err
		}
		return g.Close()
	})
}

func TestRankZeroThatNeverStartsIsNamed(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	errs := joinAll(ctx, oneHost(3)[1:]...)
	wantFault(t, 0, "never joined", errs...)
	wantIs(t, context.DeadlineExceeded, errs...)
}

func TestRankThatNeverStartsIsNamed(t *testing.T) {
	t.Run("rank 0 gives up", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		errs := joinAll(ctx, oneHost(3)[0])
		wantFault(t, 1, "never joined, nor did rank 2", errs...)
		wantIs(t, context.DeadlineExceeded, errs...)
	})
	t.Run("another rank gives up", func(t *testing.T) {
		jobs := oneHost(3)
		wantFault(t, 2, "never joined", together(2, func(rank int) error {
			if rank == 0 {
				return joinAll(t.Context(), jobs[0])[0]
			}
			// Its patience doubles until it lasts long enough to reach rank 0.
			for patience := 20 * time.Millisecond; ; patience *= 2 {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				err := joinAll(ctx, jobs[1])[0]
				cancel()
				if e, ok := errors.AsType[*RankError](err); !ok || e.Rank != 0 {
					return err
				}
			}
		})...)
	})
}

func TestTwoProcessesWithOneRank(t *testing.T) {
	jobs := oneHost(3)
	errs := joinAll(t.Context(), jobs[0], jobs[1], jobs[1])
	wantFault(t, 1, "two processes", errs...)
	wantIs(t, ErrMismatch, errs...)

	// One that comes late is turned away, and the group carries on.
	jobs = oneHost(2)
	groups := joinTeam(t, jobs, vader.Config{})
	for rank, err := range joinAll(t.Context(), jobs...) {
		wantFault(t, rank, "two processes", err)
	}
	must(t, groups.barrier(t.Context())...)
}

func TestRanksThatDisagreeOnTheSize(t *testing.T) {
	jobs := oneHost(2)
	jobs[1].Size = 5
	errs := joinAll(t.Context(), jobs...)
	wantFault(t, 1, "size 5", errs...)
	wantIs(t, ErrMismatch, errs...)
}

func TestCrowdingCountsEachHostsCPUs(t *testing.T) {
	on := func(host string, cpus ...int) *hello { return &hello{Member: member{Host: host}, CPUs: cpus} }
	var got []bool
	for _, m := range listMembers([]*hello{on("a", 0), on("a", 1), on("b", 0, 1), on("b", 0, 1), on("b", 1), on("c")}) {
		got = append(got, m.Crowded)
	}
	if want := []bool{false, false, true, true, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
