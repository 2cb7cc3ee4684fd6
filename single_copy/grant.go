package single_copy

import (
	"iter"
	"os"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/vaderipc/vader/shm"
)

// A grant is a window's leave to reach a region directly, in memory that the
// two processes share.
//
// A writer raises a mark and then loads state. The owner stores state and then
// loads the marks. So either the writer turns back, or the owner waits for it.
// Each needs a full fence between the two, but see fence.go. Neither side trusts
// these words with more than that.
type grant struct {
	_     structs.HostLayout
	state atomic.Uint64 // the owner stores
	crowd atomic.Uint64 // a mark: the number of writers that have no seat
	_     [48]byte
}

// tableLayout is the shared layout of a table.
type tableLayout struct {
	_      structs.HostLayout
	grants [maxGrants]grant
	marks  [maxSeats]struct {
		ticket atomic.Uint64 // of the grant under which that seat writes, or 0
		_      [56]byte
	}
}

// ticket names a slot by something other than zero.
func ticket(slot int) uint64 { return uint64(slot) + 1 }

// The states of a grant.
const (
	grantOpen    = iota
	grantRevoked // the region was closed
	grantEnded   // the connection was
)

const (
	// maxGrants bounds one peer's direct windows. Any more are emulated.
	maxGrants = 1 << 14
	// maxOrphans bounds the tables kept for peers that left in mid-write.
	// At the bound, new peers' windows are emulated.
	maxOrphans = 256
	tableSize  = int(unsafe.Sizeof(tableLayout{}))
)

// A table holds the grants from one owner to one peer. The peer picks the
// slots, and picks one again once its window is closed, so closing a window
// takes no message.
type table struct {
	segment *shm.Segment
	*tableLayout
}

func newTable(segment *shm.Segment) table {
	return table{segment, (*tableLayout)(unsafe.Pointer(&segment.Bytes()[0]))}
}

// writing reports whether a mark is raised for the slot.
func (t table) writing(slot int) bool {
	for i := range t.marks {
		if t.marks[i].ticket.Load() == ticket(slot) { // pairs with the stores in sit and leave
			return true
		}
	}
	return t.grants[slot].crowd.Load() != 0 // pairs with the Adds in directly
}

// An ownedTable is the owner's side of a table. Registry.mu guards it.
type ownedTable struct {
	table
	registry *Registry
	file     *os.File // until the peer shows that it has mapped it
	bound    map[int]*Region
	pid      int
	ended    bool // the connection is over: the last binding takes the table along
	dead     bool // and so is the process
}

func (r *Registry) newOwnedTable(pid int) *ownedTable {
	if r.sweepOrphans(); len(r.orphans) >= maxOrphans {
		return nil
	}
	segment, file, err := shm.Create("vader-grants", tableSize, shm.ReadWrite)
	if err != nil {
		return nil
	}
	return &ownedTable{table: newTable(segment), registry: r, file: file, bound: map[int]*Region{}, pid: pid}
}

func (r *Registry) sweepOrphans() {
	for t := range r.orphans {
		t.end(false)
	}
}

// bind opens the grant in the slot, for the region.
func (t *ownedTable) bind(slot int, region *Region) {
	closeFile(&t.file)
	b := binding{t, slot}
	b.remove()
	t.bound[slot] = region
	if region.bindings == nil {
		region.bindings = map[binding]struct{}{}
	}
	region.bindings[b] = struct{}{}
	t.grants[slot].state.Store(grantOpen)
}

// end withdraws every grant. The table lives on, as an orphan, while a living
// peer is in mid-write.
func (t *ownedTable) end(dead bool) {
	closeFile(&t.file)
	t.ended, t.dead = true, t.dead || dead
	t.registry.orphans[t] = struct{}{}
	withdraw(t.bindings, grantEnded)
	t.freeIfUnused()
}

func (t *ownedTable) bindings(yield func(binding) bool) {
	for slot := range t.bound {
		if !yield(binding{t, slot}) {
			return
		}
	}
}

func (t *ownedTable) freeIfUnused() {
	if t.ended && len(t.bound) == 0 {
		delete(t.registry.orphans, t)
		_ = t.segment.Close() // munmap of a whole mapping does not fail
	}
}

// A binding ties a grant to its region.
type binding struct {
	table *ownedTable
	slot  int
}

// withdraw closes the grants, and removes the bindings of those not in use.
func withdraw(bindings iter.Seq[binding], state uint64) {
	var fence bool
	for b := range bindings {
		t := b.table
		if t.grants[b.slot].state.CompareAndSwap(grantOpen, state) { // pairs with a writer's load, after its mark
			fence = fence || !t.dead && t.bound[b.slot].fences()
		}
	}
	if fence {
		fencePeers()
	}
	for b := range bindings {
		b.release()
	}
}

// release removes the binding of a closed grant, unless the peer may still be writing.
func (b binding) release() {
	t := b.table
	if t.bound[b.slot].writable && !t.dead && t.writing(b.slot) && !exited(t.pid) {
		return
	}
	b.remove()
	t.freeIfUnused()
}

func (b binding) remove() {
	if region := b.table.bound[b.slot]; region != nil {
		delete(region.bindings, b)
		delete(b.table.bound, b.slot)
	}
}
