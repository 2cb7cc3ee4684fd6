package cuda

import "github.com/vaderipc/vader"

// A peer's requests pass through three goroutines, so that receiving one chunk,
// copying another and sending a third overlap. They take effect in order.

func (c *Conn) receiveRequests(requests chan<- packet) error {
	defer close(requests)
	for {
		request, err := c.receivePacket(tagRequest)
		if err != nil {
			return err
		}
		requests <- request
	}
}

func (c *Conn) execute(requests <-chan packet, replies chan<- packet) {
	defer close(replies)
	for request := range requests {
		reply, err := c.serve(request)
		c.hook.staging.give(request.buffer)
		reply.header = header{ID: request.ID, Status: statusOf(err)}
		replies <- reply
	}
}

func (c *Conn) sendReplies(replies <-chan packet) {
	for reply := range replies {
		if err := c.sendPacket(c.life, tagReply, reply); err != nil && !peerIsGone(err) {
			c.end(err)
		}
		c.hook.staging.give(reply.buffer)
	}
}

// serve runs one request, all of which comes from the peer, unchecked.
func (c *Conn) serve(request packet) (reply packet, err error) {
	if request.Op == opForget {
		return packet{}, c.imports.forget(request.Base, request.Epoch)
	}
	err = c.hook.withRegion(request.Key, func(r *Region) (err error) {
		switch request.Op {
		case opDescribe:
			reply.payload = encode(new(c.grant(r)))
		case opRead:
			reply, err = r.read(request.Offset, request.Len)
		case opWrite:
			err = r.write(request.Offset, request)
		default:
			err = violation("operation %d", int(request.Op))
			c.end(err)
		}
		return err
	})
	return reply, err
}

// read copies even host memory: the reply may be sent after the region closes.
func (r *Region) read(offset, n int64) (packet, error) {
	if n > chunkSize {
		return packet{}, vader.ErrRange
	}
	if err := checkAccess(int64(r.span.size), r.access, offset, n, false); err != nil {
		return packet{}, err
	}
	return r.hook.staging.stage(r.span.slice(int(offset), int(n)))
}

func (r *Region) write(offset int64, p packet) error {
	if err := checkAccess(int64(r.span.size), r.access, offset, int64(len(p.payload)), true); err != nil {
		return err
	}
	return unstage(r.span.slice(int(offset), len(p.payload)), p)
}
