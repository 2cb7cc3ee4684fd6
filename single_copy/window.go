package single_copy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/shm"
)

// A piece is what moves between two looks at the context and the grant. Go's
// copy bypasses the cache from 1 MiB, which pays only for a transfer that would
// not fit there.
const (
	pieceSize         = 512 << 10
	uncachedPieceSize = 2 << 20
	uncachedFrom      = 8 << 20
)

// A Window is a view of a peer's region. It is safe for concurrent use.
//
// An operation of one piece on a mapped window takes a seat. Anything else, and
// anything out of the ordinary, goes the general way.
type Window struct {
	seats       []seat      // nil unless the window is mapped
	seated      atomic.Bool // until it is shut
	mem         []byte
	grant       *grant
	writable    bool
	ownerFences bool

	peer      *Peer
	key       remote.Key
	size      int64
	address   uint64 // in the owner, or at least aligned like that
	slot      int
	mechanism Mechanism             // the best at Attach
	failure   atomic.Pointer[error] // set once the window or its connection is closed

	mu      sync.RWMutex // read-held while using direct or grant
	direct  reach        // nil if all is emulated
	segment *shm.Segment
}

// Len returns the region's size.
func (w *Window) Len() int64 { return w.size }

// Bytes returns the region's memory if it is mapped here and the window is not
// closed, else nil.
func (w *Window) Bytes() []byte {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.segment == nil {
		return nil
	}
	return w.mem
}

// Put copies src into the region.
func (w *Window) Put(ctx context.Context, offset int64, src []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(src) <= pieceSize && w.writable && w.maps(offset, len(src)) {
		if s := w.sit(true); s != nil {
			if len(src) == wordSize {
				*(*[wordSize]byte)(w.mem[offset:]) = [wordSize]byte(src)
			} else {
				cpu.Copy(w.mem[offset:], src)
			}
			s.tallies.moves[kindPut].countAlone(len(src))
			s.leave()
			return nil
		}
	}
	return w.move(ctx, offset, src, kindPut)
}

// Get fills dst from the region.
func (w *Window) Get(ctx context.Context, offset int64, dst []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(dst) <= pieceSize && w.maps(offset, len(dst)) {
		if s := w.sit(false); s != nil {
			if len(dst) == wordSize {
				*(*[wordSize]byte)(dst) = [wordSize]byte(w.mem[offset:])
			} else {
				cpu.Copy(dst, w.mem[offset:])
			}
			s.tallies.moves[kindGet].countAlone(len(dst))
			s.leave()
			return nil
		}
	}
	return w.move(ctx, offset, dst, kindGet)
}

// Atomic applies an operation to the aligned word at the offset, and returns
// what the word held before.
func (w *Window) Atomic(ctx context.Context, offset int64, op Op, a, b uint64) (old uint64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if offset&(wordSize-1) == 0 && w.writable && w.maps(offset, wordSize) {
		if s := w.sit(true); s != nil {
			old = apply(wordAt(w.mem, offset), op, a, b)
			storeRelease(&s.tallies.atomics, s.tallies.atomics.Load()+1)
			s.leave()
			return old, nil
		}
	}
	return w.generalAtomic(ctx, offset, op, a, b)
}

func (w *Window) maps(offset int64, n int) bool { return w.mem != nil && within(offset, n, w.size) }

// check refuses an operation before it changes anything.
func (w *Window) check(offset int64, n int, write bool) error {
	switch failure := w.failure.Load(); {
	case failure != nil:
		return *failure
	case write && !w.writable:
		return errReadOnly
	case !within(offset, n, w.size):
		return fmt.Errorf("%w: %d bytes at offset %d of a region of %d", ErrRange, n, offset, w.size)
	}
	return nil
}

// shut fails later operations with the cause, waits for those that are using
// the region directly, and gives up the grant.
func (w *Window) shut(cause error) {
	w.failure.CompareAndSwap(nil, &cause)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unseat()
	if w.direct != nil {
		_ = w.direct.close() // fails only if the memory has gone already
		w.direct = nil
	}
	w.peer.dismiss(w)
}

// Close frees the window, and unmaps what Bytes returned. It does not wait for
// the owner. Closing again does nothing.
func (w *Window) Close() error {
	w.failure.Store(&errWindowClosed)
	w.shut(errWindowClosed)
	w.mu.Lock()
	defer w.mu.Unlock()
	segment := w.segment
	if w.segment = nil; segment == nil {
		return nil
	}
	return segment.Close()
}
