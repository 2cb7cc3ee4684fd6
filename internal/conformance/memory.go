package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/transport"
)

const memoryName = "memory"

// offered holds, by address, the links that listeners have made for dialers.
var offered sync.Map

// A MemoryHook connects endpoints of one process by in-memory links, whose
// every access the race detector sees. Its zero value is ready for one endpoint.
type MemoryHook struct {
	mu    sync.Mutex
	links []*memlink.Link
}

func useMemoryLinks(e *End, cfg *vader.Config) {
	hook := new(MemoryHook)
	cfg.Hooks, e.kill = []transport.Hook{hook}, hook.Kill
}

// Kill makes every peer of the hook's endpoint see it die.
func (h *MemoryHook) Kill() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, link := range h.links {
		link.Kill()
	}
}

// Name implements [transport.Hook].
func (*MemoryHook) Name() string { return memoryName }

// Probe implements [transport.Hook].
func (*MemoryHook) Probe() error { return nil }

// Accepts implements [transport.Hook].
func (*MemoryHook) Accepts(transport.Route) error { return nil }

// Prepare implements [transport.Hook].
func (h *MemoryHook) Prepare(_ context.Context, route transport.Route) (transport.Attempt, error) {
	attempt := &memoryAttempt{hook: h, address: rand.Text()}
	if !route.Dialer {
		near, far := memlink.Pair()
		attempt.link = near
		offered.Store(attempt.address, far)
	}
	return attempt, nil
}

type memoryAttempt struct {
	hook    *MemoryHook
	address string
	link    *memlink.Link // nil for a dialer, which takes the listener's offer
}

func (a *memoryAttempt) Address() []byte { return []byte(a.address) }
func (a *memoryAttempt) Abort()          { offered.Delete(a.address) }

func (a *memoryAttempt) Connect(_ context.Context, address []byte) (transport.Carrier, error) {
	if a.link == nil {
		offer, _ := offered.LoadAndDelete(string(address))
		var ok bool
		if a.link, ok = offer.(*memlink.Link); !ok {
			return nil, errors.New("the listener is in another process")
		}
	}
	a.hook.mu.Lock()
	defer a.hook.mu.Unlock()
	a.hook.links = append(a.hook.links, a.link)
	return &memoryCarrier{Link: a.link}, nil
}

type memoryCarrier struct {
	*memlink.Link
	socket io.Closer
}

func (c *memoryCarrier) Start(socket io.ReadWriteCloser) { c.socket = socket }

func (c *memoryCarrier) Close(ctx context.Context) error {
	if c.socket != nil {
		_ = c.socket.Close() // it carried nothing
	}
	return c.Link.Close(ctx)
}
