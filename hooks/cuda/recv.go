package cuda

import (
	"context"
	"errors"
	"io"

	"github.com/vaderipc/vader"
)

var (
	errWithdrawn = errors.New("cuda: message withdrawn") // so the next one is due
	errLost      = errors.New("cuda: a message could not be kept for the next receive")
)

// A message has been taken from the peer, and not yet delivered.
type message struct {
	vader.Status
	order  uint64
	buffer vader.Buffer // holds data, for a plain message
	data   []byte       // the whole message, if it is in host memory
	offer  *offer       // not nil until the verdict is in
	copied bool         // the offer has been answered with yes
}

// Recv receives the next message with the tag into dst. It takes messages from
// the peer's [Conn.Send] and ordinary ones alike. If dst is too short it returns
// io.ErrShortBuffer and the Status. Then, or if ctx ends, the message is kept
// for the next Recv on this Conn that matches it.
func (c *Conn) Recv(ctx context.Context, tag vader.Tag, dst Memory) (got vader.Status, err error) {
	if err := checkTag(tag); err != nil {
		return got, err
	}
	err = c.hook.use(ctx, dst, func(s span) error {
		for {
			m, err := c.next(ctx, tag)
			if err != nil {
				c.endIfViolated(err)
				return err
			}
			if err = c.deliver(ctx, m, s); errors.Is(err, errWithdrawn) {
				continue
			}
			if got = m.Status; err == nil || errors.Is(err, errLost) {
				m.buffer.Release()
			} else {
				c.held.put(m)
			}
			return err
		}
	})
	return got, err
}

// next returns a held message with the tag, or else waits for one from the peer.
func (c *Conn) next(ctx context.Context, tag vader.Tag) (*message, error) {
	for {
		wait, interrupt := context.WithCancel(ctx)
		if m := c.held.takeOrWatch(tag, &interrupt); m != nil {
			interrupt()
			return m, nil
		}
		buffer, got, err := c.peer.RecvBuffer(wait, tag)
		order := c.held.unwatch(&interrupt)
		interrupt()
		if err == nil {
			return newMessage(buffer, got, order, c.hooked)
		}
		if !errors.Is(err, context.Canceled) || ctx.Err() != nil {
			return nil, err
		}
	}
}

func newMessage(buffer vader.Buffer, got vader.Status, order uint64, hooked bool) (*message, error) {
	if !hooked || !isOffer(buffer.Bytes()) {
		return &message{Status: got, order: order, buffer: buffer, data: buffer.Bytes()}, nil
	}
	defer buffer.Release()
	m := &message{Status: got, order: order, offer: new(offer)}
	if _, err := decode(buffer.Bytes(), m.offer); err != nil {
		return nil, err
	}
	m.Len = int(m.offer.Grant.Len)
	if err := m.offer.Grant.check(); err != nil {
		return nil, err
	}
	return m, nil
}

// deliver leaves m fit to be delivered again if it fails.
func (c *Conn) deliver(ctx context.Context, m *message, dst span) error {
	if m.offer != nil && !m.copied {
		return c.takeOffer(ctx, m, dst)
	}
	if m.offer != nil {
		if err := c.awaitVerdict(ctx, m); err != nil {
			return err
		}
	}
	if m.Len > dst.size {
		return io.ErrShortBuffer
	}
	if err := copySpan(dst, hostSpan(m.data)); err != nil {
		return err
	}
	if !m.copied {
		c.countPlain(m.Len)
	}
	return nil
}

func (c *Conn) takeOffer(ctx context.Context, m *message, dst span) error {
	o := m.offer
	// A verdict that comes before the answer can only be no.
	if _, err := c.peer.TryRecv(o.tag(tagVerdict), make([]byte, 1)); !errors.Is(err, vader.ErrWouldBlock) {
		c.refuse(o.tag(tagAnswer))
		return errWithdrawn
	}
	if m.Len > dst.size {
		return io.ErrShortBuffer
	}
	dst = dst.slice(0, m.Len)
	err := c.newWindow(o.Key, &o.Grant).move(ctx, 0, dst, opRead)
	if err == nil {
		err = c.peer.Send(ctx, o.tag(tagAnswer), []byte{yes})
	}
	if errors.Is(err, vader.ErrRevoked) || errors.Is(err, errPeerDriver) || peerIsGone(err) {
		c.refuse(o.tag(tagAnswer))
		c.discard(o.tag(tagVerdict))
		return errWithdrawn
	}
	if err != nil {
		return err
	}

	m.copied = true
	if err = c.awaitVerdict(ctx, m); err == nil || errors.Is(err, errWithdrawn) {
		return err
	}
	// The sender may yet say yes and reuse its memory, so dst has the only copy.
	m.data = make([]byte, m.Len)
	if saving := copySpan(hostSpan(m.data), dst); saving != nil {
		c.end(saving) // a message is lost, so no later one may be delivered
		return errors.Join(errLost, saving)
	}
	return err
}

func (c *Conn) awaitVerdict(ctx context.Context, m *message) error {
	sent, err := c.hear(ctx, m.offer.tag(tagVerdict))
	switch {
	case err != nil && !peerIsGone(err):
		return err
	case !sent:
		return errWithdrawn
	}
	m.offer = nil
	return nil
}
