package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/vaderipc/vader/internal/affinity"
)

type supervisor struct {
	Job
	name     string
	cpus     []int
	ranks    map[int]int // of the running ranks, by pid
	output   prefixer
	failure  error
	deadline <-chan time.Time // at which the ranks are killed; nil until they are asked to stop
}

// Supervise runs the job and returns when none of its processes is left. If a
// rank failed, the error is a [*Failure].
func Supervise(job Job) error {
	fromGuard, err := guardSignals()
	if err != nil {
		return err
	}
	if err := adoptOrphans(); err != nil {
		return err
	}
	// The ranks inherit this thread's CPUs, and are killed when it ends.
	runtime.LockOSThread()
	s := &supervisor{Job: job, name: rand.Text(), ranks: map[int]int{}}
	if job.Bind {
		if s.cpus, err = affinity.Get(); err != nil {
			return err
		}
	}
	changes := make(chan os.Signal, 1)
	// With SIGPIPE caught, a closed output is a write error and not this process's death.
	signal.Notify(changes, syscall.SIGCHLD, syscall.SIGPIPE)
	defer signal.Stop(changes)
	defer s.output.wait()
	defer killDescendants()

	for rank := range job.Size {
		if err := s.start(rank); err != nil {
			return fmt.Errorf("starting rank %d: %w", rank, err)
		}
	}
	if job.Bind {
		_ = affinity.Set(s.cpus) // staying on the last rank's CPUs would do no harm
	}
	for len(s.ranks) > 0 {
		select {
		case <-changes:
			s.reap()
		case sig := <-fromGuard:
			s.pass(sig)
		case <-s.deadline:
			s.signal(syscall.SIGKILL)
		}
	}
	return s.failure
}

func (s *supervisor) start(rank int) (err error) {
	cmd := exec.Command(s.Command[0], s.Command[1:]...)
	cmd.Env = append(os.Environ(),
		"VADER_RANK="+strconv.Itoa(rank), "VADER_SIZE="+strconv.Itoa(s.Size), "VADER_JOB="+s.name, "VADER_ROOT=")
	// A process group for each, so that a signal reaches what a wrapper script started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if rank == 0 {
		cmd.Stdin = os.Stdin
	}
	stdout, stderr := os.Stdout, os.Stderr
	if s.Prefix {
		prefix := fmt.Sprintf("[%*d] ", len(strconv.Itoa(s.Size-1)), rank)
		if stdout, err = s.output.pipe(prefix, os.Stdout); err != nil {
			return err
		}
		defer stdout.Close()
		if stderr, err = s.output.pipe(prefix, os.Stderr); err != nil {
			return err
		}
		defer stderr.Close()
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if s.Bind {
		if err := affinity.Set(share(s.cpus, rank, s.Size)); err != nil {
			return err
		}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.ranks[cmd.Process.Pid] = rank
	return cmd.Process.Release() // reap waits for it, among the adopted
}

// reap collects the children that have ended. The first rank to fail stops the rest.
func (s *supervisor) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 && !errors.Is(err, syscall.EINTR) {
			return
		}
		rank, ok := s.ranks[pid]
		delete(s.ranks, pid)
		if ok && ExitStatus(status) != 0 && s.failure == nil {
			s.failure = &Failure{rank, status}
			if s.deadline == nil {
				s.pass(syscall.SIGTERM)
			}
		}
	}
}

// pass hands the ranks a signal. The first that asks them to stop starts the grace.
func (s *supervisor) pass(sig syscall.Signal) {
	if s.deadline == nil && (sig == syscall.SIGINT || sig == syscall.SIGTERM) {
		s.deadline = time.After(s.Grace)
	}
	s.signal(sig)
}

func (s *supervisor) signal(sig syscall.Signal) {
	for pid := range s.ranks {
		if syscall.Kill(-pid, sig) != nil {
			_ = syscall.Kill(pid, sig) // it has left its process group
		}
	}
}
