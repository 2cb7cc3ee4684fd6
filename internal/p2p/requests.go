package p2p

import (
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// incomingPut is where the next piece of a put's fragment goes.
type incomingPut struct {
	key    remote.Key
	offset int64
	status remote.Status

	// refused holds the word of each put, with its status, that has had a fragment
	// refused. It goes by place in the caller's table, which bounds it.
	refused map[uint64]uint64
}

// takeRequest runs a one-sided operation for the peer.
func (c *Conn) takeRequest(p *transport.Piece) error {
	if c.handler == nil {
		return badFrame(p)
	}
	raceAcquire()
	c.rx.served++
	c.rx.asked++
	id := p.Word & idMask
	switch {
	case p.Kind == kindPut && (p.Offset > 0 || len(p.Data) >= targetSize) && id&indexMask < uint64(c.hub.options.MaxPending):
		c.takePut(p, id)
	case p.Kind == kindCall && hasFields(p, 5):
		req := remote.Request{Op: uint8(p.Word >> idBits), Args: [2]uint64{field(p.Data, 3), field(p.Data, 4)}}
		req.Key, req.Offset = parseTarget(p.Data)
		reply := c.handler.Serve(req)
		c.postReply(id, &reply)
	case p.Kind == kindGet && hasFields(p, 4):
		size := field(p.Data, 3)
		if size > maxGet {
			return badFrame(p)
		}
		l := letter{kind: kindReply, word: id, left: int(size)}
		if l.key, l.offset = parseTarget(p.Data); size == 0 {
			l.word |= uint64(c.store(&l.key, l.offset, nil, false)) << idBits
		}
		c.post(&l)
	default:
		return badFrame(p)
	}
	return nil
}

func (c *Conn) takePut(p *transport.Piece, id uint64) {
	put, data := &c.rx.put, p.Data
	if p.Offset == 0 {
		put.key, put.offset = parseTarget(data)
		put.status, data = remote.OK, data[targetSize:]
		if len(put.refused) > 0 && put.refused[id&indexMask]&idMask == id {
			put.status = remote.Status(put.refused[id&indexMask] >> idBits)
		}
	}
	if put.status == remote.OK {
		put.status = c.store(&put.key, put.offset, data, true)
		put.offset += int64(len(data))
	}
	switch word := id | uint64(put.status)<<idBits; {
	case !p.Last():
	case p.Word&morePut == 0:
		if len(put.refused) > 0 {
			delete(put.refused, id&indexMask)
		}
		c.post(&letter{kind: kindReply, word: word})
	case put.status != remote.OK:
		if put.refused == nil {
			put.refused = map[uint64]uint64{}
		}
		put.refused[id&indexMask] = word
	}
}

// store copies data into a region. With none, it only checks the access.
func (c *Conn) store(key *remote.Key, offset int64, data []byte, write bool) remote.Status {
	dst, status := c.handler.Borrow(*key, offset, len(data), write)
	if status == remote.OK {
		cpu.Copy(dst, data)
		c.handler.Return()
	}
	return status
}

func (c *Conn) postReply(id uint64, reply *remote.Reply) {
	l := letter{kind: kindReply, word: id | uint64(reply.Status)<<idBits}
	values := reply.Values[:]
	for len(values) > 0 && values[len(values)-1] == 0 {
		values = values[:len(values)-1]
	}
	l.fields.add(values...)
	if reply.File != nil {
		if c.shared != nil && id != 0 && c.shared.SendFile(id, reply.File) == nil {
			l.word |= withFile
		}
		_ = reply.File.Close()
	}
	c.post(&l)
}

// sendGot writes the next fragment of a get, and reports false if it has to wait.
// The region is borrowed anew each time, so a slow reader cannot hold it open.
func (c *Conn) sendGot(get *letter) bool {
	n := min(get.left, c.fragSize)
	data, status := c.handler.Borrow(get.key, get.offset, n, false)
	if status != remote.OK {
		get.word, get.left = get.word|uint64(status)<<idBits, 0
		return true
	}
	got := letter{kind: kindGot, word: get.word}
	if n == get.left {
		got.word |= lastGot
	}
	v := c.tryControl(&got, &cursor{head: data, take: n})
	c.handler.Return()
	if v != written {
		return false
	}
	c.rx.served++
	get.offset, get.left = get.offset+int64(n), get.left-n
	get.answered = get.left == 0
	return true
}
