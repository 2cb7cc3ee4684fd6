//go:build linux

package bench

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{"worker": func([]string) error { return Work(context.Background()) }})
}

func testOptions() Options {
	return Options{Command: func() *exec.Cmd { return testenv.Command("worker") }, Machine: new(Machine), Offset: 1, Verify: true}
}

func newTestTeam(t *testing.T, name string, options Options) *Team {
	t.Helper()
	variant, err := FindVariant(name)
	if err != nil {
		t.Fatal(err)
	}
	variant.IdlePeers = min(variant.IdlePeers, 5)
	return NewTeam(variant, options)
}

// runCells runs each cell that the team supports, and closes it.
func runCells(t *testing.T, team *Team, cells []Cell) {
	t.Helper()
	for _, match := range Matches(cells, []Contender{team}) {
		workload, _ := FindWorkload(match.Workload)
		trial := Trial{Cell: match.Cell, WarmUp: 1, Iterations: 3}
		if workload.Cold {
			trial.WarmUp, trial.Iterations = 0, 1
		}
		result, err := team.Run(t.Context(), trial)
		if err != nil {
			t.Errorf("%+v: %v", trial, err)
			break
		}
		if result.Elapsed <= 0 || workload.Sampled != (len(result.Samples) == trial.Iterations) {
			t.Errorf("%+v: %+v", trial, result)
		}
	}
	if err := team.Close(); err != nil {
		t.Error(err)
	}
}

func TestEveryWorkloadMovesTheRightData(t *testing.T) {
	var cells []Cell
	for _, workload := range Workloads {
		cells = append(cells, workload.Cells(0, 777, 100_000)...)
	}
	for _, verify := range []bool{false, true} {
		options := testOptions()
		options.Verify = verify
		runCells(t, newTestTeam(t, "vader", options), cells)
	}
}

func TestEveryContenderMovesTheRightData(t *testing.T) {
	cells := []Cell{{"pingpong", 0}, {"pingpong", 24}, {"stream", 100_000}, {"senders", 5000}, {"bistream", 100_000}, {"dial", 8}, {"put-heap", 777}}
	for _, variant := range Variants {
		if variant.Mechanism == "xpmem" || variant.Mechanism == "cma" {
			continue // they differ from emulated only in a setting that not every machine accepts
		}
		t.Run(variant.Name, func(t *testing.T) { runCells(t, newTestTeam(t, variant.Name, testOptions()), cells) })
	}
}

func TestBoundProcessesMeasureTheFloor(t *testing.T) {
	machine, err := NewMachine(DefaultCPUs())
	if err != nil {
		t.Fatal(err)
	}
	defer machine.Close()
	options := testOptions()
	options.Machine = machine
	team := newTestTeam(t, "unix", options)
	defer team.Close()
	result, err := team.Run(t.Context(), Trial{Cell: Cell{"pingpong", 8}, Iterations: 1})
	if measured := min(result.Floors[0], result.Floors[1]) > 0; err != nil || measured != (machine.Floor != nil) {
		t.Errorf("floors %v, error %v", result.Floors, err)
	}
}

func TestWorkersFailureNamesItsCause(t *testing.T) {
	team := NewTeam(Variant{Mechanism: "telepathy"}, testOptions())
	defer team.Close()
	if _, err := team.Run(t.Context(), Trial{Cell: Cell{"put", 8}, Iterations: 1}); err == nil || !strings.Contains(err.Error(), "telepathy") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingEndsATrialAndItsWorkers(t *testing.T) {
	for _, name := range []string{"vader", "unix"} {
		team := newTestTeam(t, name, testOptions())
		trial := Trial{Cell: Cell{"paced", 8}, Iterations: 1}
		if _, err := team.Run(t.Context(), trial); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		trial.Iterations = 1_000_000
		if _, err := team.Run(ctx, trial); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
		if err := team.Close(); err != nil { // it would report a worker that had to be killed
			t.Errorf("%s: %v", name, err)
		}
	}
}

// A cancelled call closes the worker's output, perhaps just before its reply.
func TestWorkerWhoseReplyIsNotReadLeavesQuietly(t *testing.T) {
	team := newTestTeam(t, "unix", testOptions())
	w, err := team.startWorker(t.Context(), listenerRank)
	if err != nil {
		t.Fatal(err)
	}
	order := setup{Variant: team.variant, Rank: listenerRank, Clients: 1, Process: team.processSetup(listenerRank, 1)}
	if err := errors.Join(w.out.Close(), w.orders.Encode(order), w.wait()); err != nil {
		t.Error(err)
	}
}
