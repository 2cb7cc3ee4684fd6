package single_copy

import (
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/vaderipc/vader/internal/fault"
	"github.com/vaderipc/vader/internal/remote"
)

// An Op is an atomic operation with the operands a and b.
type Op uint8

// The atomic operations. As requests, they carry the operands in Args and are
// answered with the old word.
const (
	Add            Op = iota + 1 // adds a
	Swap                         // stores a
	CompareAndSwap               // stores b if the word holds a
)

// The other requests that an owner serves.
const (
	opTable  = 4 // File: the grant table
	opAttach = 5 // Offset: a slot, or noSlot. Args: the mechanisms wanted. Values: an offer. File: the region's
)

const (
	noSlot   = -1
	wordSize = 8
)

// An offer describes a region to a peer that attaches it.
type offer struct {
	size     int64
	writable bool
	fences   bool // the owner fences its peers when it closes a grant
	offers   mechanisms
	address  uint64 // only its alignment, unless CMA or XPMEM is offered
	segment  int64
}

const (
	flagWritable = 1 << iota
	flagFences
)

func (o *offer) values() [8]uint64 {
	values := [8]uint64{uint64(o.size), 0, uint64(o.offers), o.address, uint64(o.segment)}
	if o.writable {
		values[1] |= flagWritable
	}
	if o.fences {
		values[1] |= flagFences
	}
	return values
}

func parseOffer(v *[8]uint64) offer {
	return offer{
		size: int64(v[0]), writable: v[1]&flagWritable != 0, fences: v[1]&flagFences != 0,
		offers: mechanisms(v[2]), address: v[3], segment: int64(v[4]),
	}
}

// Serve runs one of the peer's requests.
func (p *Peer) Serve(req remote.Request) (reply remote.Reply) {
	switch Op(req.Op) {
	case Add, Swap, CompareAndSwap:
		reply.Values[0], reply.Status = p.serveAtomic(&req)
	case opTable:
		reply.File = p.serveTable()
	case opAttach:
		reply = p.serveAttach(&req)
	default:
		reply.Status = statusUnsupported
	}
	return reply
}

func (p *Peer) serveAtomic(req *remote.Request) (old uint64, status remote.Status) {
	mem, status := p.borrow(req.Key, req.Offset, wordSize, true)
	if status != remote.OK {
		return 0, status
	}
	defer p.Return()
	if addressOf(mem)%wordSize != 0 {
		return 0, statusMisaligned
	}
	if fault.Catch(func() { old = apply(wordAt(mem, 0), Op(req.Op), req.Args[0], req.Args[1]) }) != nil {
		return 0, statusBadMemory
	}
	return old, remote.OK
}

// wordAt returns the word at an offset that has been checked.
func wordAt(mem []byte, offset int64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&mem[offset]))
}

// apply runs an atomic operation and returns what the word held before.
func apply(word *atomic.Uint64, op Op, a, b uint64) uint64 {
	switch op {
	case Add:
		return word.Add(a) - a
	case Swap:
		return word.Swap(a)
	}
	for {
		if old := word.Load(); old != a || word.CompareAndSwap(a, b) {
			return old
		}
	}
}

func (p *Peer) serveTable() *os.File {
	r := p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.granted == nil && p.facts.SameHost && !p.served {
		p.granted = r.newOwnedTable(p.facts.PID)
	}
	if p.granted == nil || p.granted.file == nil {
		return nil
	}
	return duplicate(p.granted.file)
}

func (p *Peer) serveAttach(req *remote.Request) (reply remote.Reply) {
	r := p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	region := r.regions[req.Key]
	switch {
	case region == nil:
		return remote.Reply{Status: statusRevoked}
	case req.Offset < noSlot || req.Offset >= maxGrants:
		return remote.Reply{Status: statusUnsupported}
	}
	o := offer{size: int64(len(region.mem)), writable: region.writable, address: addressOf(region.mem) % wordSize}
	if req.Offset != noSlot && p.granted != nil && o.size > 0 {
		p.granted.bind(int(req.Offset), region)
		reply.File = p.offerDirect(region, mechanisms(req.Args[0])&r.allowed, &o)
	}
	reply.Values = o.values()
	return reply
}

// offerDirect adds to o those of the wanted mechanisms that suit the region and the peer.
func (p *Peer) offerDirect(region *Region, wanted mechanisms, o *offer) (file *os.File) {
	if wanted.has(Mapped) && region.file != nil {
		o.offers.add(Mapped)
		file, o.fences = duplicate(region.file), region.fences()
	}
	if !p.facts.SameUser {
		return file
	}
	if wanted.has(XPMEM) && region.writable && file == nil {
		if segment, suits := region.export(); suits {
			o.offers.add(XPMEM)
			o.address, o.segment = addressOf(region.mem), segment
		}
	}
	if wanted.has(CMA) {
		o.offers.add(CMA)
		o.address = addressOf(region.mem)
	}
	return file
}

// Borrow returns n bytes of a region for an emulated put or get. If the status
// is OK, the region stays open until Return.
func (p *Peer) Borrow(key remote.Key, offset int64, n int, write bool) ([]byte, remote.Status) {
	mem, status := p.borrow(key, offset, n, write)
	// Registered memory may be protected or unmapped, and the copy is unguarded.
	if status == remote.OK && p.borrowed.segment == nil && fault.Catch(func() { touch(mem, write) }) != nil {
		p.Return()
		return nil, statusBadMemory
	}
	return mem, status
}

// Return ends a Borrow.
func (p *Peer) Return() { p.borrowed.use.RUnlock() }

func (p *Peer) borrow(key remote.Key, offset int64, n int, write bool) ([]byte, remote.Status) {
	region := p.borrowed
	if region == nil || region.key != key {
		p.registry.mu.Lock()
		region = p.registry.regions[key]
		p.registry.mu.Unlock()
		if region == nil {
			return nil, statusRevoked
		}
		p.borrowed = region
	}
	region.use.RLock()
	var status remote.Status
	switch {
	case region.revoked:
		status = statusRevoked
	case write && !region.writable:
		status = statusReadOnly
	case !within(offset, n, int64(len(region.mem))):
		status = statusRange
	default:
		return region.mem[offset:][:n:n], remote.OK
	}
	region.use.RUnlock()
	return nil, status
}

// within reports whether n bytes at the offset lie in a region of the size.
func within(offset int64, n int, size int64) bool {
	return uint64(offset) <= uint64(size) && uint64(n) <= uint64(size-offset)
}

// touch reads, and perhaps rewrites, one byte in each page of mem.
func touch(mem []byte, write bool) {
	const page = 4096 // the smallest there is
	for i := 0; i < len(mem); i += page - int((addressOf(mem)+uint64(i))%page) {
		if b := load(&mem[i]); write {
			mem[i] = b
		}
	}
}

// load is a read that the compiler cannot drop.
//
//go:noinline
func load(b *byte) byte { return *b }
