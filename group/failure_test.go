//go:build linux

package group

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
)

func TestDisagreementFailsEveryRank(t *testing.T) { bothWays(t, disagreementFailsEveryRank) }

func disagreementFailsEveryRank(t *testing.T, cfg vader.Config) {
	ctx := t.Context()
	calls := map[string]func(g *Group, values []float64) error{
		"Broadcast": func(g *Group, v []float64) error { return Broadcast(ctx, g, 0, v) },
		"Reduce":    func(g *Group, v []float64) error { return Reduce(ctx, g, 0, v, Sum) },
		"AllReduce": func(g *Group, v []float64) error { return AllReduce(ctx, g, v, Sum) },
	}
	for name, call := range calls {
		for _, c := range []struct{ size, odd, usual, unusual int }{
			{2, 1, 3, 4}, {2, 1, 0, 50000}, {4, 2, 50000, 1}, {4, 3, 50000, 50001}, {10, 9, 1, 50000},
		} {
			errs := newTeam(t, c.size, cfg).each(func(g *Group) error {
				count := c.usual
				if g.Rank() == c.odd {
					count = c.unusual
				}
				if err := call(g, make([]float64, count)); err != nil {
					return err
				}
				return g.Barrier(ctx) // for the ranks that had nothing to wait for
			})
			wantIs(t, ErrMismatch, errs...)
			for _, err := range errs {
				if text := fmt.Sprint(err); !strings.Contains(text, fmt.Sprint("rank ", c.odd)) ||
					!strings.Contains(text, fmt.Sprintf("%s of %d float64", name, c.unusual)) {
					t.Errorf("%+v: %s", c, text)
				}
			}
		}
	}
}

func TestElementTypesMustAgree(t *testing.T) { bothWays(t, elementTypesMustAgree) }

func elementTypesMustAgree(t *testing.T, cfg vader.Config) {
	groups := newTeam(t, 2, cfg)
	must(t, groups.barrier(t.Context())...)
	must(t, Broadcast(t.Context(), groups[0], 0, []int64{1}))
	wantFault(t, 0, "1 int64", Broadcast(t.Context(), groups[1], 0, []float64{1}))
}

func TestBadArgumentsLeaveTheGroupWorking(t *testing.T) {
	ctx := t.Context()
	groups := newTeam(t, 2, vader.Config{})
	g := groups[0]
	_, below := g.Peer(ctx, -1)
	_, above := g.Peer(ctx, 2)
	wantIs(t, vader.ErrRange, below, above, Broadcast(ctx, g, 2, []int{1}), Reduce(ctx, g, -1, []int{1}, Sum))
	wantIs(t, errNoOp, Reduce(ctx, g, 0, []int{1}, nil), AllReduce(ctx, g, []int{1}, nil))
	if _, err := g.Peer(ctx, 0); err == nil {
		t.Error("a rank is its own peer")
	}
	must(t, groups.each(func(g *Group) error {
		return AllReduce(ctx, g, []int{1}, func(_, _ []int) { wantIs(t, errConcurrent, g.Barrier(ctx)) })
	})...)
}

func TestGivingUpFailsEveryRank(t *testing.T) { bothWays(t, givingUpFailsEveryRank) }

func givingUpFailsEveryRank(t *testing.T, cfg vader.Config) {
	groups := newTeam(t, 4, cfg)
	// A context that ends between collectives does no harm.
	earlier, cancel := context.WithCancel(t.Context())
	must(t, groups.barrier(earlier)...)
	cancel()
	must(t, groups.barrier(t.Context())...)

	impatient, cancel := context.WithCancel(t.Context())
	errs := groups[:3].each(func(g *Group) error {
		if g.Rank() == 2 {
			go cancel()
			return g.Barrier(impatient)
		}
		return g.Barrier(t.Context())
	})
	wantIs(t, context.Canceled, errs[2])
	wantFault(t, 2, "gave up", append(errs, groups[3].Barrier(t.Context()))...)
	if _, err := groups[1].Peer(t.Context(), 3); err != nil {
		t.Errorf("a failed group has no peers: %v", err)
	}
}

func TestRankThatClosedFailsTheCollective(t *testing.T) {
	bothWays(t, rankThatClosedFailsTheCollective)
}

func rankThatClosedFailsTheCollective(t *testing.T, cfg vader.Config) {
	for _, leaver := range []int{0, 2} {
		for barriers := range 2 {
			groups := newTeam(t, 3, cfg)
			for range barriers {
				must(t, groups.barrier(t.Context())...)
			}
			must(t, groups[leaver].Close())
			errs := groups.barrier(t.Context())
			wantIs(t, net.ErrClosed, errs[leaver])
			wantFault(t, leaver, "", errs[1], errs[2-leaver])
		}
	}
}

func TestCloseEndsAWaitingCollective(t *testing.T) {
	g := newTeam(t, 2, vader.Config{})[0]
	go g.Close()
	wantIs(t, net.ErrClosed, g.Barrier(t.Context()))
}

func TestRanksMayCloseAsSoonAsTheyFinish(t *testing.T) { bothWays(t, ranksMayCloseAsSoonAsTheyFinish) }

func ranksMayCloseAsSoonAsTheyFinish(t *testing.T, cfg vader.Config) {
	for root := range 5 {
		must(t, newTeam(t, 6, cfg).each(func(g *Group) error {
			values := vector[int](g.Rank(), 5000)
			err := errors.Join(Reduce(t.Context(), g, 3, []int{1}, Sum), Broadcast(t.Context(), g, root, values), g.Close())
			if err == nil && !slices.Equal(values, vector[int](root, len(values))) {
				return fmt.Errorf("rank %d lost the values of rank %d", g.Rank(), root)
			}
			return err
		})...)
	}
}

func init() {
	// A victim joins and does one barrier. When its input ends it dies, idle or inside a reduction.
	roles["victim"] = func(args []string) error {
		ctx := context.Background()
		g, err := Join(ctx, vader.Config{})
		if err == nil {
			err = g.Barrier(ctx)
		}
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, os.Stdin)
		die := func(_, _ []int64) { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) }
		if args[0] == "idle" {
			die(nil, nil)
		}
		return AllReduce(ctx, g, make([]int64, 1<<16), die)
	}
}

func TestDeathFailsEveryRank(t *testing.T) { bothWays(t, deathFailsEveryRank) }

func deathFailsEveryRank(t *testing.T, cfg vader.Config) {
	for _, c := range []struct {
		size, victim int
		when         string
	}{{2, 1, "busy"}, {4, 0, "idle"}, {4, 3, "busy"}, {10, 9, "idle"}} {
		ctx := t.Context()
		jobs := oneHost(c.size)
		victim := testenv.Command("victim", c.when)
		victim.Env = append(victim.Env, "VADER_JOB="+jobs[0].ID, fmt.Sprint("VADER_RANK=", c.victim), fmt.Sprint("VADER_SIZE=", c.size))
		victim.Stderr = os.Stderr
		trigger, err := victim.StdinPipe()
		must(t, err, victim.Start())

		survivors := make(team, c.size-1)
		must(t, together(len(survivors), func(i int) (err error) {
			j := jobs[(c.victim+1+i)%c.size]
			j.ID = "VADER_JOB=" + j.ID + " "
			if survivors[i], err = join(ctx, cfg, j); err != nil {
				return err
			}
			return survivors[i].Barrier(ctx)
		})...)
		must(t, trigger.Close())
		// With an idle victim one survivor stays out: the rest must not wait for it to find out.
		callers := survivors
		if c.when == "idle" {
			callers = survivors[1:]
		}
		errs := callers.each(func(g *Group) error {
			return errors.Join(AllReduce(ctx, g, make([]int64, 1<<16), Sum), g.Close())
		})
		wantFault(t, c.victim, "", errs...)
		wantIs(t, vader.ErrPeerLost, errs...)
		must(t, survivors[0].Close())
		if victim.Wait() == nil {
			t.Error("the victim lived")
		}
	}
}
