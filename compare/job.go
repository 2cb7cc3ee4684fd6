package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/vaderipc/vader/internal/bench"
)

const exitPatience = 5 * time.Second

// A job is a peer's ranks under mpirun, as a contender. mpi/main.c
// describes what passes between them and this process.
type job struct {
	peer
	dir       string
	version   string
	workloads []string
	conns     []net.Conn
	replies   []*bufio.Reader
	options   bench.Options
	crowd     *job // for the workloads of more than two ranks; started on first use

	stop   context.CancelFunc
	exited context.Context // its cause says how mpirun ended
}

var errFinished = errors.New("mpirun finished")

func startJob(ctx context.Context, p peer, ranks int, options bench.Options) (_ *job, err error) {
	if options.Machine.Floor == nil {
		return nil, fmt.Errorf("%s needs two CPUs and Linux", p.name)
	}
	j := &job{peer: p, options: options, conns: make([]net.Conn, ranks), replies: make([]*bufio.Reader, ranks)}
	if j.dir, err = os.MkdirTemp("", "compare"); err != nil {
		return nil, err
	}
	if err := j.start(ctx, options); err != nil {
		_ = j.Close() // err says more
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	return j, nil
}

func (j *job) start(ctx context.Context, options bench.Options) error {
	program, err := j.compile(ctx, j.dir)
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", filepath.Join(j.dir, "control"))
	if err != nil {
		return err
	}
	defer listener.Close()
	machine := options.Machine
	floor := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), machine.Floor.Fd())
	placing := []string{"--bind-to", "core"}
	switch {
	case len(j.conns) > 2: // yielding is what Open MPI chooses when it knows that ranks share CPUs
		placing = append(mca("mpi_yield_when_idle", "1"), "--oversubscribe", "--bind-to", "none")
	case len(machine.CPUs) == 0:
		placing = []string{"--bind-to", "none"}
	}
	err = j.launch(slices.Concat([]string{"-np", strconv.Itoa(len(j.conns))}, placing, j.args, []string{
		program, listener.Addr().String(), floor, strconv.Itoa(machine.CPU(0)), strconv.Itoa(machine.CPU(1)), strconv.Itoa(options.Offset),
	}))
	if err != nil {
		return err
	}
	defer context.AfterFunc(j.exited, func() { _ = listener.Close() })()
	defer context.AfterFunc(ctx, j.stop)()
	for range j.conns {
		if err := j.accept(listener); err != nil {
			return errors.Join(ctx.Err(), context.Cause(j.exited), err)
		}
	}
	if !strings.HasPrefix(j.version, j.major+".") {
		return j.missing("found " + j.version)
	}
	return nil
}

func (j *job) launch(args []string) error {
	mpirun, err := j.program("mpirun")
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(running, mpirun, args...)
	cmd.Env = slices.Concat(os.Environ(), j.env, []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"})
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its ranks
	cmd.WaitDelay = exitPatience
	if err := cmd.Start(); err != nil {
		stop()
		return err
	}
	exited, report := context.WithCancelCause(context.Background())
	j.stop, j.exited = stop, exited
	go func() {
		if err := cmd.Wait(); err != nil {
			report(fmt.Errorf("mpirun: %w", err))
		}
		report(errFinished)
	}()
	return nil
}

func (j *job) accept(listener net.Listener) error {
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	var rank uint
	var workloads string
	replies := bufio.NewReader(conn)
	if _, err := fmt.Fscanln(replies, &rank, &j.version, &workloads); err != nil || rank >= uint(len(j.conns)) {
		return errors.Join(errors.New("a rank's greeting is malformed"), err, conn.Close())
	}
	j.conns[rank], j.replies[rank], j.workloads = conn, replies, strings.Split(workloads, ",")
	return nil
}

func (j *job) Name() string { return j.name }

func (j *job) Supports(cell bench.Cell) bool { return slices.Contains(j.workloads, cell.Workload) }

func (j *job) Run(ctx context.Context, trial bench.Trial) (bench.Result, error) {
	workload, err := bench.FindWorkload(trial.Workload)
	if ranks := workload.Clients + 1; err == nil && ranks > len(j.conns) {
		if j.crowd == nil {
			j.crowd, err = startJob(ctx, j.peer, ranks, j.options)
		}
		j = j.crowd
	}
	if err != nil {
		return bench.Result{}, err
	}
	defer context.AfterFunc(ctx, j.stop)()
	order := fmt.Appendln(nil, trial.Workload, trial.Size, trial.WarmUp, trial.Iterations)
	for _, conn := range j.conns {
		if _, err := conn.Write(order); err != nil {
			return bench.Result{}, err
		}
	}
	results := make([]bench.Result, len(j.conns))
	for rank, replies := range j.replies {
		r := &results[rank]
		if _, err := fmt.Fscanln(replies, &r.Elapsed, &r.CPU, &r.Floors[0], &r.Floors[1]); err != nil {
			return bench.Result{}, errors.Join(ctx.Err(), fmt.Errorf("rank %d is gone: %w", rank, err))
		}
	}
	for _, other := range results[1:] {
		results[0].CPU += other.CPU
	}
	return results[0], nil
}

func (j *job) Close() (err error) {
	if j.crowd != nil {
		defer func() { err = errors.Join(err, j.crowd.Close()) }()
	}
	defer os.RemoveAll(j.dir)
	if j.exited == nil {
		return nil
	}
	for _, conn := range j.conns {
		if conn != nil {
			_ = conn.Close()
		}
	}
	defer time.AfterFunc(exitPatience, j.stop).Stop()
	<-j.exited.Done()
	j.stop()
	if err := context.Cause(j.exited); !errors.Is(err, errFinished) {
		return fmt.Errorf("%s: %w", j.name, err)
	}
	return nil
}
