package p2p

import (
	"context"
	"os"
	"time"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// maxGet is the most that one request fetches, and so the most that still comes
// after a cancellation.
const maxGet = 8 << 20

// quickPieces is how many pieces a call reads before it lets others have rx.
const quickPieces = 4

// A call is one request and its reply.
type call struct {
	letter
	source cursor // what follows the letter
	dst    []byte // what a get fills
	reply  remote.Reply
}

// Call implements [remote.Caller].
func (c *Conn) Call(ctx context.Context, req remote.Request) (remote.Reply, error) {
	var k call
	k.kind, k.word = kindCall, uint64(req.Op)<<idBits
	k.fields.addTarget(&req.Key, req.Offset).add(req.Args[:]...)
	err := c.call(ctx, &k)
	return k.reply, c.afterEnding(ctx, err)
}

// Move implements [remote.Caller].
func (c *Conn) Move(ctx context.Context, key remote.Key, offset int64, data []byte, put bool) (remote.Status, error) {
	if put && len(data) > c.putSize() {
		status, err := c.streamPut(ctx, &key, offset, data)
		return status, c.afterEnding(ctx, err)
	}
	for {
		var k call
		n := min(len(data), maxGet)
		if k.fields.addTarget(&key, offset); put {
			k.kind, k.source.head, k.source.take = kindPut, data, n
		} else {
			k.kind, k.dst = kindGet, data[:n]
			k.fields.add(uint64(n))
		}
		err := c.call(ctx, &k)
		status := statusOf(&k.reply)
		if data, offset = data[n:], offset+int64(n); len(data) == 0 || err != nil || status != remote.OK {
			return status, c.afterEnding(ctx, err)
		}
	}
}

// afterEnding holds back a call's error until the owner has heard of the
// connection's end, so that no direct operation succeeds after it.
func (c *Conn) afterEnding(ctx context.Context, err error) error {
	if err != nil && c.shared != nil {
		select {
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return err
}

// putSize is the most data in one fragment of a put.
func (c *Conn) putSize() int { return c.fragSize - targetSize }

// streamPut sends many fragments, and has a reply to the last one only.
func (c *Conn) streamPut(ctx context.Context, key *remote.Key, offset int64, data []byte) (remote.Status, error) {
	o, err := c.openOp(ctx, &c.rx.calls, nil, nil)
	if err != nil {
		return remote.OK, err
	}
	for source, more := (cursor{head: data}), true; more && err == nil; offset += int64(source.take) {
		l := letter{kind: kindPut, word: o.id}
		l.fields.addTarget(key, offset)
		source.take = min(len(source.head), c.putSize())
		if more = source.take < len(source.head); more {
			l.word |= morePut
		}
		err = c.writeControl(ctx, &l, &source, nil)
	}
	if err != nil {
		c.nudge() // or what was written would fill the lane, and land at some later time
	}
	var reply remote.Reply
	err = c.awaitReply(ctx, o, err, len(data), &reply)
	return statusOf(&reply), err
}

func statusOf(reply *remote.Reply) remote.Status {
	if reply.File != nil {
		_ = reply.File.Close()
	}
	return reply.Status
}

// call sends a request, and waits for its reply and for dst to fill.
func (c *Conn) call(ctx context.Context, k *call) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	o, asked, done := c.callQuickly(k)
	if done {
		c.leave()
		return nil
	}
	if o == nil {
		if o, err = c.openOp(ctx, &c.rx.calls, nil, k.dst); err != nil {
			return err
		}
		k.word |= o.id
	}
	if !asked {
		err = c.writeControl(ctx, &k.letter, &k.source, nil)
	}
	return c.awaitReply(ctx, o, err, k.source.take, &k.reply)
}

// callQuickly is the short way to an owner that is polling: the whole call under
// one hold of rx. It says how far it got.
func (c *Conn) callQuickly(k *call) (o *op, asked, done bool) {
	polls := c.habits.call.QuickPolls()
	if polls == 0 || !c.rx.mu.TryLock() {
		return nil, false, false
	}
	defer c.rx.mu.Unlock()
	if c.rx.stopped {
		return nil, false, false
	}
	if o = c.rx.calls.take(c.peer.MaxPending); o == nil {
		return nil, false, false
	}
	o.dst, k.word = k.dst, k.word|o.id
	if c.tryControl(&k.letter, &k.source) != written {
		return o, false, false
	}
	for pieces := 0; pieces < quickPieces && c.shared.AwaitControl(polls) && c.drain(transport.Control, 1) > 0; pieces++ {
		if o.state.Load() == replied {
			c.rx.owner.answeredQuickly()
			c.collectReply(o, &k.reply)
			return o, true, true
		}
	}
	return o, true, false
}

// awaitReply finishes a call that has sent so many bytes. If err is not nil, its
// request was never written whole.
func (c *Conn) awaitReply(ctx context.Context, o *op, err error, size int, reply *remote.Reply) error {
	asked := err == nil
	// An owner that is polling moves at least four bytes a nanosecond.
	w := waiter{Wait: spin.Wait{Habit: &c.habits.call}, nudge: asked, nudgeAfter: time.Duration(size / 4)}
	var patient bool
	if asked {
		c.rx.mu.Lock()
		if patient = c.rx.owner.patient(w.nudgeAfter); patient {
			w.nudgeAfter += stallTakes
		}
		c.rx.mu.Unlock()
		_, err = c.awaitAnswer(ctx, &w, o)
	}

	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	c.rx.owner.answered(patient, !w.nudge)
	switch {
	case err == nil:
		c.collectReply(o, reply)
	case asked && o.state.Load() == unanswered: // it keeps its place until the reply
		o.abandoned, o.dst = true, nil
		c.rx.unattended++
		c.link.Nudge()
		c.settle()
	default:
		c.closeOp(&c.rx.calls, o)
	}
	return err
}

// collectReply closes a call that was answered. It needs rx.
func (c *Conn) collectReply(o *op, reply *remote.Reply) {
	raceAcquire()
	*reply = o.reply
	reply.File, o.file = o.file, nil
	c.closeOp(&c.rx.calls, o)
}

func (c *Conn) takeReply(p *transport.Piece) error {
	o := c.rx.calls.find(p.Word & idMask)
	if o == nil || o.hasReply {
		return violation("reply to no call")
	}
	if p.Kind == kindGot {
		if !o.abandoned {
			if len(p.Data) > len(o.dst) {
				return violation("more than a get asked for")
			}
			c.rx.served++
			o.dst = o.dst[cpu.Copy(o.dst, p.Data):]
		}
		if p.Word&lastGot == 0 || !p.Last() {
			return nil
		}
	} else {
		n := p.Len / 8
		if n > len(o.reply.Values) || !hasFields(p, n) {
			return badFrame(p)
		}
		for i := range n {
			o.reply.Values[i] = field(p.Data, i)
		}
		o.reply.Status = remote.Status(p.Word >> idBits)
		o.wantsFile = p.Word&withFile != 0 && c.shared != nil
	}
	if o.reply.Status == remote.OK && len(o.dst) > 0 {
		return violation("less than a get asked for")
	}
	o.hasReply = true
	c.finishCall(o)
	return nil
}

// finishCall answers a call once its reply and any file have both come.
func (c *Conn) finishCall(o *op) {
	switch {
	case !o.hasReply || o.wantsFile && !o.hasFile:
	case o.abandoned:
		c.rx.unattended--
		c.closeOp(&c.rx.calls, o)
	default:
		c.answer(o, replied)
	}
}

// receiveFile runs in the link's Wait. The file is nil if the kernel dropped it.
func (c *Conn) receiveFile(id uint64, file *os.File) {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if o := c.rx.calls.find(id); o != nil && !o.hasFile && !c.rx.stopped {
		o.file, o.hasFile = file, true
		c.finishCall(o)
		return
	}
	if id&arenaID != 0 && !c.rx.stopped {
		c.mapArena(file, id&^arenaID)
	}
	if file != nil {
		_ = file.Close()
	}
}
