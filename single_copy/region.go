package single_copy

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/xpmem"
)

// A Region is memory that peers who know its key may reach. It is safe for
// concurrent use.
type Region struct {
	registry *Registry
	key      remote.Key
	writable bool

	use     sync.RWMutex // read-held while the library touches mem for a peer
	revoked bool
	mem     []byte
	segment *shm.Segment // nil unless mem is a memory file's

	// Guarded by registry.mu.
	file     *os.File
	exported *xpmem.Segment
	bindings map[binding]struct{}
}

// Key returns the region's random name.
func (r *Region) Key() remote.Key { return r.key }

// Bytes returns the region's memory, or nil after Close.
func (r *Region) Bytes() []byte {
	r.use.RLock()
	defer r.use.RUnlock()
	return r.mem
}

// Close revokes the key and waits for peers that are in mid-write. If one has
// not finished within the timeout, the memory is kept, the error wraps
// [os.ErrDeadlineExceeded], and Close may be called again.
func (r *Region) Close(timeout time.Duration) error {
	r.use.Lock()
	r.revoked = true
	r.use.Unlock()

	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if done, err := r.withdraw(); done {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("vader: closing a region: a peer has stalled in mid-write, so the memory stays pinned: %w",
				os.ErrDeadlineExceeded)
		}
		time.Sleep(pause)
	}
}

// pinned keeps alive the regions that a stalled peer may yet write to, even if
// the program drops them and their endpoint.
var pinned sync.Map

// withdraw revokes the region's grants, and frees it if no writer is left.
func (r *Region) withdraw() (done bool, err error) {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	delete(r.registry.regions, r.key)
	withdraw(maps.Keys(r.bindings), grantRevoked)
	if len(r.bindings) > 0 {
		pinned.Store(r, nil)
		return false, nil
	}
	pinned.Delete(r)
	return true, r.free()
}

func (r *Region) free() (err error) {
	r.use.Lock()
	defer r.use.Unlock()
	closeFile(&r.file)
	if r.exported != nil {
		err = r.exported.Close()
	}
	if r.segment != nil {
		r.registry.mappedBytes.Add(-int64(len(r.mem)))
		err = errors.Join(err, r.segment.Close())
	}
	r.mem, r.segment, r.exported = nil, nil, nil
	return err
}

// fences reports whether closing a grant on the region takes a fence of the peers.
// The caller holds registry.mu.
func (r *Region) fences() bool { return r.writable && r.segment != nil && canFence() }

// export returns the id of the region's XPMEM segment, or 0 if the driver made
// none. It reports false if the memory does not suit XPMEM. The caller holds
// registry.mu.
func (r *Region) export() (id int64, suits bool) {
	if r.exported == nil {
		var err error
		if r.exported, err = xpmem.Export(r.mem); err != nil {
			return 0, !errors.Is(err, xpmem.ErrProtected)
		}
	}
	return r.exported.Handle().ID, true
}
