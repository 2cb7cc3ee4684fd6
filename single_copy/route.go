package single_copy

import (
	"context"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
)

// Neither CMA nor emulation is always the faster. An owner that is polling
// answers sooner than a system call returns, and shares the work of a large
// copy; one that sleeps, or has no core to itself, is far slower. So both are
// timed, for each peer, direction and size.
const (
	byCMA = choose.First // emulation is the second

	// probeLength operations give the owner time to wake. The quickest counts.
	probeLength = 16
	sizeClasses = 12 // each four times the last
)

// A lane is a lock that nobody waits for, and so costs one atomic operation.
type lane struct{ taken atomic.Uint64 }

func (l *lane) take() bool { return l.taken.CompareAndSwap(0, 1) }
func (l *lane) leave()     { storeRelease(&l.taken, 0) } // pairs with take

type routes [numKinds][sizeClasses]route

type route struct {
	lane    lane
	chooser choose.Chooser
	least   time.Duration // of the probe so far, if not zero
	last    atomic.Uint64 // the method, for whoever finds the lane taken
}

// A turn says how to run one operation.
type turn struct {
	method choose.Method
	timed  bool
	probes bool // it is one of a probe's operations, and not the last
}

func (r *route) next() (s turn) {
	if !r.lane.take() {
		return turn{method: choose.Method(r.last.Load())}
	}
	r.chooser.Warmup = probeLength - 1
	s.method, s.timed = r.chooser.Next()
	switch best := r.chooser.Best(); {
	case s.timed || s.method == best:
	case s.method == byCMA: // it needs no warming up
		s.method = best
	default:
		s.timed, s.probes = true, true
	}
	storeRelease(&r.last, uint64(s.method))
	r.lane.leave()
	return s
}

func (r *route) record(s turn, took time.Duration, size int) {
	if !r.lane.take() {
		return
	}
	if r.least != 0 && s.method != byCMA {
		took = min(took, r.least)
	}
	if r.least = took; !s.probes {
		r.least = 0
		r.chooser.Record(s.method, took, size)
	}
	r.lane.leave()
}

func (p *Peer) route(k kind, size int) *route {
	all := p.routes.Load()
	if all == nil {
		p.routes.CompareAndSwap(nil, new(routes))
		all = p.routes.Load()
	}
	return &all[k][min(bits.Len(uint(size)>>4)/2, sizeClasses-1)]
}

// moveFaster moves data by CMA or by emulation, whichever has been faster.
func (w *Window) moveFaster(ctx context.Context, offset int64, data []byte, k kind) (Mechanism, error) {
	r := w.peer.route(k, len(data))
	s := r.next()
	if !s.timed {
		return w.moveBy(ctx, s.method, offset, data, k == kindPut)
	}
	start := cpu.Now()
	m, err := w.moveBy(ctx, s.method, offset, data, k == kindPut)
	if err == nil {
		r.record(s, cpu.Now()-start, len(data))
	}
	return m, err
}

func (w *Window) moveBy(ctx context.Context, method choose.Method, offset int64, data []byte, put bool) (Mechanism, error) {
	if method == byCMA {
		return w.moveDirectly(ctx, offset, data, put)
	}
	return Emulated, w.emulate(ctx, offset, data, put)
}
