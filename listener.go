package vader

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/vaderipc/vader/internal/handshake"
)

// A Listener takes the connections to one address. It shakes hands in the
// background, so a dialer can send before Accept is called.
type Listener struct {
	endpoint *Endpoint
	sockets  *handshake.Listener
	stop     func() error // ends the listening, once
	closed   chan struct{}

	mu      sync.Mutex
	arrived chan struct{} // closed and replaced at each arrival
	waiting []*Peer       // each holds its MaxPeers place, even if it has ended
}

// Listen listens on a name, a path or a TCP address, as the package describes
// them. The empty address picks a unique name, and port 0 a free port. A socket
// that a killed process left at the path is replaced.
func (e *Endpoint) Listen(addr string) (*Listener, error) {
	if addr == "" {
		addr = handshake.UniqueName()
	}
	l, err := e.listen(addr)
	if err != nil {
		return nil, fmt.Errorf("vader: listen on %q: %w", addr, err)
	}
	return l, nil
}

func (e *Endpoint) listen(addr string) (*Listener, error) {
	address, err := e.beginOpening(addr)
	if err != nil {
		return nil, err
	}
	defer e.opening.Done()
	l := &Listener{endpoint: e, arrived: make(chan struct{}), closed: make(chan struct{})}
	if l.sockets, err = e.host.Listen(address, l.enqueue); err != nil {
		return nil, err
	}
	l.stop = sync.OnceValue(func() error {
		close(l.closed)
		return l.sockets.Close()
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners[l] = struct{}{}
	return l, nil
}

func (l *Listener) enqueue(r *handshake.Result) {
	p := l.endpoint.addPeer(r)
	p.claims.Add(1)
	p.conn.Start()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, p)
	close(l.arrived)
	l.arrived = make(chan struct{})
}

// Accept returns the next peer, which may already have sent and left. From
// then on [Endpoint.Recv] hears it too.
func (l *Listener) Accept(ctx context.Context) (*Peer, error) {
	for {
		select {
		case <-l.closed:
			return nil, net.ErrClosed
		default:
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p, arrived := l.dequeue()
		if p != nil {
			p.conn.Join()
			p.dropClaim()
			return p, nil
		}
		select {
		case <-arrived:
		case <-l.closed:
		case <-ctx.Done():
		}
	}
}

// dequeue returns the oldest waiting peer, or else a channel to wait on.
func (l *Listener) dequeue() (*Peer, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		return nil, l.arrived
	}
	p := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return p, nil
}

// Addr returns the address, fit for [Endpoint.Dial].
func (l *Listener) Addr() string { return l.sockets.Addr() }

// Close stops listening and closes the peers that were never accepted.
// Accepted peers live on.
func (l *Listener) Close() error {
	err := l.stop()
	var unaccepted []*Peer
	for p, _ := l.dequeue(); p != nil; p, _ = l.dequeue() {
		unaccepted = append(unaccepted, p)
		p.dropClaim()
	}
	_ = closeAll(unaccepted) // nothing was sent to them
	l.endpoint.mu.Lock()
	defer l.endpoint.mu.Unlock()
	delete(l.endpoint.listeners, l)
	return err
}
