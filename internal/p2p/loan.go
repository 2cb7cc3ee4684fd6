package p2p

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/frag"
	"github.com/vaderipc/vader/shm"
)

const (
	// minLoan is the least that is worth lending; less is quicker to copy.
	minLoan = 2 << 10
	// arenaSlack is room for headers, so that LoanLimit is all payload.
	arenaSlack = 64 << 10
	maxArena   = 1<<30 + arenaSlack
)

var errReleased = errors.New("vader: buffer was released or sent already")

// An arena is a segment in which one side lends fragments to the other. It stays
// mapped while the connection or any buffer uses it.
type arena struct {
	segment *shm.Segment
	users   atomic.Int64
	lender  *lender // nil if the peer is
}

func newArena(segment *shm.Segment, l *lender) *arena {
	a := &arena{segment: segment, lender: l}
	a.users.Store(1)
	return a
}

func (a *arena) drop() {
	if a.users.Add(-1) == 0 {
		_ = a.segment.Close()
	}
}

func (a *arena) giveBack(b *block) {
	if a.lender == nil {
		frag.Return(b.data, b.loan)
		return
	}
	a.lender.mu.Lock()
	defer a.lender.mu.Unlock()
	if pool := a.lender.pool; pool != nil {
		if id, err := pool.Find(b.data); err == nil {
			pool.Put(id)
		}
	}
}

// lender holds a connection's two arenas.
type lender struct {
	mu       sync.Mutex
	own      *arena
	pool     *frag.Pool    // in own, once the peer has mapped it
	answered chan struct{} // closed once the peer has, or has not; nil before the first loan
	asking   bool          // guarded by rx
	uses     uint64
	theirs   *arena // written under rx as well
}

func (l *lender) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range [...]*arena{l.own, l.theirs} {
		if a != nil {
			a.drop()
		}
	}
	l.own, l.pool, l.theirs = nil, nil, nil
}

// Loan returns a buffer to fill and send. It lies in memory that the peer has
// mapped if there is some to spare, and otherwise on the heap.
func (c *Conn) Loan(ctx context.Context, size int) (Buffer, error) {
	if err := ctx.Err(); err != nil {
		return Buffer{}, err
	}
	if size < 0 {
		return Buffer{}, fmt.Errorf("vader: loan of %d bytes", size)
	}
	if err := c.check(0, size); err != nil {
		return Buffer{}, err
	}
	if c.shared != nil && size >= minLoan && size <= c.hub.options.LoanLimit {
		b, open := c.lend(size)
		if !open {
			if err := c.openArena(ctx); err != nil {
				return Buffer{}, err
			}
			b, _ = c.lend(size)
		}
		if b != nil {
			return b.lease(), nil
		}
	}
	if err := c.Err(); err != nil {
		return Buffer{}, err
	}
	return newBlock(size).lease(), nil
}

// lend returns a fragment of the arena, if that is open and has one.
func (c *Conn) lend(size int) (b *block, open bool) {
	l := &c.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pool == nil {
		return nil, false
	}
	if !l.pool.HasFree(size) {
		l.pool.CollectReturned(2)
	}
	id, payload := l.pool.Get(size)
	if id == 0 {
		l.pool.CollectReturned(4 * batch)
		if id, payload = l.pool.Get(size); id == 0 {
			return nil, true
		}
	}
	l.uses++
	c.tidy.start(c)
	return arenaBlock(l.own, payload, 0), true
}

// openArena offers the peer an arena, once, and waits for its answer.
func (c *Conn) openArena(ctx context.Context) error {
	l := &c.loans
	c.rx.mu.Lock()
	if l.answered == nil {
		l.answered = make(chan struct{})
		if c.rx.stopped || c.offerArena() != nil { // then loans are copied
			close(l.answered)
		}
	}
	answered := l.answered
	c.rx.mu.Unlock()
	select {
	case <-answered:
	case <-c.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (c *Conn) arenaSize() int { return min(c.hub.options.LoanLimit, maxArena-arenaSlack) + arenaSlack }

func (c *Conn) offerArena() error {
	segment, file, err := shm.Create("vader-loans", c.arenaSize(), shm.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := c.shared.SendFile(arenaID|uint64(c.arenaSize()), file); err != nil {
		return errors.Join(err, segment.Close())
	}
	l := &c.loans
	l.mu.Lock()
	l.own = newArena(segment, l)
	l.mu.Unlock()
	l.asking = true
	c.rx.unattended++
	c.settle()
	return nil
}

// mapArena maps as much of the peer's arena as this side's limit allows, and
// says how much that was. It needs rx.
func (c *Conn) mapArena(file *os.File, size uint64) {
	l := &c.loans
	if l.theirs != nil {
		c.violate(violation("second loan arena"))
		return
	}
	var mapped int
	if file != nil && c.hub.options.LoanLimit > 0 {
		segment, err := shm.Map(file, int(min(size, uint64(c.arenaSize()))), shm.ReadWrite)
		if errors.Is(err, shm.ErrUnsafe) {
			c.violate(violation(err.Error()))
			return
		}
		if err == nil {
			l.mu.Lock()
			l.theirs, mapped = newArena(segment, nil), len(segment.Bytes())
			l.mu.Unlock()
		}
	}
	c.post(&letter{kind: kindArena, word: uint64(mapped)})
}

func (c *Conn) takeArenaAnswer(mapped uint64) error {
	l := &c.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.asking || mapped > uint64(len(l.own.segment.Bytes())) {
		return violation("answer about no arena")
	}
	l.asking = false
	c.rx.unattended--
	l.pool = frag.NewPool(l.own.segment.Bytes()[:mapped])
	close(l.answered)
	return nil
}

// SendBuffer sends the first n bytes of b, and ends its lease whatever happens.
func (c *Conn) SendBuffer(ctx context.Context, tag int64, b Buffer, n int) error {
	block := b.end()
	if block == nil {
		return errReleased
	}
	err := c.check(tag, n)
	if err == nil && (n < 0 || n > len(block.data)) {
		err = fmt.Errorf("vader: cannot send %d bytes of a %d-byte buffer", n, len(block.data))
	}
	if err == nil && block.arena != nil && block.arena.lender == &c.loans {
		var lent bool
		if lent, err = c.sendLoan(ctx, newOutgoing(tag, nil, nil, n), block); lent {
			block.forget()
			return nil
		}
	}
	if err == nil {
		err = c.Send(ctx, tag, block.data[:n])
	}
	block.release()
	return err
}

// sendLoan hands over a fragment of the arena, if there is credit to.
func (c *Conn) sendLoan(ctx context.Context, out *outgoing, b *block) (bool, error) {
	defer out.free()
	if err := ctx.Err(); err != nil {
		return false, err
	}
	l := &c.loans
	write := func() verdict {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.pool == nil {
			return ended
		}
		id, err := l.pool.Find(b.data)
		if err != nil {
			go c.end(violation(err.Error()))
			return noCredit
		}
		v := c.writeFields(kindLoan, out, messageCost, [3]uint64{uint64(l.pool.Offset(id)), uint64(out.size), uint64(l.pool.NextGeneration())})
		if v == written {
			l.pool.Lend(id)
		}
		return v
	}
	if write() == written {
		return true, nil
	}
	return c.writeWhenRoom(ctx, out, write)
}

func (c *Conn) takeLoan(tag int64, offset, size uint64, generation uint32) (*message, error) {
	a := c.loans.theirs
	if a == nil || size > uint64(c.hub.options.MaxMessage) {
		return nil, violation("bad loan")
	}
	data, err := frag.View(a.segment.Bytes(), offset, size)
	if err != nil {
		return nil, violation(err.Error())
	}
	m := newMessage(tag, len(data), PathZeroCopy)
	m.cost, m.data, m.block = messageCost, data, arenaBlock(a, data, generation)
	return m, nil
}
