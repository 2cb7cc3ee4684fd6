// Package p2p is the protocol between two peers, written once for every link:
// tag matching, credits, eager and rendezvous transfers, loans, the carriage of
// one-sided operations, and waiting.
//
// Callers drive progress. A call tries without blocking, spins, enlists as a
// sleeper, tries once more and sleeps. One goroutine for each connection waits
// on the link and wakes the sleepers that are due.
//
// Locks are taken in this order: rx, the lender's, tx, ctl, the hub's.
package p2p

import (
	"errors"
	"fmt"
	"time"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// AnyTag matches every tag that is not negative.
const AnyTag int64 = -1

// Errors of sends and receives.
var (
	ErrWouldBlock = errors.New("vader: operation would block")
	ErrTooLarge   = errors.New("vader: message too large")
)

// Limits are what one side accepts from the other.
type Limits struct {
	MaxMessage    int64
	MaxUnreceived int64 // credit, in bytes
	MaxPending    int   // offers that await a receive; also calls that await a reply
}

// Check refuses limits that no valid settings give.
func (l Limits) Check() error {
	if l.MaxMessage < 0 || l.MaxUnreceived < 4*messageCost || l.MaxPending < 1 {
		return fmt.Errorf("%w: limits %+v", transport.ErrProtocol, l)
	}
	return nil
}

// Options are an endpoint's settings.
type Options struct {
	Limits
	EagerLimit, FragSize, LoanLimit int
	// MaxEndings is how many endings are kept for a first any-peer receive.
	MaxEndings         int
	Spin, CloseTimeout time.Duration
}

// An Owner follows a connection's life. Each method is called once, with no lock held.
type Owner interface {
	// Ended says that the link is closed, and why.
	Ended(err error)
	// Released says that nothing is left to receive. The counters are final.
	Released()
}

// ConnOptions describe one connection.
type ConnOptions struct {
	Peer    Limits
	Owner   Owner
	Handler remote.Handler // nil refuses one-sided operations as violations
	Puller  remote.Puller  // nil leaves large messages to the pipeline
}

// Status describes a received message.
type Status struct {
	Conn *Conn
	Tag  int64
	Len  int
}

func matches(wanted, tag int64) bool {
	mask, word := pattern(wanted)
	return uint64(tag)&mask == word
}

// pattern returns the bits that a tag must have to match.
func pattern(wanted int64) (mask, word uint64) {
	if wanted == AnyTag {
		return 1 << 63, 0
	}
	return 1<<64 - 1, uint64(wanted)
}

// streamLink is a link that pays a system call for each frame.
type streamLink interface{ FragSize() int }
