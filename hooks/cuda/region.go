package cuda

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/vaderipc/vader"
)

// A Region is memory that peers may put to and get from, given its key.
type Region struct {
	hook   *Hook
	key    vader.Key
	span   span
	access vader.Access

	mu      sync.RWMutex // read-held across each copy made for a peer
	revoked bool
}

// Register opens memory to peers. The owner must have called [Hook.Conn] for a
// peer before that peer's [Conn.Attach] is answered.
func (h *Hook) Register(m Memory, access vader.Access) (r *Region, err error) {
	if access != vader.ReadOnly && access != vader.ReadWrite {
		return nil, fmt.Errorf("cuda: unknown access %d", access)
	}
	err = h.use(context.Background(), m, func(s span) error {
		r = h.register(s, access)
		return nil
	})
	return r, err
}

func (h *Hook) register(s span, access vader.Access) *Region {
	r := &Region{hook: h, span: s, access: access}
	rand.Read(r.key[:])
	h.mu.Lock()
	defer h.mu.Unlock()
	h.regions[r.key] = r
	return r
}

// Key returns the region's key, for [Conn.Attach].
func (r *Region) Key() vader.Key { return r.key }

// Close revokes the region, and waits until every peer has closed its handle
// on the allocation. If it returns nil, no peer reaches the memory through this
// region again. If ctx ends first, keep the memory and call Close again.
func (r *Region) Close(ctx context.Context) error {
	r.revoke()
	return r.hook.recall(ctx, func(base Pointer, _ *Conn) bool { return base == r.span.allocation.base })
}

// Deregister makes the allocation that holds p safe to free. It revokes the
// regions and sends that use it, and waits until every peer has closed its
// handle. Call it before freeing any memory that was sent or registered: peers
// keep handles open to save time. If ctx ends first, keep the memory and call
// Deregister again.
func (h *Hook) Deregister(ctx context.Context, p Pointer) error {
	return h.use(ctx, Device(p, 1), func(s span) error {
		for _, r := range h.regionsIn(s.allocation) {
			r.revoke()
		}
		return h.recall(ctx, func(base Pointer, _ *Conn) bool { return base == s.allocation.base })
	})
}

func (h *Hook) regionsIn(a allocation) (regions []*Region) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.regions {
		if r.span.allocation.base == a.base {
			regions = append(regions, r)
		}
	}
	return regions
}

// revoke stops new grants and copies, and waits for those under way here.
func (r *Region) revoke() {
	r.mu.Lock()
	r.revoked = true
	r.mu.Unlock()

	r.hook.mu.Lock()
	defer r.hook.mu.Unlock()
	delete(r.hook.regions, r.key)
}

// withRegion runs f while the key's region stays open.
func (h *Hook) withRegion(key vader.Key, f func(*Region) error) error {
	h.mu.Lock()
	r := h.regions[key]
	h.mu.Unlock()
	if r == nil {
		return vader.ErrRevoked
	}
	return r.whileOpen(func() error {
		if r.span.device != nil {
			facts, err := h.driver.factsOf(r.span.pointer)
			if err != nil || facts.bufferID != r.span.allocation.id {
				return vader.ErrRevoked // freed without being deregistered
			}
		}
		return f(r)
	})
}

func (r *Region) whileOpen(f func() error) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.revoked {
		return vader.ErrRevoked
	}
	return f()
}

// checkAccess judges an operation on n bytes of a region of the given size.
func checkAccess(size int64, access vader.Access, offset, n int64, write bool) error {
	if write && access != vader.ReadWrite {
		return fmt.Errorf("cuda: put to a read-only region: %w", vader.ErrAccess)
	}
	if offset < 0 || n < 0 || offset > size || n > size-offset {
		return fmt.Errorf("cuda: %d bytes at offset %d of a region of %d: %w", n, offset, size, vader.ErrRange)
	}
	return nil
}
