package single_copy

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/shm"
)

// A Registry is an endpoint's regions. It is safe for concurrent use.
type Registry struct {
	allowed     mechanisms
	card        func() Card
	logger      *slog.Logger
	warned      [NumMechanisms]sync.Once
	mappedBytes atomic.Int64

	mu      sync.Mutex             // also guards every grant table and the bindings to it
	regions map[remote.Key]*Region // nil once closed
	orphans map[*ownedTable]struct{}
}

// NewRegistry fails if a mechanism that was demanded cannot work here.
func NewRegistry(selection Selection, logger *slog.Logger) (*Registry, error) {
	r := &Registry{
		logger:  logger,
		regions: map[remote.Key]*Region{},
		orphans: map[*ownedTable]struct{}{},
	}
	for m := range NumMechanisms {
		if selection.Allows(m.String()) {
			r.allowed.add(m)
		}
		if selection.Names(m.String()) {
			if err := Probe(m); err != nil {
				return nil, &unavailableError{fmt.Sprintf("%v was demanded, but %v", m, err)}
			}
		}
	}
	r.card = sync.OnceValue(func() Card { return newCard(r.allowed) })
	return r, nil
}

// Alloc makes a zeroed region that peers on this host can map. Outside Linux
// it is ordinary memory.
func (r *Registry) Alloc(size int, writable bool) (*Region, error) {
	if size < 0 {
		return nil, fmt.Errorf("%w: a region of %d bytes", ErrRange, size)
	}
	region := &Region{registry: r, writable: writable}
	if size > 0 {
		var err error
		region.segment, region.file, err = shm.Create("vader-region", size, access(writable))
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			region.mem = make([]byte, size+wordSize)[:size:size] // padded, to be aligned
		case err != nil:
			return nil, fmt.Errorf("vader: allocating a region of %d bytes: %w", size, err)
		default:
			region.mem = region.segment.Bytes()
			r.mappedBytes.Add(int64(size))
		}
	}
	return r.add(region)
}

// Register makes a region of any memory.
func (r *Registry) Register(mem []byte, writable bool) (*Region, error) {
	return r.add(&Region{registry: r, mem: mem, writable: writable})
}

func access(writable bool) shm.Access {
	if writable {
		return shm.ReadWrite
	}
	return shm.ReadOnly
}

func (r *Registry) add(region *Region) (*Region, error) {
	_, _ = rand.Read(region.key[:]) // never fails
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.regions == nil {
		return nil, errors.Join(errClosed, region.free())
	}
	r.regions[region.key] = region
	return region, nil
}

// MappedBytes returns the total size of the open regions from Alloc.
func (r *Registry) MappedBytes() int64 { return r.mappedBytes.Load() }

// Close forgets every key and refuses new regions. The memory of each region
// stays valid until its own Close.
func (r *Registry) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, region := range r.regions {
		closeFile(&region.file)
	}
	r.regions = nil
	r.sweepOrphans()
}

func closeFile(file **os.File) {
	if *file != nil {
		_ = (*file).Close() // a memory file has nothing to flush
		*file = nil
	}
}

// warn logs, once for each mechanism, that a peer had to do without it.
func (r *Registry) warn(m Mechanism, reason error) {
	r.warned[m].Do(func() {
		r.logger.Warn("vader: a single-copy mechanism was refused for a peer", "mechanism", m.String(), "reason", reason)
	})
}

// An unavailableError says that no allowed mechanism works.
type unavailableError struct{ reason string }

func (e *unavailableError) Error() string { return "vader: single copy: " + e.reason }
func (e *unavailableError) Unwrap() error { return errors.ErrUnsupported }
