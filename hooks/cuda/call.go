package cuda

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/vaderipc/vader"
)

// calls are the requests that await a reply.
type calls struct {
	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan packet
}

func (c *calls) add() (id uint64, reply chan packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	reply = make(chan packet, 1)
	c.waiting[c.lastID] = reply
	return c.lastID, reply
}

func (c *calls) remove(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
}

// deliver reports whether a call still wanted the reply.
func (c *calls) deliver(reply packet) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter, ok := c.waiting[reply.ID]
	if ok {
		delete(c.waiting, reply.ID)
		waiter <- reply
	}
	return ok
}

// call sends a request and waits for its reply. The caller gives back the
// buffers of both.
func (c *Conn) call(ctx context.Context, request packet) (packet, error) {
	if err := c.err(); err != nil {
		return packet{}, err
	}
	id, replies := c.calls.add()
	request.ID = id
	err := c.sendPacket(ctx, tagRequest, request)
	if err == nil {
		select {
		case reply := <-replies:
			return reply, statusErrors[reply.Status]
		case <-ctx.Done():
			err = ctx.Err()
		case <-c.life.Done():
			err = c.err()
		}
	}
	c.calls.remove(id)
	if len(replies) > 0 {
		reply := <-replies
		return reply, statusErrors[reply.Status]
	}
	return packet{}, err
}

func (c *Conn) sendPacket(ctx context.Context, tag vader.Tag, p packet) error {
	return c.peer.SendVec(ctx, tag, encode(&p.header), p.payload)
}

// receivePacket takes a staging buffer only for a packet that needs one, so an
// idle Conn holds none. Each tag has one receiver.
func (c *Conn) receivePacket(tag vader.Tag) (p packet, err error) {
	msg := make([]byte, 256)
	got, err := c.peer.Recv(c.life, tag, msg)
	if errors.Is(err, io.ErrShortBuffer) {
		if got.Len > headerSize+chunkSize {
			return packet{}, violation("a packet of %d bytes", got.Len)
		}
		if p.buffer, err = c.hook.staging.take(); err != nil {
			return packet{}, err
		}
		msg = p.buffer.mem
		got, err = c.peer.Recv(c.life, tag, msg)
	}
	if err == nil {
		p.payload, err = decode(msg[:got.Len], &p.header)
	}
	if err == nil && p.Status >= status(len(statusErrors)) {
		err = violation("status %d", int(p.Status))
	}
	if err != nil {
		c.hook.staging.give(p.buffer)
		return packet{}, err
	}
	return p, nil
}

// receiveReplies never waits for a caller, so the peer can always send a reply.
func (c *Conn) receiveReplies() error {
	for {
		reply, err := c.receivePacket(tagReply)
		if err != nil {
			return err
		}
		if !c.calls.deliver(reply) {
			c.hook.staging.give(reply.buffer)
		}
	}
}
