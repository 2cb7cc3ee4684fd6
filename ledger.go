package vader

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/vaderipc/vader/internal/handshake"
)

// A ledger keeps what Stats needs beyond the live peers' own counters. No send
// or receive touches it. The zero ledger is ready for use.
type ledger struct {
	mu             sync.Mutex
	lastID         uint64
	open           map[*Peer]account
	retired        map[string]tally // by transport
	fallbacks      map[string]uint64
	refusals       map[string]uint64
	lost           uint64
	protocolErrors uint64
}

// An account is a peer whose counters may still change.
type account struct {
	peer *Peer
	id   uint64
}

// lock also makes the maps, the first time.
func (l *ledger) lock() {
	l.mu.Lock()
	if l.open == nil {
		l.open = map[*Peer]account{}
		l.retired = map[string]tally{}
		l.fallbacks = zeros[uint64](handshake.Fallbacks)
		l.refusals = zeros[uint64](handshake.Refusals)
	}
}

func (l *ledger) admit(p *Peer) {
	l.lock()
	defer l.mu.Unlock()
	l.lastID++
	l.open[p] = account{peer: p, id: l.lastID}
}

// retire folds in a peer's final counters. A snapshot sees the peer either
// open or folded, so no count is missed or doubled.
func (l *ledger) retire(p *Peer) {
	final := tallyOf(p).withoutGauges()
	l.lock()
	defer l.mu.Unlock()
	if _, ok := l.open[p]; ok {
		delete(l.open, p)
		l.retired[p.info.Transport] = l.retired[p.info.Transport].plus(&final)
	}
}

func (l *ledger) ended(err error) {
	l.lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(err, ErrProtocol):
		l.protocolErrors++
	case errors.Is(err, ErrPeerLost):
		l.lost++
	}
}

func (l *ledger) refused(reason string) {
	l.lock()
	defer l.mu.Unlock()
	l.refusals[reason]++
}

func (l *ledger) fellBack(reason string) {
	l.lock()
	defer l.mu.Unlock()
	l.fallbacks[reason]++
}

// snapshot returns the ledger's own counts, the tallies of the peers that have
// retired, and the accounts of the rest.
func (l *ledger) snapshot() (Stats, map[string]tally, []account) {
	l.lock()
	defer l.mu.Unlock()
	stats := Stats{
		Fallbacks:      maps.Clone(l.fallbacks),
		Refused:        maps.Clone(l.refusals),
		PeersLost:      l.lost,
		ProtocolErrors: l.protocolErrors,
	}
	byID := func(a, b account) int { return cmp.Compare(a.id, b.id) }
	return stats, maps.Clone(l.retired), slices.SortedFunc(maps.Values(l.open), byID)
}
