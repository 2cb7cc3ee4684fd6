//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/bench/cli"
	"github.com/vaderipc/vader/internal/bench/report"
	"github.com/vaderipc/vader/internal/testenv"
)

func init() {
	cli.Command = func(_ string, args ...string) *exec.Cmd { return testenv.Command("vader", args...) }
}

// runBench runs the command in this process, as briefly as it can.
func runBench(t *testing.T, args ...string) (*bytes.Buffer, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(slices.Concat([]string{"bench", "--time=1ms", "--trial=1us", "--cpus=any"}, args))
	root.SetOut(&out)
	return &out, root.ExecuteContext(t.Context())
}

// benchTimed returns what a run timed, each as "workload contender".
func benchTimed(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := runBench(t, append(args, "--format=JSON")...)
	if err != nil {
		t.Fatal(err)
	}
	var results report.Report
	if err := json.NewDecoder(out).Decode(&results); err != nil {
		t.Fatal(err)
	}
	var timed []string
	for _, row := range results.Rows {
		if row.Time > 0 {
			timed = append(timed, row.Workload+" "+row.Contender)
		}
	}
	return slices.Compact(timed)
}

func TestBenchTimesEachContenderAndWritesItsFiles(t *testing.T) {
	dir := t.TempDir()
	timed := benchTimed(t, "-w", "stream, Put", "-s", "1k", "--verify", "--plot", filepath.Join(dir, "plot.svg"), "--cpuprofile", dir)
	if want := []string{"stream vader", "stream unix", "put vader"}; !slices.Equal(timed, want) {
		t.Errorf("timed %q, want %q", timed, want)
	}
	for _, name := range []string{"plot.svg", "vader.0of2.pprof", "vader.1of2.pprof"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); len(data) == 0 {
			t.Errorf("%s is empty: %v", name, err)
		}
	}
}

func TestBenchRefusesBadFlagsWithTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"-w pongping":           "choose from pingpong",
		"-c pigeon":             "choose from vader",
		"-c unix,UNIX":          "twice",
		"-w put -c unix":        "can run put",
		"-s 8:big":              `--sizes "8:big"`,
		"-f xml":                "choose from benchstat",
		"--cpus 0,100000":       "cannot bind",
		"--cpus first":          "such as 0,1",
		"--offset -1":           "from 0 to",
		"--plot plot.png":       ".svg",
		"--plot absent/x.svg":   "absent",
		"--mechanism telepathy": "telepathy",
	} {
		if _, err := runBench(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", args, err, want)
		}
	}
}
