//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/cli"
	"github.com/vaderipc/vader/internal/bench/report"
	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) {
	cli.Command = func(string, ...string) *exec.Cmd { return testenv.Command("worker") }
	testenv.Main(m, map[string]func([]string) error{"worker": func([]string) error { return bench.Work(context.Background()) }})
}

func compare(t *testing.T, args ...string) (*bytes.Buffer, error) {
	var out bytes.Buffer
	cmd := newCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(t.Output())
	return &out, cmd.ExecuteContext(t.Context())
}

func TestOpenMPIRunsTheSameCells(t *testing.T) {
	testenv.Need(t, "mpicc.openmpi")
	testenv.NeedThat(t, runtime.NumCPU() > 1, "two CPUs")
	workloads := []string{"pingpong", "stream", "untouched", "put", "get-heap", "add", "touch", "barrier-2", "broadcast-8", "allreduce-8"}
	out, err := compare(t, "-p", "ompi4", "-w", strings.Join(workloads, ","), "-s", "777", "--offset", "1", "-t", "1ms", "--trial", "1us", "-f", "json")
	if err != nil {
		t.Fatal(err)
	}
	var r report.Report
	if err := json.NewDecoder(out).Decode(&r); err != nil {
		t.Fatal(err)
	}
	timed := map[string]bool{}
	for _, row := range r.Rows {
		if row.Time > 0 && row.Floor > 0 {
			timed[row.Contender+" "+row.Workload] = true
		}
	}
	if len(timed) != 2*len(workloads) {
		t.Errorf("timed only %v", timed)
	}
}

func TestMissingPeerNamesItsPackages(t *testing.T) {
	testenv.NeedThat(t, runtime.NumCPU() > 1, "two CPUs")
	for peer, want := range map[string]string{"ompi4": "libopenmpi-dev", "ucx": "conda-forge openmpi=5 ucx"} {
		_, err := compare(t, "-w", "put", "-p", peer, "--ompi4", os.DevNull, "--ompi5", "")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", peer, err)
		}
	}
}

func TestScoreTakesTheBestPeerInEachCell(t *testing.T) {
	var r report.Report
	add := func(size, trials int, vader, a, b float64) {
		for name, time := range map[string]float64{"vader": vader, "a": a, "b": b} {
			r.Rows = append(r.Rows, bench.Row{Workload: "stream", Size: size, Contender: name, State: bench.Far, Trials: trials, Time: time})
		}
	}
	add(1, leastTrials, 10, 80, 90)
	add(2, leastTrials, 10, 30, 5)
	add(3, leastTrials-1, 10, 1, 1)
	claim := target{cells: cellsOf([]int{1, 2, 3}, "stream"), theirs: []string{"a", "b"}}
	s := claim.score(r, bench.Far)
	if s.cells != 2 || math.Abs(s.mean-2) > 1e-9 || s.worst != 0.5 || s.worstCell.Size != 2 {
		t.Errorf("score: %+v", s)
	}
	if near := claim.score(r, bench.Near); near.cells != 0 {
		t.Errorf("near: %+v", near)
	}
	for _, c := range []struct {
		claim target
		want  string
	}{
		{target{cells: claim.cells, mean: 1.5}, "incomplete"},
		{target{cells: claim.cells, mean: 1.5, worst: 0.9}, "MISSED"},
		{target{cells: claim.cells[:2], mean: 2.5}, "MISSED"},
		{target{cells: claim.cells[:2], mean: 1.5, worst: 0.5}, "met"},
	} {
		if got := c.claim.verdict(s); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.claim, got, c.want)
		}
	}
}
