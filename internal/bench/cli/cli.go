// Package cli holds the flags and the course of a run that "vader bench" and
// the comparison with MPI share.
package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/report"
)

const (
	budgetPerMatch = 300 * time.Millisecond
	leastBudget    = 2 * time.Second
	maxOffset      = 4095
	maxProcs       = 1024
)

// Flags holds the shared flags of a command.
type Flags struct {
	Workloads, Sizes []string
	Budget, Trial    time.Duration
	CPUs             string
	Format, Plot     string
	Options          bench.Options

	worker *cobra.Command
}

// Register gives cmd the shared flags, and the hidden command that its worker
// processes run.
func Register(cmd *cobra.Command, workloads ...string) *Flags {
	f := &Flags{worker: &cobra.Command{
		Use:    "worker",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return bench.Work(cmd.Context()) },
	}}
	cmd.AddCommand(f.worker)
	set := cmd.Flags()
	set.SortFlags = false
	set.StringSliceVarP(&f.Workloads, "workloads", "w", workloads, "`names` of the workloads, or all")
	set.StringSliceVarP(&f.Sizes, "sizes", "s", nil, "`sizes` such as 8,4k,1MiB; 8:1MiB for each doubling; headline; odd (default: each workload's own)")
	set.DurationVarP(&f.Budget, "time", "t", 0, "length of the run (default: 300ms for each contender in each cell)")
	set.DurationVar(&f.Trial, "trial", bench.DefaultTrial, "length of one trial")
	set.StringVar(&f.CPUs, "cpus", "", "`CPUs` to bind the processes to: 0,1 for one each; 0 for one core; any (default: the first cores)")
	set.IntVar(&f.Options.Procs, "gomaxprocs", 0, "GOMAXPROCS of the processes (default: as if unbound, or 1 on one core)")
	set.IntVar(&f.Options.Offset, "offset", 0, "start buffers this many `bytes` into a page")
	set.StringVarP(&f.Format, "format", "f", "table", "`format` of the output: "+formatNames())
	set.StringVar(&f.Plot, "plot", "", "draw the results in `FILE.svg`")
	set.StringVar(&f.Options.Profiles, "cpuprofile", "", "write a CPU profile of each Go process into this `directory`")
	return f
}

func formatNames() string { return strings.Join(slices.Sorted(maps.Keys(report.Formats)), ", ") }

// Open checks the flags and completes f.Options. The caller closes its Machine.
func (f *Flags) Open() error {
	f.Format = strings.ToLower(f.Format)
	if err := f.check(); err != nil {
		return err
	}
	cpus, err := parseCPUs(f.CPUs)
	if err != nil {
		return err
	}
	if f.Options.Profiles != "" {
		if err := os.MkdirAll(f.Options.Profiles, 0o777); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := strings.Fields(f.worker.CommandPath())[1:]
	f.Options.Command = func() *exec.Cmd { return Command(self, args...) }
	f.Options.Machine, err = bench.NewMachine(cpus)
	return err
}

// Command makes the command that runs this program again. A test binary replaces it.
var Command = exec.Command

func (f *Flags) check() error {
	switch {
	case report.Formats[f.Format] == nil:
		return fmt.Errorf("unknown format %q: choose from %s", f.Format, formatNames())
	case f.Budget < 0 || f.Trial <= 0:
		return errors.New("--time and --trial must be positive")
	case f.Options.Procs < 0 || f.Options.Procs > maxProcs:
		return fmt.Errorf("--gomaxprocs must be from 1 to %d", maxProcs)
	case f.Options.Offset < 0 || f.Options.Offset > maxOffset:
		return fmt.Errorf("--offset must be from 0 to %d", maxOffset)
	case f.Plot == "":
		return nil
	case !strings.EqualFold(filepath.Ext(f.Plot), ".svg"):
		return fmt.Errorf("--plot %s: the name must end in .svg", f.Plot)
	}
	if _, err := os.Stat(filepath.Dir(f.Plot)); err != nil {
		return fmt.Errorf("--plot: %w", err)
	}
	return nil
}

// Run times the matches, showing its progress if standard error is a terminal.
func (f *Flags) Run(ctx context.Context, matches []bench.Match) (report.Report, error) {
	plan := bench.Plan{Matches: matches, Budget: f.Budget, Trial: f.Trial}
	if plan.Budget == 0 {
		plan.Budget = max(time.Duration(len(matches))*budgetPerMatch, leastBudget)
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		plan.Progress = progress(os.Stderr, plan.Budget)
		defer fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	rows, err := plan.Run(ctx)
	r := report.Report{Processor: bench.Processor(), Go: runtime.Version(), Notes: f.notes(), Rows: rows}
	for _, match := range matches {
		if name := match.Contender.Name(); !slices.Contains(r.Contenders, name) {
			r.Contenders = append(r.Contenders, name)
		}
	}
	return r, err
}

// progress writes seldom, because a terminal takes CPU from the next trial.
func progress(w io.Writer, budget time.Duration) func(done float64) {
	const steps = 20
	shown := -1
	return func(done float64) {
		if step := int(done * steps); step != shown {
			shown = step
			fmt.Fprintf(w, "\rmeasuring for %v [%-*s]", budget.Round(100*time.Millisecond), steps, strings.Repeat("=", step))
		}
	}
}

func (f *Flags) notes() []string {
	machine := f.Options.Machine
	place := "Processes are not bound to CPUs"
	switch {
	case f.Options.Remote != nil:
		place = "The other side ran at " + f.Options.Remote.Addr
	case machine.OneCore():
		place = "All processes share one CPU"
	case len(machine.CPUs) > 0:
		place = fmt.Sprintf("Processes are bound to CPUs %d and %d", machine.CPU(0), machine.CPU(1))
	}
	if f.Options.Procs > 0 {
		place += fmt.Sprintf(", with GOMAXPROCS %d", f.Options.Procs)
	}
	if f.Options.Offset > 0 {
		place += fmt.Sprintf("; buffers start %d bytes into a page", f.Options.Offset)
	}
	if f.Options.Verify {
		place += "; every byte was verified, within the times"
	}
	return []string{place + "."}
}

// Write writes the report in the chosen format, and then its plot.
func (f *Flags) Write(w io.Writer, r report.Report) error {
	if err := report.Formats[f.Format](r, w); err != nil || f.Plot == "" {
		return err
	}
	var picture bytes.Buffer
	if err := r.WritePlot(&picture); err != nil {
		return err
	}
	return os.WriteFile(f.Plot, picture.Bytes(), 0o666)
}
