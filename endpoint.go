package vader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/internal/handshake"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/single_copy"
)

// An Endpoint is a process's set of listeners, peers and regions, under one [Config].
type Endpoint struct {
	hub     *p2p.Hub
	cfg     Config
	host    *handshake.Host
	regions *single_copy.Registry
	ledger  ledger
	warned  sync.Map // the reasons for a fall-back that have been logged

	life    context.Context // ends at Close, under mu
	end     context.CancelFunc
	opening sync.WaitGroup // the calls of Dial and Listen
	close   func() error

	mu        sync.Mutex
	listeners map[*Listener]struct{}
	peers     map[*Peer]struct{}
	places    int // the peers, and the handshakes that will add one
}

// Open returns an endpoint. It starts no goroutine and opens no socket.
func Open(cfg Config) (*Endpoint, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{cfg: cfg, listeners: map[*Listener]struct{}{}, peers: map[*Peer]struct{}{}}
	mechanisms, err := param.ParseSelection(cfg.SingleCopy, param.SingleCopy.Known)
	if err != nil {
		return nil, err
	}
	if e.regions, err = single_copy.NewRegistry(mechanisms, cfg.Logger); err != nil {
		return nil, err
	}
	if e.hub, err = p2p.NewHub(cfg.protocolOptions()); err != nil {
		e.regions.Close()
		return nil, err
	}
	if e.host, err = e.newHost(); err != nil {
		e.hub.Close()
		e.regions.Close()
		return nil, err
	}
	e.life, e.end = context.WithCancel(context.Background())
	e.close = sync.OnceValue(e.shutDown)
	return e, nil
}

func (e *Endpoint) newHost() (*handshake.Host, error) {
	c := &e.cfg
	transports, err := param.ParseSelection(c.Transports, c.transportParam().Known)
	if err != nil {
		return nil, err
	}
	o := handshake.Options{
		Limits:      c.limits(),
		Geometry:    shmlink.NewGeometry(c.FboxSize, c.EagerLimit, c.FragSize, c.PipelineDepth),
		Budget:      fbox.NewBudget(c.FboxMax, c.FboxThreshold),
		Transports:  transports,
		Hooks:       c.Hooks,
		Logger:      c.Logger,
		Timeout:     c.HandshakeTimeout,
		PeerTimeout: c.PeerTimeout,
		TLS:         c.TLS,
		Secret:      c.Secret,
		Plaintext:   c.Plaintext,
		Reserve:     e.reserve,
		Vacate:      e.vacate,
		Card:        func() handshake.Card { return e.regions.NewPeer().Card() },
		Refused:     e.ledger.refused,
	}
	if c.Authorize != nil {
		o.Authorize = func(peer handshake.Credentials) error { return c.Authorize(Credentials(peer)) }
	}
	return handshake.NewHost(o)
}

// Dial connects to a listener. It fails at once, with [ErrNoListener], if
// nobody listens, and does not wait for the other end's Accept. The context
// governs only the connecting.
func (e *Endpoint) Dial(ctx context.Context, addr string) (*Peer, error) {
	p, err := e.dial(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("vader: dial %q: %w", addr, err)
	}
	return p, nil
}

func (e *Endpoint) dial(ctx context.Context, addr string) (*Peer, error) {
	address, err := e.beginOpening(addr)
	if err != nil {
		return nil, err
	}
	defer e.opening.Done()
	dialing, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.life, func() { cancel(net.ErrClosed) })()
	result, err := e.host.Dial(dialing, address)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	p := e.addPeer(result)
	p.conn.Start()
	p.conn.Join()
	return p, nil
}

// beginOpening admits a Dial or a Listen, unless Close has begun. If it
// succeeds, Close waits until the caller calls e.opening.Done.
func (e *Endpoint) beginOpening(addr string) (handshake.Address, error) {
	address, err := handshake.ParseAddress(addr)
	if err != nil {
		return address, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return address, net.ErrClosed
	}
	e.opening.Add(1)
	return address, nil
}

// Recv receives the next message with the tag from any peer that was dialled
// or accepted, taking the peers in turn. It reports each peer's ending once, as
// io.EOF or [ErrPeerLost] with Status.Peer set. Otherwise it is like [Peer.Recv].
func (e *Endpoint) Recv(ctx context.Context, tag Tag, buf []byte) (Status, error) {
	status, err := e.hub.Recv(ctx, int64(tag), buf)
	return publicStatus(status), err
}

// Close closes the listeners and then all peers at once, and returns what
// their Close did. Buffers and regions stay valid until their own Release or
// Close. Closing again gives the same result.
func (e *Endpoint) Close() error { return e.close() }

func (e *Endpoint) shutDown() error {
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.hub.Close()
	e.opening.Wait()

	var errs []error
	for _, l := range members(&e.mu, e.listeners) {
		errs = append(errs, l.stop())
	}
	errs = append(errs, closeAll(members(&e.mu, e.peers)))
	e.regions.Close()
	return errors.Join(append(errs, e.host.Close())...)
}

func members[T comparable](mu *sync.Mutex, set map[T]struct{}) []T {
	mu.Lock()
	defer mu.Unlock()
	return slices.Collect(maps.Keys(set))
}

// closeAll takes one CloseTimeout at most, however many peers are slow.
func closeAll(peers []*Peer) error {
	errs := make([]error, len(peers))
	var closing sync.WaitGroup
	for i, p := range peers {
		closing.Go(func() { errs[i] = p.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
