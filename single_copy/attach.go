package single_copy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
	"github.com/vaderipc/vader/xpmem"
)

var errNoFile = errors.New("no descriptor came from the peer (one side has too many open files: raise ulimit -n)")

// Attach opens a window on one of the peer's regions, by the best mechanism
// that works.
func (p *Peer) Attach(ctx context.Context, key remote.Key) (*Window, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var wanted mechanisms
	for m := range Emulated {
		if p.refused(m) == nil {
			wanted.add(m)
		}
	}
	w := &Window{peer: p, key: key, slot: noSlot, mechanism: Emulated}
	if wanted != 0 {
		if err := p.fetchTable(ctx); err != nil {
			return nil, err
		}
		p.enrol(w)
	}
	if err := w.open(ctx, wanted); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// fetchTable maps the owner's grant table, unless that is done or cannot be.
func (p *Peer) fetchTable(ctx context.Context) error {
	p.mu.Lock()
	have := p.table.segment != nil
	p.mu.Unlock()
	if have {
		return nil
	}
	reply, err := p.caller.Call(ctx, remote.Request{Op: opTable})
	if err != nil {
		return err
	}
	segment, err := mapReply(reply.File, int64(tableSize), true)

	p.mu.Lock()
	needed := p.table.segment == nil && p.ended == nil // another Attach may have won
	if needed && err == nil {
		p.table = newTable(segment)
	}
	p.mu.Unlock()
	switch {
	case needed && err != nil:
		p.noteFallback(Mapped, err)
	case !needed && err == nil:
		return segment.Close()
	}
	return nil
}

// mapReply maps and closes the file that came with a reply.
func mapReply(file *os.File, size int64, writable bool) (*shm.Segment, error) {
	if file == nil {
		return nil, errNoFile
	}
	defer closeFile(&file)
	if size > math.MaxInt {
		return nil, errTooWide
	}
	return shm.Map(file, int(size), access(writable))
}

// enrol gives the window a slot in the table, if there is one to give.
func (p *Peer) enrol(w *Window) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch last := len(p.freeSlots) - 1; {
	case p.table.segment == nil || p.ended != nil:
		return
	case last >= 0:
		w.slot, p.freeSlots = p.freeSlots[last], p.freeSlots[:last]
	case p.usedSlots < maxGrants:
		w.slot = p.usedSlots
		p.usedSlots++
	default:
		return
	}
	w.grant = &p.table.grants[w.slot]
	if p.windows == nil {
		p.windows = map[*Window]struct{}{}
	}
	p.windows[w] = struct{}{}
}

// dismiss takes back the slot of a window that makes no more use of it.
func (p *Peer) dismiss(w *Window) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.windows[w]; ok {
		delete(p.windows, w)
		p.freeSlots = append(p.freeSlots, w.slot)
	}
}

// open asks the owner for the region and takes the best of what is offered.
func (w *Window) open(ctx context.Context, wanted mechanisms) error {
	p := w.peer
	request := remote.Request{Op: opAttach, Key: w.key, Offset: int64(w.slot), Args: [2]uint64{uint64(wanted)}}
	reply, err := p.caller.Call(ctx, request)
	defer closeFile(&reply.File)
	if err := verdict(reply.Status, err); err != nil {
		return err
	}
	o := parseOffer(&reply.Values)
	if o.size < 0 {
		return fmt.Errorf("%w: a region of %d bytes", transport.ErrProtocol, o.size)
	}
	w.size, w.writable, w.ownerFences, w.address = o.size, o.writable, o.fences, o.address
	if w.slot == noSlot {
		o.offers = 0
	}
	o.offers &= wanted

	var segment *shm.Segment
	if o.offers.has(Mapped) {
		segment, err = mapReply(reply.File, o.size, o.writable)
		if reply.File = nil; err != nil {
			p.noteFallback(Mapped, err)
		}
	}
	var direct reach
	if segment != nil {
		direct, w.address = mapping(segment.Bytes()), 0
		becomeFenceable()
	} else {
		direct = p.reachUnmapped(&o)
	}
	if err := w.install(segment, direct); err != nil {
		return err
	}
	if direct == nil && o.size > 0 && !p.registry.allowed.has(Emulated) {
		return w.diagnose(ctx)
	}
	return nil
}

// reachUnmapped returns the best direct way to a region that is not mapped, or nil.
func (p *Peer) reachUnmapped(o *offer) reach {
	if p.works(XPMEM) && o.offers.has(XPMEM) && o.size <= math.MaxInt {
		offset := int(o.address % uint64(os.Getpagesize()))
		a, err := xpmem.Attach(xpmem.Handle{ID: o.segment, Offset: offset, Len: int(o.size)})
		if err == nil {
			return attachment{a}
		}
		if !newRefusal(err).expected {
			p.giveUp(XPMEM, err)
		}
	}
	if p.works(CMA) && o.offers.has(CMA) {
		return &crossMemory{p, o.address}
	}
	return nil
}

// install hands the window its direct mechanism, which it then owns.
func (w *Window) install(segment *shm.Segment, direct reach) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.segment, w.direct = segment, direct
	if direct != nil {
		w.mechanism = direct.mechanism()
	}
	if err := w.failure.Load(); err != nil { // the connection ended meanwhile
		return *err
	}
	if segment != nil {
		w.peer.mu.Lock()
		w.mem, w.seats = segment.Bytes(), w.peer.seatsFor()
		w.peer.mu.Unlock()
		w.seated.Store(true)
	}
	return nil
}
