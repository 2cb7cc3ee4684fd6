package group

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader"
)

// A pair is this rank's connection to another. The higher rank alone dials the
// data endpoint, so there is never a second connection to discard; the lower
// asks it to, through the control endpoint.
type pair struct {
	peer    atomic.Pointer[vader.Peer]
	err     error         // set if peer never will be
	settled chan struct{} // closed once peer or err is set
	gone    chan struct{} // closed once that rank has said that it is leaving
	contact *vader.Peer   // a control peer of that rank; guarded by Group.mu

	connecting, settling, leaving sync.Once
}

// settle decides the pair by calling establish, unless it is already decided.
func (p *pair) settle(establish func() (*vader.Peer, error)) {
	p.settling.Do(func() {
		peer, err := establish()
		if p.err = err; err == nil {
			p.peer.Store(peer)
		}
		close(p.settled)
	})
}

func (p *pair) refuse(err error) {
	p.settle(func() (*vader.Peer, error) { return nil, err })
}

func (p *pair) markGone() { p.leaving.Do(func() { close(p.gone) }) }

// Peer returns the connection to another rank, and makes it on first use: over
// shared memory on one host and over TCP between hosts. The other rank need make
// no call. The collectives use the same peer, so leave closing it to [Group.Close].
func (g *Group) Peer(ctx context.Context, rank int) (*vader.Peer, error) {
	if err := g.checkRank(rank); err != nil {
		return nil, err
	}
	if rank == g.rank {
		return nil, fmt.Errorf("group: rank %d is this process, which is not its own peer", rank)
	}
	p := &g.pairs[rank]
	if peer := p.peer.Load(); peer != nil {
		return peer, nil
	}
	g.connect(rank)
	select {
	case <-p.settled:
		if g.open.Err() == nil {
			return p.peer.Load(), p.err
		}
	case <-g.open.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return nil, errClosed
}

// connect begins to connect to a rank, once. It outlives any caller's context.
func (g *Group) connect(rank int) {
	p := &g.pairs[rank]
	p.connecting.Do(func() {
		g.spawn(func() {
			contact, err := g.reach(rank)
			switch {
			case err != nil:
				p.refuse(&RankError{rank, err})
			case rank < g.rank:
				p.settle(func() (*vader.Peer, error) { return g.dial(rank, contact) })
			}
		})
	})
}

// reach returns a control peer of the rank, having asked it to connect.
func (g *Group) reach(rank int) (*vader.Peer, error) {
	g.mu.Lock()
	contact := g.pairs[rank].contact
	g.mu.Unlock()
	if contact == nil {
		var err error
		if contact, err = g.control.Dial(g.open, g.route(rank).Control); err != nil {
			return nil, err
		}
		// If it ended before serveNotices knew it, the send below fails.
		g.addContact(contact, rank)
	}
	return contact, notice{Connect: &g.rank}.send(g.open, contact)
}

// dial connects to a lower rank's data endpoint. Both ends know the peer's rank
// before either hands it to the program.
func (g *Group) dial(rank int, contact *vader.Peer) (*vader.Peer, error) {
	peer, err := g.data.Dial(g.open, g.route(rank).Data)
	if err == nil {
		g.setRank(peer, rank)
		err = peer.Send(g.open, greetingTag, binary.LittleEndian.AppendUint32(nil, uint32(g.rank)))
	}
	if err == nil {
		_, err = peer.Recv(g.open, greetingTag, nil)
	}
	if err != nil {
		notice{Refusal: newFault(&RankError{g.rank, fmt.Errorf("cannot dial rank %d: %w", rank, err)})}.tell(contact)
		return nil, &RankError{rank, err}
	}
	return peer, nil
}

// welcome is the other half of dial.
func (g *Group) welcome(peer *vader.Peer) {
	var greeting [4]byte
	_, err := peer.Recv(g.open, greetingTag, greeting[:])
	rank := int(binary.LittleEndian.Uint32(greeting[:]))
	if err == nil && rank > g.rank && rank < g.size {
		g.pairs[rank].settle(func() (*vader.Peer, error) {
			g.setRank(peer, rank)
			_ = peer.Send(g.open, greetingTag, nil) // the peer's next use reports its ending
			return peer, nil
		})
	}
	if _, ok := g.RankOf(peer); !ok {
		_ = peer.Close()
	}
}

func (g *Group) setRank(peer *vader.Peer, rank int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ranks[peer] = rank
}

// accept hands each of a listener's peers to handle, until the listener closes.
func (g *Group) accept(l *vader.Listener, handle func(*vader.Peer)) {
	for {
		peer, err := l.Accept(g.open)
		if err != nil {
			return
		}
		handle(peer)
	}
}
