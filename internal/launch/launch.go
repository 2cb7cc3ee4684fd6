// Package launch starts the ranks of a job on this host and leaves none behind.
//
// It uses two processes, so that either can be killed outright: [Guard] runs in
// the one that the user started, and [Supervise] in its child. Each cleans up
// after the other's death.
package launch

import (
	"fmt"
	"syscall"
	"time"
)

// A Job is what to run.
type Job struct {
	Command []string
	Size    int
	Prefix  bool          // start each line of output with its rank
	Bind    bool          // give each rank its own share of the CPUs
	Grace   time.Duration // from asking the ranks to stop to killing them
}

// A Failure is the first rank that failed.
type Failure struct {
	Rank   int
	Status syscall.WaitStatus
}

// Error says how the rank ended.
func (f *Failure) Error() string {
	if f.Status.Signaled() {
		return fmt.Sprintf("rank %d was ended by signal %d (%v)", f.Rank, int(f.Status.Signal()), f.Status.Signal())
	}
	return fmt.Sprintf("rank %d exited with status %d", f.Rank, f.Status.ExitStatus())
}

// ExitStatus returns the status that a shell would report.
func ExitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// share returns a rank's part of the CPUs: at least one, and next to its neighbours'.
func share(cpus []int, rank, size int) []int {
	first := rank * len(cpus) / size
	return cpus[first:max(first+1, (rank+1)*len(cpus)/size)]
}
