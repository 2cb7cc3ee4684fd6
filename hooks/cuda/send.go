package cuda

import (
	"context"
	"errors"
	"fmt"

	"github.com/vaderipc/vader"
)

// PlainLimit is the size up to which a message travels as an ordinary one.
const PlainLimit = 16 << 10

// A larger message is offered. The receiver copies it as it would a region, and
// sends an answer; the sender, who alone decides, sends a verdict. Each offer
// gets one of each, a single byte, even if it is withdrawn before it is read.
const (
	no  byte = 0
	yes byte = 1
)

// Send sends src as one message, for the peer's [Conn.Recv]. Above [PlainLimit]
// it waits for that receive. If ctx ends first, the message is never delivered.
//
// To a peer without the hook, a message of any size is copied to host memory
// and sent as an ordinary one.
func (c *Conn) Send(ctx context.Context, tag vader.Tag, src Memory) error {
	if err := checkTag(tag); err != nil {
		return err
	}
	return c.hook.use(ctx, src, func(s span) error {
		if c.hooked && s.size > PlainLimit {
			return c.sendOffer(ctx, tag, s)
		}
		return c.sendPlain(ctx, tag, s)
	})
}

func (c *Conn) sendPlain(ctx context.Context, tag vader.Tag, s span) error {
	p, err := c.hook.staging.view(s)
	if err != nil {
		return err
	}
	defer c.hook.staging.give(p.buffer)
	if c.hooked && isOffer(p.payload) {
		return c.sendOffer(ctx, tag, s)
	}
	if err := c.peer.Send(ctx, tag, p.payload); err != nil {
		return err
	}
	c.countPlain(s.size)
	return nil
}

func (c *Conn) countPlain(n int) {
	if c.hooked {
		c.countStaged(n, "the message was a plain one")
	} else {
		c.countStaged(n, "the peer does not have the hook")
	}
}

func (c *Conn) sendOffer(ctx context.Context, tag vader.Tag, s span) error {
	r := c.hook.register(s, vader.ReadOnly)
	defer r.revoke()
	o := &offer{Magic: offerMagic, Number: c.offers.Add(1), Key: r.key}
	if err := r.whileOpen(func() error { o.Grant = c.grant(r); return nil }); err != nil {
		return err
	}
	if err := c.peer.Send(ctx, tag, encode(o)); err != nil {
		return err
	}
	copied, err := c.hear(ctx, o.tag(tagAnswer))
	switch {
	case err != nil:
		c.discard(o.tag(tagAnswer))
	case !copied:
		err = fmt.Errorf("cuda: the peer could not read the message's memory: %w", vader.ErrRevoked)
	default:
		if err = c.peer.Send(ctx, o.tag(tagVerdict), []byte{yes}); err == nil {
			return nil
		}
	}
	c.refuse(o.tag(tagVerdict))
	return err
}

// hear waits for an answer or a verdict.
func (c *Conn) hear(ctx context.Context, tag vader.Tag) (bool, error) {
	var word [1]byte
	_, err := c.peer.Recv(ctx, tag, word[:])
	return word[0] == yes, err
}

// discard receives an answer or a verdict that no longer matters, whenever it comes.
func (c *Conn) discard(tag vader.Tag) {
	go c.hear(c.life, tag) //nolint:errcheck // it fails only when the Conn has ended
}

// refuse sends no, without waiting.
func (c *Conn) refuse(tag vader.Tag) {
	if err := c.peer.TrySend(tag, []byte{no}); errors.Is(err, vader.ErrWouldBlock) {
		go c.peer.Send(c.life, tag, []byte{no}) //nolint:errcheck // it fails only when the Conn has ended
	}
}
