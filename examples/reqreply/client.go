package main

import (
	"bytes"
	"context"
	"sync"

	"github.com/vaderipc/vader"
)

// A client makes concurrent calls to one server. A call's tag is its number.
//
// One goroutine receives every tag. If each call received its own, the reply
// to a call that had timed out would stay queued for good.
type client struct {
	server *vader.Peer
	ended  chan struct{} // closed once err is set
	err    error

	mu      sync.Mutex
	last    vader.Tag
	waiting map[vader.Tag]chan []byte
}

func newClient(server *vader.Peer) *client {
	c := &client{server: server, ended: make(chan struct{}), waiting: map[vader.Tag]chan []byte{}}
	go c.read()
	return c
}

func (c *client) read() {
	defer close(c.ended)
	for {
		reply, status, err := c.server.RecvBuffer(context.Background(), vader.AnyTag)
		if err != nil {
			c.err = err
			return
		}
		if call := c.forget(status.Tag); call != nil {
			call <- bytes.Clone(reply.Bytes())
		}
		reply.Release()
	}
}

// forget returns the channel of a call that still waits, or nil.
func (c *client) forget(tag vader.Tag) chan []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.waiting[tag]
	delete(c.waiting, tag)
	return call
}

func (c *client) call(ctx context.Context, request []byte) ([]byte, error) {
	replies := make(chan []byte, 1)
	c.mu.Lock()
	c.last++
	tag := c.last
	c.waiting[tag] = replies
	c.mu.Unlock()
	defer c.forget(tag)

	if err := c.server.Send(ctx, tag, request); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.ended:
		if len(replies) > 0 { // the server answered before it left
			return <-replies, nil
		}
		return nil, c.err
	}
}
