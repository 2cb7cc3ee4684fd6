package p2p

import (
	"context"
	"os"
	"time"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// maxGet is the most that one request fetches, and so the most that still comes
// after a cancellation.
const maxGet = 8 << 20

// promptPatience is how much longer a call waits to nudge an owner that answered
// the last one without. A needless nudge delays the next answer, and so breeds more.
const promptPatience = 20 * time.Microsecond

// Call implements [remote.Caller].
func (c *Conn) Call(ctx context.Context, req remote.Request) (remote.Reply, error) {
	l := letter{kind: kindCall, word: uint64(req.Op) << idBits}
	l.fields.addTarget(&req.Key, req.Offset).add(req.Args[:]...)
	return c.call(ctx, &l, nil)
}

// Move implements [remote.Caller].
func (c *Conn) Move(ctx context.Context, key remote.Key, offset int64, data []byte, put bool) (remote.Status, error) {
	if put {
		return c.put(ctx, &key, offset, data)
	}
	for {
		n := min(len(data), maxGet)
		l := letter{kind: kindGet}
		l.fields.addTarget(&key, offset).add(uint64(n))
		reply, err := c.call(ctx, &l, data[:n])
		if data, offset = data[n:], offset+int64(n); len(data) == 0 || err != nil || reply.Status != remote.OK {
			return statusOf(&reply), err
		}
	}
}

// put streams its fragments, and has a reply to the last one only.
func (c *Conn) put(ctx context.Context, key *remote.Key, offset int64, data []byte) (remote.Status, error) {
	o, err := c.openOp(ctx, &c.rx.calls, nil, nil)
	if err != nil {
		return remote.OK, err
	}
	for source, more := (cursor{head: data}), true; more && err == nil; offset += int64(source.take) {
		l := letter{kind: kindPut, word: o.id}
		l.fields.addTarget(key, offset)
		source.take = min(len(source.head), c.hub.options.FragSize-targetSize)
		if more = source.take < len(source.head); more {
			l.word |= morePut
		}
		err = c.writeControl(ctx, &l, &source, nil)
	}
	reply, err := c.awaitReply(ctx, o, err, len(data))
	return statusOf(&reply), err
}

func statusOf(reply *remote.Reply) remote.Status {
	if reply.File != nil {
		_ = reply.File.Close()
	}
	return reply.Status
}

// call sends a request, and waits for its reply and for dst to fill.
func (c *Conn) call(ctx context.Context, l *letter, dst []byte) (remote.Reply, error) {
	o, err := c.openOp(ctx, &c.rx.calls, nil, dst)
	if err != nil {
		return remote.Reply{}, err
	}
	l.word |= o.id
	return c.awaitReply(ctx, o, c.writeControl(ctx, l, nil, nil), 0)
}

// awaitReply finishes a call that has sent so many bytes. If err is not nil, its
// request was never written whole.
func (c *Conn) awaitReply(ctx context.Context, o *op, err error, size int) (remote.Reply, error) {
	asked := err == nil
	if asked {
		// An owner that is polling moves at least four bytes a nanosecond.
		w := waiter{Wait: spin.Wait{Habit: &c.habits.call}, nudge: true, nudgeAfter: time.Duration(size / 4)}
		prompt := c.answeredUnasked.Load()
		if prompt {
			w.nudgeAfter += promptPatience
		}
		if _, err = c.awaitAnswer(ctx, &w, o); w.nudge != prompt {
			c.answeredUnasked.Store(w.nudge)
		}
	}

	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if asked && o.state.Load() == unanswered { // it keeps its place until the reply
		o.abandoned, o.dst = true, nil
		c.rx.unattended++
		c.link.Nudge()
		c.settle()
		return remote.Reply{}, err
	}
	var reply remote.Reply
	if err == nil {
		raceAcquire()
		reply = o.reply
		reply.File, o.file = o.file, nil
	}
	c.closeOp(&c.rx.calls, o)
	return reply, err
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
			o.dst = o.dst[copy(o.dst, p.Data):]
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
