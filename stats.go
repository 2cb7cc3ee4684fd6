package vader

import (
	"time"

	"github.com/vaderipc/vader/internal/p2p"
)

// Stats is a snapshot of an endpoint's counters. The counts are exact, include
// the peers that have left, and never go down.
type Stats struct {
	// Traffic is the sum over all transports.
	Traffic
	// ByTransport has the traffic of each transport that Config allows.
	ByTransport map[string]Traffic
	// ByPeer has the peers that are connected or have messages unreceived, oldest first.
	ByPeer []PeerStats

	// FastboxLimit is the most fastboxes that may be in use.
	FastboxLimit int
	// Fallbacks counts, by reason, the times that a peer got a slower
	// transport or mechanism than it could have had.
	Fallbacks map[string]uint64
	// Refused counts, by reason, the connections that did not become peers.
	Refused map[string]uint64
	// PeersLost counts the peers that ended with [ErrPeerLost].
	PeersLost uint64
	// ProtocolErrors counts the peers that ended with [ErrProtocol].
	ProtocolErrors uint64
}

// PeerStats is the traffic of one peer.
type PeerStats struct {
	Traffic
	Peer *Peer
	// ID numbers the endpoint's peers from 1, and is never reused.
	ID uint64
}

// Traffic holds the counters of a set of peers, and what they use at the moment.
type Traffic struct {
	Sent, Received Paths
	// SentSizes[i] counts the sent messages of up to 1<<i bytes that no earlier element counts.
	SentSizes [65]uint64
	// BlockedSends counts the sends that had to wait, and BlockedTime how long they did.
	BlockedSends uint64
	BlockedTime  time.Duration
	// Sleeps counts the waits that gave up polling, and Doorbells the wake-ups sent to peers.
	Sleeps, Doorbells uint64

	Peers       int   // connected
	Fastboxes   int   // in use
	Fragments   int   // in use
	MappedBytes int64 // of shared memory
	Unreceived  Count // arrived, and waiting for a receive
}

// Paths divides messages by the way that they travelled.
type Paths struct {
	Fastbox    Count // eagerly, inside a fastbox
	Fragment   Count // eagerly, in a fragment or a socket's frame
	Pipeline   Count // in fragments, once the receive had matched
	SingleCopy Count // read by the receiver from the sender's memory
	ZeroCopy   Count // in a loaned buffer
}

// Total returns the sum over all paths.
func (p Paths) Total() Count {
	var total Count
	for _, c := range [...]Count{p.Fastbox, p.Fragment, p.Pipeline, p.SingleCopy, p.ZeroCopy} {
		total.Messages += c.Messages
		total.Bytes += c.Bytes
	}
	return total
}

// A Count is a number of messages and the bytes of their payloads.
type Count struct{ Messages, Bytes uint64 }

// Stats returns the endpoint's counters, also after Close. It does not wait
// for calls that are blocked, and takes time in proportion to the peers.
func (e *Endpoint) Stats() Stats {
	stats, tallies, open := e.ledger.snapshot()
	for _, account := range open {
		t := account.tally()
		tallies[account.transport] = tallies[account.transport].plus(&t)
		stats.ByPeer = append(stats.ByPeer, PeerStats{Traffic: t.traffic(), Peer: account.peer, ID: account.id})
	}
	stats.ByTransport = map[string]Traffic{}
	var total tally
	for transport, t := range tallies {
		stats.ByTransport[transport] = t.traffic()
		total = total.plus(&t)
	}
	stats.Traffic = total.traffic()
	stats.FastboxLimit = e.cfg.FboxMax
	return stats
}

// A tally is Traffic in the form in which it is added up.
type tally struct {
	p2p.Counters
	peers int
}

func (t tally) plus(other *tally) tally {
	t.Add(&other.Counters)
	t.peers += other.peers
	return t
}

func (t tally) traffic() Traffic {
	return Traffic{
		Sent:         publicPaths(t.Sent),
		Received:     publicPaths(t.Received),
		SentSizes:    t.SentSizes,
		BlockedSends: t.BlockedSends,
		BlockedTime:  t.BlockedTime,
		Sleeps:       t.Sleeps,
		Doorbells:    t.Doorbells,
		Peers:        t.peers,
		Fastboxes:    t.Fastboxes,
		Fragments:    t.Fragments,
		MappedBytes:  t.MappedBytes,
		Unreceived:   Count(t.Unreceived),
	}
}

func publicPaths(counts [p2p.NumPaths]p2p.Count) Paths {
	return Paths{
		Fastbox:    Count(counts[p2p.PathFastbox]),
		Fragment:   Count(counts[p2p.PathFragment]),
		Pipeline:   Count(counts[p2p.PathPipeline]),
		SingleCopy: Count(counts[p2p.PathSingleCopy]),
		ZeroCopy:   Count(counts[p2p.PathZeroCopy]),
	}
}
