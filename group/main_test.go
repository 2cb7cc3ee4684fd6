//go:build linux

package group

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/job"
	"github.com/vaderipc/vader/internal/testenv"
)

var roles = map[string]func([]string) error{}

func TestMain(m *testing.M) { testenv.Main(m, roles) }

// oneHost returns the places in a new job on this host.
func oneHost(size int) []job.Job {
	jobs := make([]job.Job, size)
	id := rand.Text()
	for rank := range jobs {
		jobs[rank] = job.Job{Rank: rank, Size: size, ID: id, OneHost: true}
	}
	return jobs
}

// together calls f for each of n ranks at once and returns their errors.
func together(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	return errs
}

// byMessages keeps a group off the board, as if it were large or on several hosts.
var byMessages = vader.Config{SingleCopy: "emulated"}

// bothWays runs a test with the collectives on the board, and by messages.
func bothWays(t *testing.T, test func(*testing.T, vader.Config)) {
	t.Run("board", func(t *testing.T) { test(t, vader.Config{}) })
	t.Run("messages", func(t *testing.T) { test(t, byMessages) })
}

// A team is a whole group in this process.
type team []*Group

func newTeam(t *testing.T, size int, cfg vader.Config) team {
	t.Helper()
	return joinTeam(t, oneHost(size), cfg)
}

func joinTeam(t *testing.T, jobs []job.Job, cfg vader.Config) team {
	t.Helper()
	groups := make(team, len(jobs))
	must(t, together(len(jobs), func(rank int) (err error) {
		groups[rank], err = join(t.Context(), cfg, jobs[rank])
		return err
	})...)
	for _, g := range groups {
		t.Cleanup(func() { must(t, g.Close()) })
	}
	return groups
}

func (groups team) each(f func(*Group) error) []error {
	return together(len(groups), func(i int) error { return f(groups[i]) })
}

func (groups team) barrier(ctx context.Context) []error {
	return groups.each(func(g *Group) error { return g.Barrier(ctx) })
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantFault checks that every error blames the rank, in words that include text.
func wantFault(t *testing.T, rank int, text string, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if e, ok := errors.AsType[*RankError](err); !ok || e.Rank != rank || !strings.Contains(err.Error(), text) {
			t.Errorf("error %d is %q, want one about rank %d with %q", i, err, rank, text)
		}
	}
}

func wantIs(t *testing.T, target error, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, target) {
			t.Errorf("error %d is %q, want %q", i, err, target)
		}
	}
}
