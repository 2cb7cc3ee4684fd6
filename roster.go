package vader

import (
	"fmt"

	"github.com/vaderipc/vader/internal/handshake"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/single_copy"
)

// reserve takes one of the MaxPeers places for a handshake.
func (e *Endpoint) reserve() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.places >= e.cfg.MaxPeers {
		return fmt.Errorf("the endpoint has its limit of %d peers (MaxPeers, VADER_MAX_PEERS)", e.cfg.MaxPeers)
	}
	e.places++
	return nil
}

func (e *Endpoint) vacate() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.places--
}

// addPeer makes a peer of a new connection. The caller starts it.
func (e *Endpoint) addPeer(r *handshake.Result) *Peer {
	p := &Peer{endpoint: e, memory: e.regions.NewPeer(), info: PeerInfo{
		Transport:   r.Transport,
		Fallback:    r.Explain(),
		Credentials: Credentials(r.Credentials),
		LocalAddr:   r.LocalAddr,
		RemoteAddr:  r.RemoteAddr,
		Encrypted:   r.Encrypted,
		Links:       r.Sockets,
		Hooks:       r.Hooks,
	}}
	p.claims.Store(1)
	p.conn = e.hub.NewConn(r.Link, p2p.ConnOptions{Peer: r.Limits, Owner: (*owner)(p), Handler: p.memory, Puller: p.memory})
	p.memory.Connect(p.conn, single_copy.Facts{
		PID:      r.Credentials.PID,
		SameHost: r.Transport == handshake.SharedMemory,
		SameUser: r.SameUser,
		Card:     r.Card,
	})
	e.mu.Lock()
	e.peers[p] = struct{}{}
	e.mu.Unlock()
	e.ledger.admit(p)
	for _, f := range r.Fallbacks {
		e.fellBack(f)
	}
	return p
}

func (e *Endpoint) fellBack(f handshake.Fallback) {
	e.ledger.fellBack(f.Reason())
	if !f.Surprising() {
		return
	}
	if _, logged := e.warned.LoadOrStore(f.Reason(), true); !logged {
		e.cfg.Logger.Warn("vader: a peer does without a faster transport", "reason", f.Detail)
	}
}

// dropClaim frees the peer's place once nothing else holds it.
func (p *Peer) dropClaim() {
	if p.claims.Add(-1) == 0 {
		p.endpoint.vacate()
	}
}

// An owner is a Peer as the protocol sees it, with methods that users do not.
type owner Peer

func (o *owner) Ended(err error) {
	o.memory.Close(err)
	o.endpoint.ledger.ended(err)
}

func (o *owner) Released() {
	p, e := (*Peer)(o), o.endpoint
	e.ledger.retire(p)
	e.mu.Lock()
	delete(e.peers, p)
	e.mu.Unlock()
	p.dropClaim()
}
