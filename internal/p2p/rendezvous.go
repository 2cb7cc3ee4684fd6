package p2p

import (
	"context"
	"runtime"

	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// rendezvous offers a message and moves it once a receive has answered. The
// sender alone decides: the message is sent with the last frame that it writes,
// and aborted if it gives up before.
func (c *Conn) rendezvous(ctx context.Context, out *outgoing) error {
	o, err := c.openOp(ctx, &c.rx.offers, out, nil)
	if err != nil {
		return err
	}
	var address uint64
	if c.puller != nil && out.size >= minPull && len(out.head) == out.size {
		address = c.puller.Expose(out.head)
	}
	id := o.id
	offered, err := c.writeWhenRoom(ctx, out, func() verdict {
		return c.writeFields(kindOffer, out, 0, [3]uint64{id, uint64(out.size), address})
	})
	var path Path
	if err == nil {
		path, err = c.transfer(ctx, o, out)
	}
	runtime.KeepAlive(out.head) // the peer may have been reading it

	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	c.tx.mu.Lock()
	if err == nil {
		c.tx.count(path, out.size)
	} else if offered && c.err == nil {
		c.rx.aborts = append(c.rx.aborts, id)
		c.tx.aborts, c.tx.attention = len(c.rx.aborts), true
		c.tx.pastAborts.Store(c.tx.spent + uint64(c.peer.MaxUnreceived) + 1)
		c.link.Nudge() // offers may fill the lane; see clearOffers
	}
	c.tx.mu.Unlock()
	c.closeOp(&c.rx.offers, o)
	if err != nil {
		c.settle()
	}
	return err
}

func (c *Conn) transfer(ctx context.Context, o *op, out *outgoing) (Path, error) {
	w := waiter{Wait: spin.Wait{Habit: &c.habits.send}, send: out}
	answer, err := c.awaitAnswer(ctx, &w, o)
	if err != nil {
		return 0, err
	}
	if answer == pulled {
		return PathSingleCopy, c.writeControl(ctx, &letter{kind: kindCommit, word: o.id}, nil, out)
	}
	source := cursor{head: out.head, tail: out.tail}
	for left := out.size; ; {
		source.take = min(left, c.fragSize)
		if err := c.writeControl(ctx, &letter{kind: kindData, word: o.id}, &source, out); err != nil {
			return 0, err
		}
		if left -= source.take; left == 0 {
			return PathPipeline, nil
		}
	}
}

// answerOffer ignores an answer to an offer that has been aborted.
func (c *Conn) answerOffer(id uint64, answer opState) {
	if o := c.rx.offers.find(id); o != nil {
		c.answer(o, answer)
	}
}

// flushAborts writes the aborts that there is room for. It needs rx.
func (c *Conn) flushAborts() {
	if len(c.rx.aborts) == 0 {
		return
	}
	c.tx.mu.Lock()
	left := c.rx.aborts
	for len(left) > 0 && c.link.Write(kindAbort, left[0], nil, nil) != transport.NoRoom {
		left = left[1:]
	}
	if len(left) < len(c.rx.aborts) {
		c.link.Nudge() // for clearOffers
	}
	c.rx.aborts, c.tx.aborts = append(c.rx.aborts[:0], left...), len(left)
	c.tx.mu.Unlock()
	if len(left) == 0 {
		c.wakeAll(&c.rx.sleepers.room[transport.Messages])
	}
}
