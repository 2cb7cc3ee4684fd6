package stress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/usage"
)

// dialers is how many conversations a worker starts at a time.
const dialers = 2

// heapSlack is for what is made once and kept: JSON's and TLS's tables, and the
// runtime's records of the most goroutines and threads that there ever were.
func heapSlack(workers int) int64 { return int64(512+16*(workers+runtime.NumCPU())) << 10 }

type worker struct {
	brief
	endpoint *vader.Endpoint
	fail     context.CancelCauseFunc // ends the worker, with its fault or with errDone
	order    atomic.Pointer[order]

	mu      sync.Mutex
	next    report
	writing sync.Mutex
	reports *json.Encoder
}

var errDone = errors.New("done")

// Work is a worker's whole life. It talks with [Run] on in and out, and
// returns the first fault that it finds.
func Work(in io.Reader, out io.Writer) (err error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	w, orders := &worker{fail: fail, reports: json.NewEncoder(out)}, json.NewDecoder(in)
	if err := orders.Decode(&w.brief); err != nil {
		return fmt.Errorf("reading the supervisor's brief: %w", err)
	}
	var cfg vader.Config
	if w.Secret != "" { // left to itself, a connection within one host moves to shared memory
		cfg.Transports, cfg.Secret = "tcp", w.Secret
	}
	if w.endpoint, err = vader.Open(cfg); err != nil {
		return err
	}
	listener, err := w.endpoint.Listen(w.Address)
	if err != nil {
		return err
	}
	w.next.Address = listener.Addr()
	w.order.Store(new(order))
	go func() { fail(w.live(ctx, listener, orders)) }()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, errDone) {
		return err // with the endpoint open, so that no peer reports an orderly close first
	}
	return w.endpoint.Close()
}

// live obeys orders until they end, and then checks that nothing has leaked.
func (w *worker) live(ctx context.Context, listener *vader.Listener, orders *json.Decoder) error {
	before := usage.AtRest()
	before.Goroutines += 3 // those below that never end
	allowed := before
	allowed.Descriptors++ // a driver, once opened, stays open
	go w.reportRegularly(ctx)
	go w.accept(ctx, listener)
	go w.answer(ctx)
	go w.dialUntilFinished(ctx)
	for {
		o := new(order)
		if orders.Decode(o) != nil {
			break
		}
		w.order.Store(o)
	}
	if !w.order.Load().Finish {
		return errors.New("the supervisor has gone")
	}
	after, err := allowed.Level(patience, heapSlack(len(w.order.Load().Contacts)))
	if err != nil {
		return withStacks(err)
	}
	w.note(func(r *report) { r.Before, r.After = before, after })
	w.report()
	return errDone
}

func withStacks(err error) error {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return fmt.Errorf("%w\n%s", err, &stacks)
}

func (w *worker) note(change func(*report)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.next)
}

func (w *worker) count(c Counts) { w.note(func(r *report) { r.Counts.add(c) }) }

func (w *worker) lose(id identity, err error) {
	w.note(func(r *report) { r.Losses = append(r.Losses, loss{id, err.Error()}) })
}

func (w *worker) reportRegularly(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		w.report()
	}
}

func (w *worker) report() {
	w.writing.Lock()
	defer w.writing.Unlock()
	var r report
	w.note(func(next *report) { r, next.Counts, next.Losses = *next, Counts{}, nil })
	r.Usage = usage.Now()
	if err := w.reports.Encode(r); err != nil {
		w.fail(err)
	}
}

func (w *worker) accept(ctx context.Context, listener *vader.Listener) {
	for {
		if _, err := listener.Accept(ctx); err != nil {
			w.fail(fmt.Errorf("accept: %w", err))
			return
		}
	}
}

// answer hears openings from any peer, and with them every peer's ending.
func (w *worker) answer(ctx context.Context) {
	for ctx.Err() == nil {
		b, status, err := w.endpoint.RecvBuffer(ctx, openingTag)
		var o opening
		if err == nil {
			err = json.Unmarshal(b.Bytes(), &o)
			b.Release()
		}
		switch {
		case err == nil:
			go w.converse(ctx, &conversation{worker: w, peer: status.Peer, seed: o.Seed, other: o.From})
		case !errors.Is(err, io.EOF) && !errors.Is(err, vader.ErrPeerLost) && !errors.Is(err, net.ErrClosed):
			w.fail(fmt.Errorf("receive from any peer: %w", err))
		}
	}
}

func (w *worker) dialUntilFinished(ctx context.Context) {
	var group sync.WaitGroup
	for range dialers {
		group.Go(func() {
			for ctx.Err() == nil && !w.order.Load().Finish {
				if !w.dial(ctx) {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	group.Wait()
	w.note(func(r *report) { r.Finished = true })
}

// dial holds one conversation, and reports whether it found anyone.
func (w *worker) dial(ctx context.Context) bool {
	others := slices.DeleteFunc(slices.Clone(w.order.Load().Contacts), func(c contact) bool { return c.ID == w.ID })
	if len(others) == 0 {
		return false
	}
	other := others[rand.IntN(len(others))]
	peer, err := w.endpoint.Dial(ctx, other.Address)
	if err != nil {
		w.lose(other.ID, err)
		return false
	}
	w.converse(ctx, &conversation{worker: w, peer: peer, seed: rand.Uint64(), other: other.ID, dialer: true})
	return true
}

func (w *worker) converse(ctx context.Context, c *conversation) {
	hang := time.AfterFunc(patience, func() {
		w.fail(withStacks(fmt.Errorf("conversation %x hangs", c.seed)))
	})
	defer hang.Stop()
	switch err := c.run(ctx); {
	case err == nil:
		w.count(Counts{Conversations: 1})
	case errors.Is(err, vader.ErrPeerLost):
		w.lose(c.other, err)
	default:
		w.fail(fmt.Errorf("conversation %x with worker %d over %+v: %w", c.seed, c.other, c.peer.Info(), err))
	}
}
