package p2p

import (
	"time"

	"github.com/vaderipc/vader/transport"
)

// Path is the way by which a message travelled.
type Path uint8

// The paths.
const (
	PathFastbox Path = iota
	PathFragment
	PathPipeline
	PathSingleCopy
	PathZeroCopy
	NumPaths
)

func (p Path) String() string {
	return [...]string{"fastbox", "fragment", "pipeline", "single_copy", "zero_copy"}[p]
}

func eagerPath(fastbox bool) Path {
	if fastbox {
		return PathFastbox
	}
	return PathFragment
}

// Count is a number of messages and their bytes.
type Count struct{ Messages, Bytes uint64 }

func (c *Count) add(size int) {
	c.Messages++
	c.Bytes += uint64(size)
}

func (c *Count) addCount(other Count) {
	c.Messages += other.Messages
	c.Bytes += other.Bytes
}

// Counters say what a connection has done and what it holds.
type Counters struct {
	Sent, Received    [NumPaths]Count
	SentSizes         [65]uint64 // by bits.Len(size-1), with size 0 in the first
	BlockedSends      uint64     // that had to sleep
	BlockedTime       time.Duration
	Sleeps, Doorbells uint64

	Fastboxes, Fragments int
	MappedBytes          int64
	Unreceived           Count
}

// Add adds other to c.
func (c *Counters) Add(other *Counters) {
	for path := range NumPaths {
		c.Sent[path].addCount(other.Sent[path])
		c.Received[path].addCount(other.Received[path])
	}
	for i, n := range &other.SentSizes {
		c.SentSizes[i] += n
	}
	c.BlockedSends += other.BlockedSends
	c.BlockedTime += other.BlockedTime
	c.Sleeps += other.Sleeps
	c.Doorbells += other.Doorbells
	c.Fastboxes += other.Fastboxes
	c.Fragments += other.Fragments
	c.MappedBytes += other.MappedBytes
	c.Unreceived.addCount(other.Unreceived)
}

// Counters takes a snapshot. It waits for no blocked or spinning call.
func (c *Conn) Counters() Counters {
	var n Counters
	c.rx.blocked.read(&n)
	c.readReceiver(&n)
	c.readLender(&n)

	c.tx.mu.Lock()
	defer c.tx.mu.Unlock()
	n.Sent, n.SentSizes = c.tx.sent, c.tx.sizes
	if c.shared == nil {
		return n
	}
	if n.Doorbells = c.shared.Doorbells(); c.err == nil {
		c.ctl.mu.Lock()
		fastbox, fragments, mapped := c.shared.Usage()
		c.ctl.mu.Unlock()
		if fastbox {
			n.Fastboxes = 1
		}
		n.Fragments += fragments
		n.MappedBytes += int64(mapped)
	}
	return n
}

func (c *Conn) readReceiver(n *Counters) {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	n.Received, n.Unreceived = c.rx.received, c.rx.queue.count
	if c.shared == nil || c.rx.stopped {
		return
	}
	c.shared.Scan(func(p *transport.Piece) {
		switch {
		case p.Kind == kindEager:
			n.Unreceived.add(p.Len)
		case (p.Kind == kindOffer || p.Kind == kindLoan) && hasFields(p, 3):
			n.Unreceived.add(int(min(field(p.Data, 1), uint64(c.hub.options.MaxMessage))))
		}
	})
}

func (c *Conn) readLender(n *Counters) {
	l := &c.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pool != nil {
		l.pool.CollectReturned(l.pool.InUse())
		n.Fragments = l.pool.InUse()
	}
	for _, a := range [...]*arena{l.own, l.theirs} {
		if a != nil {
			n.MappedBytes += int64(len(a.segment.Bytes()))
		}
	}
}
