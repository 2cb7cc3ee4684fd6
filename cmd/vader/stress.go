package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/stress"
	"github.com/vaderipc/vader/internal/usage"
)

const (
	maxStressProcesses = 256
	maxStressSize      = 64 << 20
)

func newStressCommand() *cobra.Command {
	var (
		o        stress.Options
		maxSize  string
		isWorker bool
	)
	cmd := &cobra.Command{
		Use:   "stress",
		Short: "Check every operation under kills, stops and cancellations",
		Long: `Stress starts processes that send to, receive from and operate on each other and
check every byte, while they are killed, stopped and cancelled at random. It
fails at the first message that is lost, doubled, torn or out of order, and at
any hang or leak. VADER_* variables apply to every process.

The last five columns describe the one process that is never killed. At the end
every process must hold no more than before its first connection, as the last two
rows show. Ctrl-C ends the run early, with its final checks.`,
		Example: "  vader stress --duration 30m\n  VADER_FBOX_MAX=0 vader stress --processes 16",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if isWorker {
				return stress.Work(cmd.InOrStdin(), cmd.OutOrStdout())
			}
			if o.MaxSize, err = param.ParseSize(maxSize); err != nil {
				return fmt.Errorf("--max-size: %w", err)
			}
			if err := checkStressOptions(o); err != nil {
				return err
			}
			return runStress(cmd, o)
		},
	}
	flags := cmd.Flags()
	flags.DurationVarP(&o.Duration, "duration", "d", time.Minute, "how long to run")
	flags.IntVarP(&o.Processes, "processes", "n", min(max(4, runtime.NumCPU()), 32), "how many processes to run")
	flags.DurationVar(&o.KillEvery, "kill-every", time.Second, "mean time between SIGKILLs, or 0 for none")
	flags.DurationVar(&o.StopEvery, "stop-every", time.Second, "mean time between SIGSTOPs, or 0 for none")
	flags.StringVar(&maxSize, "max-size", "2MiB", "largest message, put or get")
	flags.BoolVar(&o.TCP, "tcp", false, "connect over loopback TCP")
	flags.DurationVar(&o.Interval, "interval", 0, "time between rows (default a twentieth of the duration)")
	flags.BoolVar(&isWorker, "worker", false, "be one of the processes")
	flags.Lookup("worker").Hidden = true
	return cmd
}

func checkStressOptions(o stress.Options) error {
	switch {
	case o.Duration <= 0:
		return errors.New("--duration must be positive")
	case o.Processes < 2 || o.Processes > maxStressProcesses:
		return fmt.Errorf("--processes must be from 2 to %d", maxStressProcesses)
	case o.KillEvery < 0 || o.StopEvery < 0 || o.Interval < 0:
		return errors.New("--kill-every, --stop-every and --interval cannot be negative")
	case o.MaxSize < 1 || o.MaxSize > maxStressSize:
		return fmt.Errorf("--max-size must be from 1 to %s", param.FormatSize(maxStressSize))
	}
	return nil
}

const (
	stressWork = "%8v %11v %11v %8v %10v %9v %5v %5v"
	stressHeld = " %11v %8v %10v %8v %8v\n"
)

func runStress(cmd *cobra.Command, o stress.Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	o.Worker = func() *exec.Cmd { return exec.Command(self, "stress", "--worker") }
	o.Progress = func(p stress.Progress) { printStressRow(out, p) }
	if o.Interval == 0 {
		o.Interval = max(o.Duration/20, time.Second)
	}
	fmt.Fprintf(out, stressWork+stressHeld, "time", "connections", "messages", "bytes", "one-sided", "cancelled",
		"kills", "stops", "descriptors", "mappings", "goroutines", "heap", "resident")
	final, err := stress.Run(cmd.Context(), o)
	if err != nil {
		return fmt.Errorf("stress failed after %v: %w", final.Elapsed.Round(time.Millisecond), err)
	}
	printStressRow(out, final)
	width := len(fmt.Sprintf(stressWork, 0, 0, 0, 0, 0, 0, 0, 0))
	printHeld(out, fmt.Sprintf("%*s", width, "at rest, before"), final.Survivor.Before)
	printHeld(out, fmt.Sprintf("%*s", width, "at rest, after"), final.Survivor.After)
	if final.Conversations == 0 {
		return errors.New("no connection ran to its end, so nothing is shown: run longer, or kill less often")
	}
	_, err = fmt.Fprintln(out, "ok: nothing lost, doubled, torn, hung or leaked")
	return err
}

func printStressRow(out io.Writer, p stress.Progress) {
	printHeld(out, fmt.Sprintf(stressWork, p.Elapsed.Round(time.Second), p.Conversations, p.Messages,
		humanize.IBytes(p.Bytes), p.OneSided, p.Cancelled, p.Kills, p.Stops), p.Survivor.Usage)
}

func printHeld(out io.Writer, start string, s usage.Sample) {
	fmt.Fprintf(out, "%s"+stressHeld, start, s.Descriptors, s.Mappings, s.Goroutines,
		humanize.IBytes(uint64(s.Heap)), humanize.IBytes(uint64(s.Resident)))
}
