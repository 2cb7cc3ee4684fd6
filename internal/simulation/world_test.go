// Package simulation runs the protocol over in-memory links, with random calls,
// cancellations, closes and deaths, against a plain model of the promises.
//
// Each step starts a few calls and then waits until every goroutine is blocked.
// So a call that should have returned is caught at once, with no time-out.
package simulation

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds(), "how many seeds to run")
)

func defaultSeeds() uint64 {
	if testenv.Emulated() {
		return 20
	}
	return 150
}

const (
	steps      = 150
	regionSize = 40 << 10
)

func TestProtocolKeepsItsPromises(t *testing.T) {
	runtime.GC() // twice, to empty the pools of channels from an earlier bubble
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			w := newWorld(t, seed)
			for w.step < steps {
				w.advance(w.act)
			}
			w.finish()
		}
	})
}

// A world is a server and its clients, and the model's record of them.
type world struct {
	t       *testing.T
	seed    uint64
	random  *rand.Rand
	options p2p.Options
	hubs    []*p2p.Hub // the server's comes first
	ends    []*end
	step    int
	calls   []*call // not yet judged
	retired []*call
	log     []string
}

// An end is one side of a connection.
type end struct {
	name     string
	hub      *p2p.Hub
	link     *memlink.Link
	conn     *p2p.Conn
	other    *end
	outgoing []*message
	region   region

	closed, killed, reported bool
	ended, released          atomic.Int32
}

func (e *end) Ended(error) { e.ended.Add(1) }
func (e *end) Released()   { e.released.Add(1) }

func (e *end) over() bool { return e.closed || e.killed || e.other.closed }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	eager := pick(w, 1<<10, 16<<10, 64<<10)
	w.options = p2p.Options{
		Limits:     p2p.Limits{MaxMessage: 1 << 20, MaxUnreceived: int64(eager * pick(w, 2, 8)), MaxPending: pick(w, 1, 3, 100)},
		EagerLimit: eager, FragSize: pick(w, 4<<10, 32<<10), MaxEndings: 100, CloseTimeout: time.Second,
	}
	server, memory := w.newHub(), new(memory)
	for client := range 1 + w.random.IntN(3) {
		a, b := &end{name: fmt.Sprint("server", client), hub: server}, &end{name: fmt.Sprint("client", client), hub: w.newHub()}
		a.link, b.link = memlink.Pair()
		a.other, b.other = b, a
		for _, e := range []*end{a, b} {
			e.region = pattern.New(0, 2*regionSize)
			e.conn = e.hub.NewConn(e.link, p2p.ConnOptions{Peer: w.options.Limits, Owner: e, Handler: e.region, Puller: memory})
			e.conn.Start()
			e.conn.Join()
			w.ends = append(w.ends, e)
		}
	}
	return w
}

func (w *world) newHub() *p2p.Hub {
	hub, err := p2p.NewHub(w.options)
	if err != nil {
		w.t.Fatal(err)
	}
	w.hubs = append(w.hubs, hub)
	return hub
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf("%4d ", w.step)+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.shutDown()
	w.t.Fatalf("%s\n%+v\n%s\nrun again with -seed %d -seeds 1",
		strings.Join(w.log[max(len(w.log)-60, 0):], "\n"), w.options, fmt.Sprintf(format, args...), w.seed)
}

// advance runs one step: what start begins, until nothing more can happen.
func (w *world) advance(start func()) {
	w.step++
	start()
	time.Sleep(time.Second) // of the bubble's clock, so that every timer fires
	synctest.Wait()
	w.judge()
}

// finish receives all that can still be received, and closes everything.
func (w *world) finish() {
	w.advance(func() {
		for _, c := range w.calls {
			w.cancel(c)
		}
	})
	for _, e := range w.ends {
		for _, m := range e.other.outgoing {
			for m.waiting() && !e.closed {
				w.advance(func() { w.receive(e, m.tag, receiveBuffer, 0) })
			}
		}
	}
	w.shutDown()
	for _, e := range w.ends {
		if e.ended.Load() != 1 || e.released.Load() != 1 {
			w.fail("%s ended %d times and was released %d times", e.name, e.ended.Load(), e.released.Load())
		}
	}
	for _, c := range w.retired {
		if slices.ContainsFunc(c.buf, func(b byte) bool { return b != 0 }) {
			w.fail("%s: its buffer was written after it returned", c.name)
		}
	}
}

func (w *world) shutDown() {
	for _, e := range w.ends {
		_ = e.conn.Close()
	}
	for _, hub := range w.hubs {
		hub.Close()
	}
	for _, c := range w.calls {
		c.cancel()
	}
	synctest.Wait()
}

// A region's first half is for puts. Its second half never changes, and is for gets.
type region []byte

func (region) Serve(remote.Request) remote.Reply { return remote.Reply{} }
func (region) Return()                           {}

func (r region) Borrow(_ remote.Key, offset int64, n int, _ bool) ([]byte, remote.Status) {
	return r[offset:][:n], remote.OK
}

// memory stands in for a single-copy mechanism, one that is refused now and then.
type memory struct {
	mu      sync.Mutex
	exposed [][]byte
}

func (*memory) CanPull() bool { return true }

func (m *memory) Expose(msg []byte) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.exposed = append(m.exposed, slices.Clone(msg))
	return uint64(len(m.exposed))
}

func (m *memory) Pull(address uint64, dst []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if address%5 == 0 {
		return errors.ErrUnsupported
	}
	copy(dst, m.exposed[address-1])
	return nil
}
