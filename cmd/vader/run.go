package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/internal/launch"
)

func newRunCommand() *cobra.Command {
	var job launch.Job
	cmd := &cobra.Command{
		Use:   "run -n N [flags] PROGRAM [ARGUMENT...]",
		Short: "Start the ranks of a job on this host",
		Long: `Run starts N copies of a program, which find each other with group.Join.

Rank 0 reads standard input. Signals are passed on to every rank. The first rank
to fail stops the rest and gives the exit status. No process of the job outlives
this command, even if it is killed.`,
		Example: "  vader run -n 4 --prefix ./jacobi -size 512",
		RunE: func(_ *cobra.Command, args []string) error {
			job.Command = args
			return runJob(job)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the program is the program's
	flags.IntVarP(&job.Size, "ranks", "n", 0, "number of processes")
	flags.BoolVar(&job.Prefix, "prefix", false, "start each line of output with its rank")
	flags.BoolVar(&job.Bind, "bind", false, "give each rank its own share of the CPUs")
	flags.DurationVar(&job.Grace, "grace", 5*time.Second, "time from asking the ranks to stop to killing them")
	return cmd
}

func runJob(job launch.Job) error {
	switch {
	case job.Size < 1:
		return errors.New("run needs -n with the number of ranks, 1 or more")
	case len(job.Command) == 0:
		return errors.New("run needs a program to start")
	case job.Grace < 0:
		return fmt.Errorf("--grace is %v: want 0s or more", job.Grace)
	}
	// The statuses are a shell's.
	if _, err := exec.LookPath(job.Command[0]); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{err, 127}
	} else if err != nil {
		return exitError{err, 126}
	}
	if launch.IsSupervisor() {
		err := launch.Supervise(job)
		if failure, ok := errors.AsType[*launch.Failure](err); ok {
			return exitError{err, launch.ExitStatus(failure.Status)}
		}
		return err
	}
	status, err := launch.Guard()
	if err != nil {
		return exitError{err, max(status, 1)}
	}
	if status != 0 {
		os.Exit(status) // the supervisor has said why
	}
	return nil
}
