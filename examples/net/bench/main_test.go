package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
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

func TestBothContendersRunEveryWorkload(t *testing.T) {
	var out bytes.Buffer
	cmd := newCommand()
	cmd.SetArgs([]string{"-s", "100k", "-t", "1ms", "--trial", "1us", "--cpus", "any", "-f", "json"})
	cmd.SetOut(&out)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	var r report.Report
	if err := json.NewDecoder(&out).Decode(&r); err != nil {
		t.Fatal(err)
	}
	timed := map[[2]string]bool{}
	for _, row := range r.Rows {
		timed[[2]string{row.Workload, row.Contender}] = row.Time > 0
	}
	for _, workload := range workloads {
		if !timed[[2]string{workload.Name, "netconn"}] || !timed[[2]string{workload.Name, "unix"}] {
			t.Errorf("%s is missing from %+v", workload.Name, r.Rows)
		}
	}
}
