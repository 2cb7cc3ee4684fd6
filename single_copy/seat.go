package single_copy

import (
	"runtime"
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// These two keep a goroutine on its processor, as they do for sync.Pool. The
// runtime has undertaken to keep them linkable.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// maxSeats bounds the processors that have a seat. Any others go the general way.
const maxSeats = 256

// A seat is one processor's place at a peer's mapped windows. A goroutine that
// is pinned to the processor has it to itself, so a short operation takes no
// lock, and shares no cache line with those on other processors.
type seat struct {
	window  atomic.Uint64  // the ticket of the window in use, which so stays mapped
	mark    *atomic.Uint64 // in the owner's table
	tallies tallies
	_       [72]byte
}

// seatsFor makes the seats at the first call. It needs p.mu and a mapped table.
func (p *Peer) seatsFor() []seat {
	if p.seats == nil {
		p.seats = make([]seat, min(max(runtime.NumCPU(), runtime.GOMAXPROCS(0)), maxSeats))
		for i := range p.seats {
			p.seats[i].mark = &p.table.marks[i].ticket
		}
	}
	return p.seats
}

// sit returns this processor's seat if the window and its grant are open, and
// otherwise nil. Nothing may block before the seat's leave.
func (w *Window) sit(write bool) *seat {
	if p := procPin(); uint(p) < uint(len(w.seats)) {
		s, fenced := &w.seats[p], fenceable.Load()
		raise(&s.window, ticket(w.slot), fenced) // pairs with the load in unseat
		if w.seated.Load() {
			if write {
				raise(s.mark, ticket(w.slot), fenced && w.ownerFences) // pairs with the load in writing
			}
			if w.grant.state.Load() == grantOpen {
				return s
			}
			storeRelease(s.mark, 0)
		}
		storeRelease(&s.window, 0)
	}
	procUnpin()
	return nil
}

// raise stores before any later load, by a fence here unless the reader of the
// word runs one in this thread.
func raise(word *atomic.Uint64, v uint64, readerFences bool) {
	if readerFences {
		storeRelease(word, v)
	} else {
		word.Swap(v)
	}
}

func (s *seat) leave() {
	storeRelease(s.mark, 0)    // hands the bytes to the load in writing
	storeRelease(&s.window, 0) // hands the mappings to the load in unseat
	procUnpin()
}

// unseat makes sit fail, and waits for those who are seated. It needs w.mu.
func (w *Window) unseat() {
	if !w.seated.Swap(false) { // pairs with the load in sit
		return
	}
	if fenceable.Load() {
		fencePeers()
	}
	for i := range w.seats {
		for w.seats[i].window.Load() == ticket(w.slot) {
			runtime.Gosched()
		}
	}
}
