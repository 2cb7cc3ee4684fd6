package p2p

import (
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/choose"
)

// receiver is the reading half of a connection. Its lock covers the reading of
// both lanes, and everything that they bring about.
type receiver struct {
	mu       sync.Mutex
	stopped  bool // the link is not to be read
	maxEager int
	queue    queue
	filling  *message // an eager message whose last piece is still to come
	received [NumPaths]Count

	returned   uint64 // cost of all that was received
	credited   uint64 // returned, when the peer was last told
	creditStep uint64
	queuedCost int64

	inbound     map[uint64]*message // unfinished offers, by id
	offered     int
	transferred atomic.Uint32 // changes when any of them moves
	pulls       [4]choose.Chooser

	offers, calls opTable  // this side's
	aborts        []uint64 // offers whose abort found no room; guarded by tx as well
	outbox        outbox
	put           incomingPut
	owner         wakefulness

	sleepers   sleepers
	blocked    blockage
	backoff    backoff
	unattended int    // unfinished things that no caller waits for
	served     uint64 // pieces that asked for service
	callers    uint32 // changes when one is woken, or reads the control lane
	asked      uint32 // changes with each of the peer's one-sided requests
	roused     bool   // a receive was woken to serve, and is to spin anew
	rung       bool   // clearOffers is due
	settling   bool
	settleOn   func() // made once, since that allocates
	trimLater  bool

	violation               error
	ended, closed, released bool
}

// account completes a receive: status, counters and credit.
func (c *Conn) account(r *receive, tag int64, size int, path Path, cost int) {
	raceAcquire()
	r.status = Status{c, tag, size}
	rx := &c.rx
	rx.received[path].add(size)
	if rx.returned += uint64(cost); rx.returned-rx.credited >= rx.creditStep {
		c.giveCredit()
	}
}

// giveCredit needs rx, and a later leave.
func (c *Conn) giveCredit() {
	c.rx.credited, c.rx.outbox.credit = c.rx.returned, true
	c.flush()
}
