package vader

import (
	"context"

	"github.com/vaderipc/vader/single_copy"
)

// A Window is a view of a peer's [Region]. An operation on it is complete when
// it returns, and so is visible to whoever receives a later send. Once the
// connection ends, operations fail as Recv does.
type Window single_copy.Window

// Attach opens a window on the peer's region with that key. The error wraps
// [errors.ErrUnsupported] if Config.SingleCopy allows no mechanism that works.
func (p *Peer) Attach(ctx context.Context, key Key) (*Window, error) {
	w, err := p.memory.Attach(ctx, key)
	return (*Window)(w), err
}

// Put copies src into the region at the offset. If the context ends it, a part
// may have been written.
func (w *Window) Put(ctx context.Context, off int64, src []byte) error {
	return (*single_copy.Window)(w).Put(ctx, off, src)
}

// Get fills dst from the region at the offset.
func (w *Window) Get(ctx context.Context, off int64, dst []byte) error {
	return (*single_copy.Window)(w).Get(ctx, off, dst)
}

// Add atomically adds delta to the 64-bit word at the offset, and returns what
// it held before. The word is in native byte order and aligned to 8 bytes in
// the owner's memory, where sync/atomic may be used on it at the same time.
func (w *Window) Add(ctx context.Context, off int64, delta uint64) (old uint64, err error) {
	return (*single_copy.Window)(w).Atomic(ctx, off, single_copy.Add, delta, 0)
}

// Swap atomically stores new in a word as Add describes it, and returns what it
// held before.
func (w *Window) Swap(ctx context.Context, off int64, new uint64) (old uint64, err error) {
	return (*single_copy.Window)(w).Atomic(ctx, off, single_copy.Swap, new, 0)
}

// CompareAndSwap is a Swap that happens only if the word holds want: that is,
// if old equals want.
func (w *Window) CompareAndSwap(ctx context.Context, off int64, want, new uint64) (old uint64, err error) {
	return (*single_copy.Window)(w).Atomic(ctx, off, single_copy.CompareAndSwap, want, new)
}

// Len returns the region's size in bytes.
func (w *Window) Len() int64 { return (*single_copy.Window)(w).Len() }

// Bytes returns the owner's memory if it came from Alloc and is mapped here,
// else nil. It is valid until the window's Close, whatever becomes of the
// region and its owner. Writing to that of a ReadOnly region faults.
func (w *Window) Bytes() []byte { return (*single_copy.Window)(w).Bytes() }

// Close frees the window, without waiting for the peer. Later operations give
// [net.ErrClosed].
func (w *Window) Close() error { return (*single_copy.Window)(w).Close() }
