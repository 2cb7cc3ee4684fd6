package single_copy

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/vaderipc/vader/internal/fault"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/xpmemdev"
	"github.com/vaderipc/vader/transport"
	"github.com/vaderipc/vader/xpmem"
)

// Facts are what the handshake learnt about a peer.
type Facts struct {
	PID      int  // from the kernel; 0 if unknown
	SameHost bool // the link is shared memory, and passes descriptors
	SameUser bool
	Card     Card
}

// A Peer is the one-sided half of a connection, in both directions. It is the
// connection's remote.Handler and remote.Puller.
type Peer struct {
	registry *Registry
	caller   remote.Caller
	facts    Facts

	// As the owner.
	borrowed *Region     // the last one asked for
	granted  *ownedTable // guarded by registry.mu
	served   bool        // likewise; no more tables

	// As the one that attaches.
	identify sync.Once
	process  process
	trials   [Emulated]trial
	tallies  [NumMechanisms]tallies
	routes   atomic.Pointer[routes]

	mu        sync.Mutex
	ended     error
	table     table
	freeSlots []int
	usedSlots int
	windows   map[*Window]struct{} // those that hold a grant
	seats     []seat
	fallbacks [NumMechanisms]uint64
}

// A trial is what is known of one mechanism, for one peer.
type trial struct {
	once    sync.Once
	refusal atomic.Pointer[refusal] // nil while it works
	noted   atomic.Bool             // the refusal has been counted
}

// A refusal is why a mechanism is not used.
type refusal struct {
	reason error
	// expected is set if nothing is amiss: the mechanism is absent, excluded or
	// of no use to this pair.
	expected bool
}

var (
	errExcluded   = errors.New("excluded by SingleCopy (VADER_SINGLE_COPY)")
	errNotLocal   = errors.New("the connection is not over shared memory")
	errOtherUser  = errors.New("the peer runs as another user")
	errNotOffered = errors.New("the peer lacks it or excludes it")
)

// NewPeer returns a peer that holds nothing until Connect.
func (r *Registry) NewPeer() *Peer { return &Peer{registry: r} }

// Card returns this side's card, for a peer of the same user on this host.
func (p *Peer) Card() Card { return p.registry.card() }

// Connect readies the peer. It comes before any other method but Card and
// Close. Mechanisms are probed later, when first needed.
func (p *Peer) Connect(caller remote.Caller, facts Facts) { p.caller, p.facts = caller, facts }

// Close withdraws the peer's grants and fails this side's windows. The cause
// is why the connection ended; transport.ErrPeerLost means that the process is
// gone, and with it any write in progress.
func (p *Peer) Close(cause error) {
	p.registry.mu.Lock()
	if p.granted != nil {
		p.granted.end(errors.Is(cause, transport.ErrPeerLost))
	}
	p.granted, p.served = nil, true
	p.registry.mu.Unlock()

	p.mu.Lock()
	if p.ended == nil {
		p.ended = cause
	}
	windows := slices.Collect(maps.Keys(p.windows))
	p.mu.Unlock()
	for _, w := range windows {
		w.shut(cause)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.table.segment != nil {
		_ = p.table.segment.Close() // munmap of a whole mapping does not fail
		p.table = table{}
	}
}

// refused returns why a direct mechanism is not used, or nil. It probes once.
func (p *Peer) refused(m Mechanism) *refusal {
	t := &p.trials[m]
	t.once.Do(func() {
		p.identify.Do(func() { p.process = process{p.facts.PID, p.facts.Card.identity()} })
		if reason := p.ruledOut(m); reason != nil {
			t.refusal.Store(&refusal{reason, true})
		} else if reason := p.probe(m); reason != nil {
			t.refusal.Store(newRefusal(reason))
		}
	})
	return t.refusal.Load()
}

func newRefusal(reason error) *refusal {
	gone := errors.Is(reason, syscall.ESRCH) || errors.Is(reason, errStranger) || errors.Is(reason, os.ErrNotExist)
	absent := errors.Is(reason, errNoDriver) || errors.Is(reason, xpmemdev.ErrPlatform)
	return &refusal{reason, gone || absent}
}

func (p *Peer) ruledOut(m Mechanism) error {
	switch {
	case !p.registry.allowed.has(m):
		return errExcluded
	case !p.facts.SameHost:
		return errNotLocal
	case !p.facts.SameUser && m == Mapped:
		return nil // no card came, so each Attach asks
	case !p.facts.SameUser:
		return errOtherUser
	case m == XPMEM && checkDriver() != nil:
		return nil // the probe says why
	case !p.process.Offers.has(m):
		return errNotOffered
	}
	return nil
}

func (p *Peer) probe(m Mechanism) error {
	switch m {
	case XPMEM:
		return probeXPMEM(&p.process.identity)
	case CMA:
		return p.process.probe()
	}
	return nil
}

// probeXPMEM reads a process's cookie through an attachment of its beacon.
func probeXPMEM(id *identity) error {
	if err := checkDriver(); err != nil {
		return err
	}
	attachment, err := xpmem.Attach(xpmem.Handle{ID: id.Segment, Len: len(id.Cookie)})
	if err != nil {
		return err
	}
	var seen cookie
	if err = attachment.Use(func(mem []byte) { seen = cookie(mem) }); err == nil && seen != id.Cookie {
		err = errStranger
	}
	return errors.Join(err, attachment.Close())
}

// works reports whether a direct mechanism can be used, for a caller that is
// about to use it. So a refusal is counted and logged here, once.
func (p *Peer) works(m Mechanism) bool {
	r := p.refused(m)
	if t := &p.trials[m]; r != nil && !r.expected && !t.noted.Load() && !t.noted.Swap(true) {
		p.noteFallback(m, r.reason)
	}
	return r == nil
}

// giveUp moves this peer to the next mechanism, after a failure in mid-run.
func (p *Peer) giveUp(m Mechanism, reason error) {
	if !errors.Is(reason, fault.ErrFault) { // one bad address says nothing of the mechanism
		p.trials[m].refusal.CompareAndSwap(nil, newRefusal(reason))
		p.works(m)
	}
}

func (p *Peer) noteFallback(m Mechanism, reason error) {
	p.mu.Lock()
	p.fallbacks[m]++
	p.mu.Unlock()
	p.registry.warn(m, reason)
}

// A Report says how this side reaches a peer's regions.
type Report struct {
	// Mechanism serves registered memory: "xpmem", "cma", "emulated" or "none".
	Mechanism string
	// Mapped tells whether regions from Alloc are mapped. If not, Mechanism
	// serves them too.
	Mapped bool
	// Reason says why each better mechanism is not used.
	Reason string
}

// Report probes what has not been probed. It does not wait for the peer.
func (p *Peer) Report() Report {
	var report Report
	var reasons []string
	best := Mapped
	for ; best < Emulated; best++ {
		if r := p.refused(best); r != nil {
			reasons = append(reasons, fmt.Sprintf("%v: %v", best, r.reason))
		} else if best == Mapped {
			report.Mapped = true
		} else {
			break
		}
	}
	if best == Emulated && !p.registry.allowed.has(Emulated) {
		reasons = append(reasons, fmt.Sprintf("%v: %v", best, errExcluded))
		best = NumMechanisms
	}
	report.Mechanism, report.Reason = best.String(), strings.Join(reasons, "; ")
	return report
}

// Expose returns the address at which the peer may pull msg, or 0. The caller
// keeps msg alive meanwhile.
func (p *Peer) Expose(msg []byte) uint64 {
	if !p.facts.SameHost || !p.facts.SameUser || !p.registry.allowed.has(CMA) {
		return 0
	}
	return addressOf(msg)
}

// CanPull reports whether CMA reaches the peer.
func (p *Peer) CanPull() bool { return p.works(CMA) }

// Pull fills dst from an address that the peer exposed.
func (p *Peer) Pull(address uint64, dst []byte) error { return p.crossCopy(address, dst, false) }

func (p *Peer) crossCopy(address uint64, data []byte, put bool) error {
	if r := p.refused(CMA); r != nil {
		return r.reason
	}
	err := p.process.copy(address, data, put)
	if err != nil {
		p.giveUp(CMA, explain(err))
	}
	return err
}
