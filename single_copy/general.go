package single_copy

import (
	"context"
	"errors"

	"github.com/vaderipc/vader/internal/remote"
)

// errAsk means that an operation did not complete directly, so the owner is
// to be asked.
var errAsk = errors.New("ask the owner")

// move is a put or a get of any size, by any mechanism.
func (w *Window) move(ctx context.Context, offset int64, data []byte, k kind) error {
	if err := w.check(offset, len(data), k == kindPut); err != nil {
		return err
	}
	var m Mechanism
	var err error
	switch {
	case w.mechanism == Emulated:
		m, err = Emulated, w.emulate(ctx, offset, data, k == kindPut)
	case w.mechanism == CMA && w.peer.registry.allowed.has(Emulated) && len(data) > 0:
		m, err = w.moveFaster(ctx, offset, data, k)
	default:
		m, err = w.moveDirectly(ctx, offset, data, k == kindPut)
	}
	if err == nil {
		w.peer.tallies[m].moves[k].count(len(data))
	}
	return err
}

// moveDirectly moves data directly for as long as that works, has the owner move the
// rest, and returns the mechanism that finished.
func (w *Window) moveDirectly(ctx context.Context, offset int64, data []byte, put bool) (Mechanism, error) {
	step := pieceSize
	if len(data) >= uncachedFrom {
		step = uncachedPieceSize
	}
	for {
		piece := data[:min(len(data), step)]
		m, err := w.directly(put, func(r reach) error { return r.move(offset, piece, put) })
		if err == errAsk {
			return Emulated, w.emulate(ctx, offset, data, put)
		}
		if err != nil || len(piece) == len(data) {
			return m, err
		}
		if err := ctx.Err(); err != nil {
			return m, err
		}
		offset, data = offset+int64(step), data[step:]
	}
}

// directly runs an operation under the grant. It returns errAsk if the window
// has no direct mechanism or that failed.
func (w *Window) directly(write bool, operate func(reach) error) (Mechanism, error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if failure := w.failure.Load(); failure != nil {
		return 0, *failure
	}
	if w.direct == nil {
		return 0, errAsk
	}
	g := w.grant
	if write {
		g.crowd.Add(1) // pairs with the owner's load in writing
		defer g.crowd.Add(^uint64(0))
	}
	state := g.state.Load()
	if state == grantOpen {
		err := operate(w.direct)
		if !write {
			// The owner does not wait for readers, so it may have reused the memory.
			state = g.state.Add(0) // a load that the reads cannot pass
		}
		if err == nil && state == grantOpen {
			return w.mechanism, nil
		}
	}
	if state == grantRevoked {
		return 0, ErrRevoked
	}
	return 0, errAsk
}

func (w *Window) emulate(ctx context.Context, offset int64, data []byte, put bool) error {
	switch {
	case len(data) == 0:
		return w.verify(ctx)
	case !w.peer.registry.allowed.has(Emulated):
		return w.diagnose(ctx)
	}
	return verdict(w.peer.caller.Move(ctx, w.key, offset, data, put))
}

// verify asks whether the owner still has the region.
func (w *Window) verify(ctx context.Context) error {
	reply, err := w.peer.caller.Call(ctx, remote.Request{Op: opAttach, Key: w.key, Offset: noSlot})
	closeFile(&reply.File)
	return verdict(reply.Status, err)
}

// diagnose says why the region is out of reach when emulation is excluded.
func (w *Window) diagnose(ctx context.Context) error {
	if err := w.verify(ctx); err != nil {
		return err
	}
	if w.mechanism == XPMEM || w.mechanism == CMA && w.peer.refused(CMA) == nil {
		return errBadMemory
	}
	const rules = "no allowed mechanism reaches the region (mapped needs Alloc, xpmem needs ReadWrite): "
	return &unavailableError{rules + w.peer.Report().Reason}
}

// generalAtomic runs an atomic here if the memory is mapped, else at the owner.
func (w *Window) generalAtomic(ctx context.Context, offset int64, op Op, a, b uint64) (old uint64, err error) {
	if err := w.check(offset, wordSize, true); err != nil {
		return 0, err
	}
	if (w.address+uint64(offset))%wordSize != 0 {
		return 0, errMisaligned
	}
	m, err := Emulated, errAsk
	if w.mechanism < CMA {
		m, err = w.directly(true, func(r reach) (err error) {
			old, err = r.atomic(offset, op, a, b)
			return err
		})
	}
	if err == errAsk {
		var reply remote.Reply
		reply, err = w.peer.caller.Call(ctx, remote.Request{Op: uint8(op), Key: w.key, Offset: offset, Args: [2]uint64{a, b}})
		closeFile(&reply.File)
		m, old, err = Emulated, reply.Values[0], verdict(reply.Status, err)
	}
	if err != nil {
		return 0, err
	}
	w.peer.tallies[m].atomics.Add(1)
	return old, nil
}
