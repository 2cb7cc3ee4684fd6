package cuda

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/vaderipc/vader"
)

// An export is an allocation whose handle has been given out.
type export struct {
	bufferID uint64
	handle   ipcHandle
	holders  map[*Conn]uint64 // the epoch of each one's latest grant
}

// grant describes an open region to the peer, with an IPC handle if it may have one.
func (c *Conn) grant(r *Region) grant {
	g := grant{Len: int64(r.span.size), Access: uint32(r.access), Sharing: c.sharing}
	a := r.span.allocation
	switch {
	case r.span.device == nil:
		g.Sharing = hostMemory
	case !a.ipc:
		g.Sharing = notExportable
	}
	if g.Sharing != shared {
		return g
	}

	h := c.hook
	h.mu.Lock()
	defer h.mu.Unlock()
	e, err := h.export(r.span)
	if err != nil || c.closing {
		g.Sharing = notExportable
		return g
	}
	e.holders[c] = c.epoch
	g.Epoch, g.Base, g.BufferID, g.Offset, g.Handle = c.epoch, a.base, a.id, uint64(r.span.pointer-a.base), e.handle
	return g
}

// export finds or makes the export of the span's allocation. The caller holds h.mu.
func (h *Hook) export(s span) (*export, error) {
	e := h.exports[s.allocation.base]
	if e != nil && e.bufferID == s.allocation.id {
		return e, nil
	}
	handle, err := s.device.exportHandle(s.allocation)
	if err != nil {
		return nil, err
	}
	if e == nil {
		e = &export{holders: map[*Conn]uint64{}}
		h.exports[s.allocation.base] = e
	}
	e.bufferID, e.handle = s.allocation.id, handle
	return e, nil
}

// A notice tells one peer to close its handle on one allocation.
type notice struct {
	conn  *Conn
	base  Pointer
	epoch uint64
}

// recall has the chosen holders close their handles, and waits until they have.
func (h *Hook) recall(ctx context.Context, chosen func(base Pointer, holder *Conn) bool) error {
	notices := h.notices(chosen)
	return concurrently(len(notices), func(i int) error {
		n := notices[i]
		_, err := n.conn.call(ctx, packet{header: header{Op: opForget, Base: n.base, Epoch: n.epoch}})
		if err == nil || !errors.Is(err, ctx.Err()) {
			h.discharge(n) // asking again would learn no more
		}
		if err == nil || peerIsGone(err) {
			return nil
		}
		return fmt.Errorf("cuda: a peer has not confirmed closing its handle on %#x: %w", uint64(n.base), err)
	})
}

// notices starts a new epoch for each chosen holder. That voids the grants
// still on their way to it, which it might otherwise open after acknowledging.
func (h *Hook) notices(chosen func(Pointer, *Conn) bool) (notices []notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for base, e := range h.exports {
		for c := range e.holders {
			if chosen(base, c) {
				c.epoch++
				notices = append(notices, notice{c, base, c.epoch})
			}
		}
	}
	return notices
}

// discharge drops the holder, unless it has had another grant since the notice.
func (h *Hook) discharge(n notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.exports[n.base]
	if e == nil {
		return
	}
	if e.holders[n.conn] < n.epoch {
		delete(e.holders, n.conn)
	}
	if len(e.holders) == 0 {
		delete(h.exports, n.base)
	}
}

// peerIsGone reports whether the peer closed or died, and so holds no handle.
func peerIsGone(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, vader.ErrPeerLost) }
