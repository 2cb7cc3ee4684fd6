package bench

import (
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// exitPatience is how long a dismissed worker has before it is killed.
const exitPatience = 10 * time.Second

// Options says how to run the contenders that are written in Go.
type Options struct {
	Command  func() *exec.Cmd // of a process that calls Work
	Machine  *Machine
	Procs    int     // GOMAXPROCS; zero means what an unbound process has, or 1 on one core
	Offset   int     // of the buffers from a page boundary
	Verify   bool    // write and check every byte
	Profiles string  // a directory for a CPU profile of each process
	Remote   *Remote // runs rank 1, if it is not nil
}

// A Team is a [Contender] made of worker processes, which start on first use.
type Team struct {
	variant Variant
	options Options
	crews   map[int][]*worker // by the number of clients, then by rank
	workers []*worker
	route   string
}

// NewTeam returns the contender that a variant describes.
func NewTeam(variant Variant, options Options) *Team {
	return &Team{variant: variant, options: options, crews: map[int][]*worker{}}
}

// Name returns the variant's name.
func (t *Team) Name() string { return t.variant.Name }

// Supports reports whether the variant can run the cell.
func (t *Team) Supports(cell Cell) bool { return t.variant.Supports(cell) }

// Route names the transport that vader chose, once a trial has run.
func (t *Team) Route() string { return t.route }

// Run runs one trial. After an error the team is fit only to be closed.
func (t *Team) Run(ctx context.Context, trial Trial) (Result, error) {
	workload, err := FindWorkload(trial.Workload)
	if err != nil {
		return Result{}, err
	}
	clients := max(workload.Clients, 1)
	if t.crews[clients] == nil {
		if t.crews[clients], err = t.startCrew(ctx, clients, workload.TwoCPUs); err != nil {
			return Result{}, err
		}
	}
	crew := t.crews[clients]
	replies := make([]reply, len(crew))
	group, ctx := errgroup.WithContext(ctx)
	for rank, w := range crew {
		group.Go(func() (err error) {
			replies[rank], err = call(ctx, w, trial)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	total := replies[timerRank].Result
	for _, other := range replies[timerRank+1:] {
		total.CPU += other.Result.CPU
		total.Allocations += other.Result.Allocations
		total.Resident = max(total.Resident, other.Result.Resident)
	}
	return total, nil
}

func (t *Team) startCrew(ctx context.Context, clients int, twoCPUs bool) ([]*worker, error) {
	crew := make([]*worker, clients+1)
	order := setup{Variant: t.variant, Clients: clients, Secret: rand.Text() + rand.Text(), Offset: t.options.Offset, Verify: t.options.Verify}
	remote := t.options.Remote
	order.Remote = remote != nil
	for i := range crew {
		order.Rank = i
		if i <= listenerRank {
			order.Rank = listenerRank - i // the listener starts first
		}
		order.Process = t.processSetup(order.Rank, clients)
		if twoCPUs {
			order.Process.CPU = t.options.Machine.CPU(order.Rank % 2)
		}
		w, err := t.startWorker(ctx, order.Rank)
		if err != nil {
			return nil, err
		}
		crew[order.Rank] = w
		ready, err := call(ctx, w, order)
		if err != nil {
			return nil, err
		}
		switch {
		case order.Rank != listenerRank:
			t.route = ready.Route
		case remote == nil:
			order.Addr = ready.Addr
		default:
			if order.Addr, err = remote.reach(ready.Addr); err != nil {
				return nil, err
			}
		}
	}
	return crew, nil
}

func (t *Team) processSetup(rank, clients int) processSetup {
	machine := t.options.Machine
	process := processSetup{CPU: machine.CPU(rank), Procs: t.options.Procs, Floor: machine.Floor != nil}
	if t.options.Profiles != "" {
		process.Profile = filepath.Join(t.options.Profiles, fmt.Sprintf("%s.%dof%d.pprof", t.Name(), rank, clients+1))
	}
	return process
}

func (t *Team) startWorker(ctx context.Context, rank int) (w *worker, err error) {
	if rank == listenerRank && t.options.Remote != nil {
		w, err = t.options.Remote.startWorker(ctx)
	} else {
		w, err = t.startProcess(rank)
	}
	if err == nil {
		t.workers = append(t.workers, w)
	}
	return w, err
}

func (t *Team) startProcess(rank int) (*worker, error) {
	cmd := t.options.Command()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, nil, os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := t.options.Machine.start(cmd, rank); err != nil {
		return nil, err
	}
	return newWorker(rank, in, out, func() error { return reap(cmd) }), nil
}

// reap waits for a process that was told to leave, and kills it if it does not.
func reap(cmd *exec.Cmd) error {
	defer time.AfterFunc(exitPatience, func() { _ = cmd.Process.Kill() }).Stop()
	return cmd.Wait()
}

// Close dismisses the workers and waits for them.
func (t *Team) Close() error {
	for _, w := range t.workers {
		w.dismiss()
	}
	var errs []error
	for _, w := range t.workers {
		if err := w.wait(); err != nil {
			errs = append(errs, fmt.Errorf("%s, rank %d: %w", t.Name(), w.rank, err))
		}
	}
	t.workers = nil
	return errors.Join(errs...)
}

// A worker is the coordinator's end of one rank.
type worker struct {
	rank    int
	in, out io.Closer
	orders  *gob.Encoder
	replies *gob.Decoder
	wait    func() error
}

func newWorker(rank int, in io.WriteCloser, out io.ReadCloser, wait func() error) *worker {
	return &worker{rank, in, out, gob.NewEncoder(in), gob.NewDecoder(out), wait}
}

func (w *worker) dismiss() { _ = w.in.Close() }

// call gives a worker an order and waits for its reply, or for the context.
func call[Order setup | Trial](ctx context.Context, w *worker, order Order) (answer reply, err error) {
	defer context.AfterFunc(ctx, func() { w.dismiss(); _ = w.out.Close() })()
	// A worker that failed between orders has left its reason to be read.
	sendErr := w.orders.Encode(order)
	err = w.replies.Decode(&answer)
	switch {
	case ctx.Err() != nil:
		return answer, ctx.Err()
	case err != nil:
		return answer, fmt.Errorf("rank %d is gone: %w", w.rank, err)
	case answer.Err != "":
		return answer, fmt.Errorf("rank %d: %s", w.rank, answer.Err)
	}
	return answer, sendErr
}
