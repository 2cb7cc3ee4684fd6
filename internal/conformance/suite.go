// Package conformance checks vader's promises through its public API, on any
// transport. A [Case] is what the two ends of a connection do, a [Setup] is how
// they are connected, and a [Suite] runs every case in every setup.
package conformance

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
)

// A Side is one of a case's two ends.
type Side string

// The sides.
const (
	A Side = "A" // listens
	B Side = "B" // dials
)

// Traits is a set of things that a setup offers and a case may need.
type Traits uint8

// The traits.
const (
	// Processes means that each end is a process.
	Processes Traits = 1 << iota
	// OutlivesSender means that what was sent arrives though the sender is killed.
	OutlivesSender
	// Death means that [End.Die] works.
	Death
	// Stopping means that [End.WhileStopped] works.
	Stopping
	// NoAllocation means that steady traffic allocates nothing, which crypto/tls cannot offer.
	NoAllocation
)

// A Case is one check of a promise. Its functions run at the same time, each
// with a connected [End], and share no variables.
type Case struct {
	Name  string
	Needs Traits
	// Tune adjusts both ends' configuration, after the setup has.
	Tune func(*vader.Config)
	// Unconnected leaves End.Peer nil, for a case that dials and accepts by itself.
	Unconnected bool
	A, B        func(*End)
}

// A Setup is one way to connect two ends.
type Setup struct {
	Name string
	// Offers says which cases can run. Without Processes, both ends run in
	// the test's own process.
	Offers Traits
	// Address is what A listens on.
	Address string
	// Transport is what every peer's Info must report.
	Transport string
	// Configure runs in the end's process, before its endpoint opens. It may
	// also register clean-ups with the End.
	Configure func(*End, *vader.Config)
	// Require runs in the test before the setup's cases, and may skip them.
	Require func(*testing.T)
	// Command may alter or wrap the command that starts an end's process.
	Command func(Side, *exec.Cmd)
}

// A Suite is a set of cases and the setups to run them in. The test binary
// must give testenv.Main the suite's [Suite.Serve] as the role named Role.
type Suite struct {
	Role   string
	Setups []Setup
	Cases  []Case
}

// Run runs each case, as a subtest, in each setup that offers what it needs.
func (s Suite) Run(t *testing.T) {
	for _, setup := range s.Setups {
		t.Run(setup.Name, func(t *testing.T) {
			if setup.Require != nil {
				setup.Require(t)
			}
			for _, c := range s.Cases {
				if c.Needs&^setup.Offers != 0 {
					continue
				}
				t.Run(c.Name, func(t *testing.T) {
					t.Parallel()
					if setup.Offers&Processes != 0 {
						s.runProcesses(t, setup, c)
					} else {
						runGoroutines(t, setup, c)
					}
				})
			}
		})
	}
}

// Serve is one end of one case, in a process that Run started.
func (s Suite) Serve(args []string) error {
	if len(args) != 3 {
		return fmt.Errorf("want a setup, a case and a side, not %q", args)
	}
	setup := slices.IndexFunc(s.Setups, func(x Setup) bool { return x.Name == args[0] })
	c := slices.IndexFunc(s.Cases, func(x Case) bool { return x.Name == args[1] })
	if setup < 0 || c < 0 {
		return fmt.Errorf("suite %s has no case %s/%s", s.Role, args[0], args[1])
	}
	signal.Ignore(syscall.SIGPIPE) // the other end may die on purpose
	return runEnd(s.Setups[setup], s.Cases[c], Side(args[2]), os.Stdin, os.Stdout)
}

// A line is one end's side of the pair of pipes over which the ends keep step.
type line struct{ in, out *os.File }

func (l line) close() { _, _ = l.in.Close(), l.out.Close() }

func newLines(t *testing.T) map[Side]line {
	fromA, toB, errA := os.Pipe()
	fromB, toA, errB := os.Pipe()
	if err := errors.Join(errA, errB); err != nil {
		t.Fatal(err)
	}
	return map[Side]line{A: {fromB, toB}, B: {fromA, toA}}
}

func runGoroutines(t *testing.T, setup Setup, c Case) {
	results := make(chan error)
	lines := newLines(t)
	for side, l := range lines {
		go func() {
			defer l.close()
			results <- runEnd(setup, c, side, l.in, l.out)
		}()
	}
	for range lines {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func (s Suite) runProcesses(t *testing.T, setup Setup, c Case) {
	var started []*exec.Cmd
	for side, l := range newLines(t) {
		cmd := testenv.Command(s.Role, setup.Name, c.Name, string(side))
		if setup.Command != nil {
			setup.Command(side, cmd)
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = l.in, l.out, new(strings.Builder)
		if err := cmd.Start(); err != nil {
			t.Error(err)
		} else {
			started = append(started, cmd)
		}
		l.close()
	}
	var ends sync.WaitGroup
	for i, cmd := range started {
		ends.Go(func() {
			if err := cmd.Wait(); err != nil && (c.Needs&Death == 0 || !killed(cmd.ProcessState)) {
				t.Errorf("%v\n%s", err, cmd.Stderr)
				other := started[len(started)-1-i].Process
				time.AfterFunc(lastWords, func() { _ = other.Kill() })
			}
		})
	}
	ends.Wait()
}

// lastWords is how long an end has to report, once the other has failed.
const lastWords = 3 * time.Second

func killed(state *os.ProcessState) bool {
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGKILL
}

func runEnd(setup Setup, c Case, side Side, in io.Reader, out io.Writer) error {
	e := newEnd(setup, side, in, out)
	return e.run(func() {
		e.open(c)
		if side == A {
			c.A(e)
		} else {
			c.B(e)
		}
	})
}
