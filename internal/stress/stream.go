package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

// A message is what must come next on a stream.
type message struct {
	tag  vader.Tag
	seed uint64
	size int
}

// script returns the messages that the dialer, or the listener, sends with a tag.
func (c *conversation) script(byDialer bool, tag vader.Tag) []message {
	stream := uint64(tag) << 1
	if byDialer {
		stream++
	}
	random := rand.New(rand.NewPCG(c.seed, stream))
	messages, limit := make([]message, random.IntN(1<<random.IntN(13))), c.MaxSize
	if len(messages) > 256 { // long streams are there to lap the rings
		limit = min(limit, 4<<10)
	}
	for i := range messages {
		messages[i] = message{tag, random.Uint64(), randomSize(random, limit)}
	}
	return messages
}

func counter(counts []byte, tag vader.Tag) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&counts[4*tag]))
}

func grow(buf []byte, size int) []byte {
	if cap(buf) < size {
		return make([]byte, size)
	}
	return buf[:size]
}

// sendStream repeats a cancelled send, so one that was delivered all the same arrives twice.
func (c *conversation) sendStream(ctx context.Context, tag vader.Tag) error {
	var buf []byte
	for i, m := range c.script(c.dialer, tag) {
		buf = grow(buf, m.size)
		pattern.Fill(buf, m.seed)
		if err := c.insist(ctx, func(ctx context.Context) error { return c.send(ctx, tag, buf) }); err != nil {
			return fmt.Errorf("send %d of %d bytes with tag %d: %w", i, m.size, tag, err)
		}
		counter(c.sent, tag).Add(1)
	}
	return nil
}

func (c *conversation) send(ctx context.Context, tag vader.Tag, data []byte) error {
	switch rand.IntN(6) {
	case 0:
		cut := rand.IntN(len(data) + 1)
		return c.peer.SendVec(ctx, tag, data[:cut], data[cut:])
	case 1:
		b, err := c.peer.Loan(ctx, len(data))
		if err != nil {
			return err
		}
		return c.peer.SendBuffer(ctx, tag, b, copy(b.Bytes(), data))
	case 2:
		if err := c.peer.TrySend(tag, data); !errors.Is(err, vader.ErrWouldBlock) {
			return err
		}
	}
	return c.peer.Send(ctx, tag, data)
}

func (c *conversation) receiveStream(ctx context.Context, tag vader.Tag) error {
	var buf []byte
	for i, m := range c.script(!c.dialer, tag) {
		buf = grow(buf, m.size)
		err := c.insist(ctx, func(ctx context.Context) error { return c.receive(ctx, m, buf) })
		if errors.Is(err, vader.ErrPeerLost) && c.sentByOther != nil {
			if sent := counter(c.sentByOther, tag).Load(); int(sent) > i {
				return fmt.Errorf("a killed peer had sent %d messages with tag %d, and %d came", sent, tag, i)
			}
		}
		if err != nil {
			return fmt.Errorf("receive %d of %d bytes with tag %d: %w", i, m.size, tag, err)
		}
		c.count(Counts{Messages: 1, Bytes: uint64(m.size)})
	}
	return nil
}

func (c *conversation) receive(ctx context.Context, m message, buf []byte) error {
	switch rand.IntN(6) {
	case 0:
		b, status, err := c.peer.RecvBuffer(ctx, m.tag)
		defer b.Release()
		return m.check(b.Bytes(), status, err)
	case 1:
		if status, err := c.peer.TryRecv(m.tag, buf); !errors.Is(err, vader.ErrWouldBlock) {
			return m.check(buf, status, err)
		}
	case 2:
		if status, err := c.peer.Recv(ctx, m.tag, buf[:m.size/2]); !errors.Is(err, io.ErrShortBuffer) {
			return m.check(buf, status, err)
		}
	}
	status, err := c.peer.Recv(ctx, m.tag, buf)
	return m.check(buf, status, err)
}

func (m message) check(data []byte, status vader.Status, err error) error {
	if err != nil {
		return err
	}
	if status.Tag != m.tag || status.Len != m.size || len(data) != m.size {
		return fmt.Errorf("%d bytes with tag %d came instead", status.Len, status.Tag)
	}
	return pattern.Check(data, m.seed)
}
