package single_copy

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
)

// Neither CMA nor emulation is always the faster. An owner that is polling
// answers sooner than a system call returns, and shares the work of a large
// copy; one that sleeps, or has no core to itself, is far slower. So both are
// timed, for each peer, direction and size.
const (
	byCMA = choose.First // emulation is the second

	// routeWarmup operations wake the owner before emulation is timed.
	routeWarmup = 3
	sizeClasses = 12 // each four times the last
)

type routes [kindGet + 1][sizeClasses]route

type route struct {
	lane    lane
	chooser choose.Chooser
	last    atomic.Uint64 // the method, for whoever finds the lane taken
}

func (r *route) next() (method choose.Method, timed bool) {
	if !r.lane.take() {
		return choose.Method(r.last.Load()), false
	}
	r.chooser.Warmup = routeWarmup
	if method, timed = r.chooser.Next(); method == byCMA && !timed {
		method = r.chooser.Best() // CMA needs no warming up
	}
	storeRelease(&r.last, uint64(method))
	r.lane.leave()
	return method, timed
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
	method, timed := r.next()
	if !timed {
		return w.moveBy(ctx, method, offset, data, k == kindPut)
	}
	start := cpu.Now()
	m, err := w.moveBy(ctx, method, offset, data, k == kindPut)
	if took := cpu.Now() - start; err == nil && r.lane.take() {
		r.chooser.Record(method, took, len(data))
		r.lane.leave()
	}
	return m, err
}

func (w *Window) moveBy(ctx context.Context, method choose.Method, offset int64, data []byte, put bool) (Mechanism, error) {
	if method == byCMA {
		return w.moveDirectly(ctx, offset, data, put)
	}
	return Emulated, w.emulate(ctx, offset, data, put)
}
