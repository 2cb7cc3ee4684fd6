package conformance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vaderipc/vader"
)

// patience is how long an end may take before it counts as hung.
const patience = time.Minute

// An End is one side of a running case. Its checks end the calling goroutine
// when they fail, and fail the case.
type End struct {
	Side     Side
	Ctx      context.Context // ends when the case fails or hangs
	Endpoint *vader.Endpoint
	Peer     *vader.Peer // the other end

	setup    Setup
	listener *vader.Listener // A's
	address  string
	otherPID int
	in       *bufio.Reader
	out      io.Writer
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	cleanups []func()
	kill     func() // stands in for SIGKILL when both ends share a process
	opened   func() // a setup's last step, once the endpoint is open

	mu      sync.Mutex
	failure error
	dead    bool
}

func newEnd(setup Setup, side Side, in io.Reader, out io.Writer) *End {
	e := &End{Side: side, setup: setup, in: bufio.NewReader(in), out: out}
	e.Ctx, e.cancel = context.WithTimeout(context.Background(), patience)
	return e
}

// run runs body, waits for the other end to finish too, and cleans up.
func (e *End) run(body func()) error {
	defer e.cancel()
	watchdog := time.AfterFunc(patience+10*time.Second, func() {
		debug.SetTraceback("all")
		panic("conformance: end " + e.Side + " ignores its context")
	})
	defer watchdog.Stop()

	done := make(chan struct{})
	go func() {
		defer close(done)
		body()
	}()
	<-done
	e.workers.Wait()
	if e.failure == nil && !e.dead {
		_, _ = fmt.Fprintln(e.out, "finished") // the other end may have died on purpose
		_, _ = e.in.ReadString('\n')
	}
	for _, cleanup := range slices.Backward(e.cleanups) {
		e.Go(cleanup)
		e.workers.Wait()
	}
	return e.failure
}

func (e *End) open(c Case) {
	var cfg vader.Config
	if e.setup.Configure != nil {
		e.setup.Configure(e, &cfg)
	}
	if c.Tune != nil {
		c.Tune(&cfg)
	}
	var err error
	e.Endpoint, err = vader.Open(cfg)
	e.Check(err)
	e.Cleanup(func() { _ = e.Endpoint.Close() }) // may report what a dead peer never read

	if e.opened != nil {
		e.opened()
	}
	e.tellNumber(os.Getpid())
	e.otherPID = e.hearNumber()
	if e.Side == A {
		e.listener, err = e.Endpoint.Listen(e.setup.Address)
		e.Check(err)
		e.Tell(e.listener.Addr())
	} else {
		e.address = e.Hear()
	}
	if !c.Unconnected {
		e.Peer = e.Connect()
	}
}

// Connect makes one more connection to the other end, which calls it too.
func (e *End) Connect() *vader.Peer {
	peer := e.dialOrAccept()
	e.Sync() // or the next connection could be accepted first
	return peer
}

func (e *End) dialOrAccept() *vader.Peer {
	var peer *vader.Peer
	var err error
	if e.Side == A {
		peer, err = e.listener.Accept(e.Ctx)
	} else {
		peer, err = e.Endpoint.Dial(e.Ctx, e.address)
	}
	e.Check(err)
	if info := peer.Info(); info.Transport != e.setup.Transport {
		e.Fatalf("want transport %s, got %+v", e.setup.Transport, info)
	}
	return peer
}

// Cleanup has f run, last first, once both ends have finished.
func (e *End) Cleanup(f func()) { e.cleanups = append(e.cleanups, f) }

// Go runs f in a goroutine that may use the End's checks. The returned
// function waits for it, as does the end of the case.
func (e *End) Go(f func()) (wait func()) {
	done := make(chan struct{})
	e.workers.Go(func() {
		defer close(done)
		f()
	})
	return func() { <-done }
}

// Parallel runs f(0) to f(n-1) at once, and waits for them.
func (e *End) Parallel(n int, f func(i int)) {
	waits := make([]func(), n)
	for i := range n {
		waits[i] = e.Go(func() { f(i) })
	}
	for _, wait := range waits {
		wait()
	}
}

// Tell gives the other end one line of text, without using vader.
func (e *End) Tell(text string) {
	_, err := fmt.Fprintln(e.out, text)
	e.Check(err)
}

// Hear waits for the other end's next Tell.
func (e *End) Hear() string {
	text, err := e.in.ReadString('\n')
	if err != nil {
		e.Fatalf("the other end has gone: %v", err)
	}
	return strings.TrimSuffix(text, "\n")
}

// Sync waits until the other end has called Sync too. It makes no vader call.
func (e *End) Sync() {
	e.Tell("sync")
	if text := e.Hear(); text != "sync" {
		e.Fatalf("out of step: the other end says %q", text)
	}
}

// Die ends this end as SIGKILL does. The case needs [Death].
func (e *End) Die() {
	e.mu.Lock()
	e.dead = e.failure == nil
	dead := e.dead
	e.mu.Unlock()
	if !dead { // a kill would hide the failure
		runtime.Goexit()
	}
	if e.kill != nil {
		e.kill()
		e.cancel()
		runtime.Goexit()
	}
	self, _ := os.FindProcess(os.Getpid()) // cannot fail for a running process
	_ = self.Kill()
	select {}
}

// AwaitDeath waits until the other end has died. It makes no vader call.
func (e *End) AwaitDeath() {
	_, err := io.Copy(io.Discard, e.in)
	e.Check(err)
}

// Fatalf fails the case, naming the line of the case that led here.
func (e *End) Fatalf(format string, args ...any) {
	e.mu.Lock()
	if e.failure == nil && !e.dead {
		e.failure = fmt.Errorf("end %s: %s\n%s", e.Side, fmt.Sprintf(format, args...), callers())
	}
	e.mu.Unlock()
	e.cancel()
	runtime.Goexit()
}

func callers() string {
	var text strings.Builder
	for depth := 2; ; depth++ {
		_, file, number, ok := runtime.Caller(depth)
		if !ok {
			return text.String()
		}
		if name := filepath.Base(file); name != "end.go" && strings.HasSuffix(name, ".go") {
			fmt.Fprintf(&text, "\tat %s:%d\n", name, number)
		}
	}
}

// Check fails the case if err is not nil.
func (e *End) Check(err error) { e.Want(err, nil) }

// Want fails the case unless err is, or wraps, want.
func (e *End) Want(err, want error) {
	if !errors.Is(err, want) {
		e.Fatalf("got error %v, want %v", err, want)
	}
}

// Until waits for a condition that nothing announces.
func (e *End) Until(what string, holds func() bool) {
	for !holds() {
		if e.Ctx.Err() != nil {
			e.Fatalf("still waiting until %s", what)
		}
		time.Sleep(200 * time.Microsecond)
	}
}

// Brief returns a context that ends soon, for a call that cannot complete.
func (e *End) Brief() context.Context {
	ctx, cancel := context.WithTimeout(e.Ctx, 3*time.Millisecond)
	context.AfterFunc(ctx, cancel)
	return ctx
}
