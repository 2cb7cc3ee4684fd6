package cuda

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
)

// maxImports is the most handles that stay open on one peer's memory.
const maxImports = 256

var (
	errStaleGrant = errors.New("cuda: stale grant")
	errCannotOpen = errors.New("the peer's handle cannot be opened")
)

// imports caches the handles opened on one peer's allocations.
type imports struct {
	inProcess bool // a process cannot open its own handles, and need not
	opens     atomic.Uint64
	clock     atomic.Uint64

	mu      sync.RWMutex // read-held across each copy
	epoch   uint64       // grants from before it are void
	entries map[importKey]*imported
}

type importKey struct {
	base   Pointer // in the peer
	device *device // in whose context it is open
}

type imported struct {
	bufferID uint64
	base     Pointer // here
	size     uint64
	err      error // why it is not open; kept so that a failure is paid for once
	lastUse  atomic.Uint64
}

// with runs f on the address here of the granted region, which stays mapped meanwhile.
func (m *imports) with(g *grant, d *device, f func(Pointer) error) error {
	for {
		if found, err := m.withCached(g, d, f); found {
			return err
		}
		m.open(g, d)
	}
}

func (m *imports) withCached(g *grant, d *device, f func(Pointer) error) (found bool, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	e := m.entries[importKey{g.Base, d}]
	switch {
	case m.isVoid(g):
		return true, errStaleGrant
	case e == nil || e.bufferID != g.BufferID:
		return false, nil
	case e.err != nil:
		return true, e.err
	case g.Offset > e.size || uint64(g.Len) > e.size-g.Offset:
		return true, violation("a region that overruns its allocation of %d bytes", int(e.size))
	}
	e.lastUse.Store(m.clock.Add(1))
	return true, f(e.base + Pointer(g.Offset))
}

func (m *imports) isVoid(g *grant) bool { return g.Epoch < m.epoch || m.entries == nil }

func (m *imports) open(g *grant, d *device) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := importKey{g.Base, d}
	if e := m.entries[key]; m.isVoid(g) || e != nil && e.bufferID == g.BufferID {
		return
	}
	// The peer may have reused the address, and the driver refuses the new
	// handle while the old one is open. Nobody waits for that one to close.
	_ = m.closeIf(func(k importKey, e *imported) bool { return k.base == g.Base && e.bufferID != g.BufferID })
	if len(m.entries) >= maxImports {
		m.closeOldest()
	}
	e := &imported{bufferID: g.BufferID}
	if err := m.mapAllocation(e, g, d); err != nil {
		e.err = fmt.Errorf("%w: %w", errCannotOpen, err)
	}
	e.lastUse.Store(m.clock.Add(1))
	m.entries[key] = e
}

func (m *imports) mapAllocation(e *imported, g *grant, d *device) (err error) {
	if !m.inProcess {
		if e.base, e.size, err = d.openHandle(g.Handle); err == nil {
			m.opens.Add(1)
		}
		return err
	}
	_, a, err := d.driver.allocationAt(g.Base)
	if err == nil && a.id != g.BufferID {
		return ErrNotDevice
	}
	e.base, e.size = a.base, a.size
	return err
}

func (m *imports) closeOldest() {
	oldest := uint64(math.MaxUint64)
	for _, e := range m.entries {
		oldest = min(oldest, e.lastUse.Load())
	}
	_ = m.closeIf(func(_ importKey, e *imported) bool { return e.lastUse.Load() == oldest }) // only to make room
}

func (m *imports) closeIf(chosen func(importKey, *imported) bool) (err error) {
	for key, e := range m.entries {
		if !chosen(key, e) {
			continue
		}
		delete(m.entries, key)
		if m.holdsHandle(e) {
			err = errors.Join(err, key.device.closeHandle(e.base))
		}
	}
	return err
}

func (m *imports) holdsHandle(e *imported) bool { return e.err == nil && !m.inProcess }

// forget closes one allocation, once the copies under way have ended.
func (m *imports) forget(base Pointer, epoch uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.epoch = max(m.epoch, epoch)
	return m.closeIf(func(key importKey, _ *imported) bool { return key.base == base })
}

// close closes every handle, and voids every grant.
func (m *imports) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.closeIf(func(importKey, *imported) bool { return true })
	m.entries = nil
	return err
}

func (m *imports) countOpen() (n int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, e := range m.entries {
		if m.holdsHandle(e) {
			n++
		}
	}
	return n
}
