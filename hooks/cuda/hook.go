package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/internal/gpu"
	"github.com/vaderipc/vader/transport"
)

// Name is the hook's name.
const Name = "cuda"

var (
	// ErrNoDriver means that the CUDA driver is missing, too old or has no GPU.
	ErrNoDriver = errors.New("cuda: no usable driver")
	// ErrNotDevice means that a Pointer is not in a live GPU allocation.
	ErrNotDevice = errors.New("cuda: not device memory")
	// ErrNoHook means that the peer's Config.Hooks lacks this hook.
	ErrNoHook = errors.New("cuda: the peer does not have the hook")

	errClosed = fmt.Errorf("cuda: %w", net.ErrClosed)
	errNoLink = errors.New("it moves GPU memory, and is not a transport")
)

// Config sets up a Hook. The zero Config suits most programs.
type Config struct {
	// Library is the driver's name or path. Empty means libcuda.so.1.
	Library string
	// NoIPC sends everything through host memory. An IPC handle lets a peer's
	// process read and write the whole allocation, whatever the region's bounds.
	NoIPC bool
}

// A Hook is the CUDA driver, ready to move memory. List it in
// vader.Config.Hooks, so that peers know of it. All methods of this package
// are safe for concurrent use.
type Hook struct {
	driver  *driver
	staging staging
	noIPC   bool
	users   sync.WaitGroup // calls and goroutines that may use the driver

	mu      sync.Mutex
	closed  bool
	conns   map[*vader.Peer]*Conn
	regions map[vader.Key]*Region
	exports map[Pointer]*export // by base
}

// Open loads the driver. Without a usable one it returns [ErrNoDriver] and the cause.
func Open(cfg Config) (*Hook, error) {
	d, err := loadDriver(cmp.Or(cfg.Library, "libcuda.so.1"))
	if err != nil {
		return nil, err
	}
	gpu.OpenHooks.Add(1)
	return &Hook{
		driver:  d,
		staging: make(staging, idleBuffers),
		noIPC:   cfg.NoIPC,
		conns:   map[*vader.Peer]*Conn{},
		regions: map[vader.Key]*Region{},
		exports: map[Pointer]*export{},
	}, nil
}

// Name returns [Name].
func (h *Hook) Name() string { return Name }

// Probe returns nil until the hook is closed.
func (h *Hook) Probe() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errClosed
	}
	return nil
}

// Accepts declines every route: the hook works over whichever link a peer has.
func (h *Hook) Accepts(transport.Route) error { return errNoLink }

// Prepare fails, as [Hook.Accepts] does.
func (h *Hook) Prepare(context.Context, transport.Route) (transport.Attempt, error) {
	return nil, errNoLink
}

// String gives the driver's version and the number of GPUs.
func (h *Hook) String() string {
	return fmt.Sprintf("CUDA %s, GPUs: %d", versionText(h.driver.version), len(h.driver.devices))
}

// enter keeps the driver open until h.users.Done.
func (h *Hook) enter() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errClosed
	}
	h.users.Add(1)
	return nil
}

// use checks the memory, and runs f with the driver held open.
func (h *Hook) use(ctx context.Context, m Memory, f func(span) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := h.enter(); err != nil {
		return err
	}
	defer h.users.Done()
	s, err := h.driver.resolve(m)
	if err != nil {
		return err
	}
	return f(s)
}

// Close closes every Conn, as [Conn.Close] does, and frees what the hook holds
// in the driver. If it returns nil, all memory may be freed. Call it before
// closing the endpoint, which carries the peers' acknowledgements.
func (h *Hook) Close(ctx context.Context) error {
	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return nil
	}
	h.closed = true
	conns := slices.Collect(maps.Values(h.conns))
	h.mu.Unlock()

	err := concurrently(len(conns), func(i int) error { return conns[i].Close(ctx) })
	h.users.Wait()
	err = errors.Join(err, h.recall(ctx, func(Pointer, *Conn) bool { return true }), h.staging.close())
	for i := range h.driver.devices {
		err = errors.Join(err, h.driver.devices[i].close())
	}
	gpu.OpenHooks.Add(-1)
	return err
}

// concurrently runs f(0) to f(n-1) at once, and returns one of their errors.
func concurrently(n int, f func(int) error) error {
	if n == 0 {
		return nil
	}
	errs := make([]error, n)
	var others sync.WaitGroup
	for i := 1; i < n; i++ {
		others.Go(func() { errs[i] = f(i) })
	}
	errs[0] = f(0)
	others.Wait()
	return cmp.Or(errs...)
}
