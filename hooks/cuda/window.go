package cuda

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/vaderipc/vader"
)

// A Window is a peer's [Region]. It holds nothing that needs closing: IPC
// handles belong to the Conn.
type Window struct {
	conn   *Conn
	key    vader.Key
	size   int64
	access vader.Access
	grant  atomic.Pointer[grant]
}

// Attach opens a window on a region that the peer made with [Hook.Register].
func (c *Conn) Attach(ctx context.Context, key vader.Key) (*Window, error) {
	if !c.hooked {
		return nil, ErrNoHook
	}
	g, err := c.describe(ctx, key)
	if err != nil {
		c.endIfViolated(err)
		return nil, err
	}
	return c.newWindow(key, g), nil
}

func (c *Conn) newWindow(key vader.Key, g *grant) *Window {
	w := &Window{conn: c, key: key, size: g.Len, access: vader.Access(g.Access)}
	w.grant.Store(g)
	return w
}

func (c *Conn) describe(ctx context.Context, key vader.Key) (*grant, error) {
	reply, err := c.call(ctx, packet{header: header{Op: opDescribe, Key: key}})
	defer c.hook.staging.give(reply.buffer)
	if err != nil {
		return nil, err
	}
	g := new(grant)
	if _, err := decode(reply.payload, g); err != nil {
		return nil, err
	}
	return g, g.check()
}

func (g *grant) check() error {
	if g.Len < 0 || int64(int(g.Len)) != g.Len {
		return violation("a length of %d", int(g.Len))
	}
	return nil
}

// Len returns the region's size in bytes.
func (w *Window) Len() int64 { return w.size }

// Put copies src to the offset. If ctx ends first, part may have been copied.
func (w *Window) Put(ctx context.Context, offset int64, src Memory) error {
	return w.conn.hook.use(ctx, src, func(local span) error { return w.move(ctx, offset, local, opWrite) })
}

// Get fills dst from the offset.
func (w *Window) Get(ctx context.Context, offset int64, dst Memory) error {
	return w.conn.hook.use(ctx, dst, func(local span) error { return w.move(ctx, offset, local, opRead) })
}

func (w *Window) move(ctx context.Context, offset int64, local span, op operation) (err error) {
	defer func() { w.conn.endIfViolated(err) }()
	if err := w.conn.err(); err != nil {
		return err
	}
	if err := checkAccess(w.size, w.access, offset, int64(local.size), op == opWrite); err != nil || local.size == 0 {
		return err
	}
	whyNot, err := w.moveDirect(ctx, offset, local, op)
	if whyNot == "" {
		return err
	}
	if err := w.moveStaged(ctx, offset, local, op); err != nil {
		return err
	}
	w.conn.countStaged(local.size, whyNot)
	return nil
}

// moveDirect makes one device-to-device copy, or says why it cannot.
func (w *Window) moveDirect(ctx context.Context, offset int64, local span, op operation) (whyNot string, err error) {
	c := w.conn
	for g := w.grant.Load(); ; w.grant.Store(g) {
		if s := c.sharingOf(g, local); s != shared {
			return s.String(), nil
		}
		err := c.imports.with(g, local.device, func(region Pointer) error {
			if op == opWrite {
				return local.device.copy(region+Pointer(offset), local.pointer, local.size)
			}
			return local.device.copy(local.pointer, region+Pointer(offset), local.size)
		})
		if ended := c.err(); ended != nil {
			return "", ended // the memory may have gone in mid-copy
		}
		switch {
		case err == nil:
			c.directBytes.Add(uint64(local.size))
			return "", nil
		case errors.Is(err, errCannotOpen):
			return err.Error(), nil
		case !errors.Is(err, errStaleGrant):
			return "", err
		}
		if g, err = c.describe(ctx, w.key); err != nil {
			return "", err
		}
		if g.Len != w.size {
			return "", violation("a new length, %d, for a region", int(g.Len))
		}
	}
}

func (c *Conn) sharingOf(g *grant, local span) sharing {
	switch {
	case local.device == nil:
		return hostMemory
	case c.sharing != shared:
		return c.sharing
	}
	return g.Sharing
}

// moveStaged moves chunks through host memory, several at a time.
func (w *Window) moveStaged(ctx context.Context, offset int64, local span, op operation) error {
	chunks := (local.size-1)/chunkSize + 1
	var next atomic.Int64
	return concurrently(min(chunks, pipelineDepth), func(int) error {
		for {
			i := int(next.Add(1) - 1)
			if i >= chunks {
				return nil
			}
			start := i * chunkSize
			chunk := local.slice(start, min(chunkSize, local.size-start))
			request := header{Op: op, Key: w.key, Offset: offset + int64(start), Len: int64(chunk.size)}
			if err := w.conn.moveChunk(ctx, request, chunk); err != nil {
				next.Store(int64(chunks))
				return err
			}
		}
	})
}

func (c *Conn) moveChunk(ctx context.Context, h header, chunk span) (err error) {
	pool := c.hook.staging
	var request packet
	if h.Op == opWrite {
		if request, err = pool.view(chunk); err != nil {
			return err
		}
		defer pool.give(request.buffer)
	}
	request.header = h
	reply, err := c.call(ctx, request)
	defer pool.give(reply.buffer)
	if err != nil || h.Op == opWrite {
		return err
	}
	if len(reply.payload) != chunk.size {
		return violation("a chunk of %d bytes, not the size asked for", len(reply.payload))
	}
	return unstage(chunk, reply)
}
