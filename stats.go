package vader

import (
	"time"

	"github.com/vaderipc/vader/single_copy"
)

// Stats is a snapshot of an endpoint's counters. The counts are exact, include
// the peers that have left, and never go down.
type Stats struct {
	// Traffic is the sum over all transports. Its MappedBytes also counts the
	// regions from Alloc, and its Sleeps those of receives from any peer.
	Traffic
	// ByTransport has the traffic of each transport and hook.
	ByTransport map[string]Traffic
	// ByMechanism has what this endpoint did to its peers' regions, under
	// "mapped", "xpmem", "cma" and "emulated".
	ByMechanism map[string]OneSided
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
	// ID numbers the endpoint's peers from 1, and is never reused.
	ID uint64
	// Transport, RemoteAddr and PID are as in [PeerInfo].
	Transport, RemoteAddr string
	PID                   int
}

// OneSided holds the completed operations of one mechanism.
type OneSided struct{ Put, Get, Atomic Operations }

// Operations is a number of one-sided operations and the bytes that they moved.
type Operations struct{ Count, Bytes uint64 }

// Traffic holds the counters of a set of peers, and what they use at the moment.
type Traffic struct {
	Sent, Received Paths
	// SentSizes[i] counts the sent messages of up to 1<<i bytes that no earlier element counts.
	SentSizes [65]uint64
	// BlockedSends counts the sends that had to sleep, and BlockedTime how long they did.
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
	stats.ByPeer = make([]PeerStats, len(open))
	for i, account := range open {
		t, info := tallyOf(account.peer), &account.peer.info
		tallies[info.Transport] = tallies[info.Transport].plus(&t)
		stats.ByPeer[i] = PeerStats{t.traffic(), account.id, info.Transport, info.RemoteAddr, info.Credentials.PID}
	}

	stats.ByTransport = zeros[Traffic](e.cfg.transportParam().Known)
	var total tally
	for transport, t := range tallies {
		stats.ByTransport[transport] = t.traffic()
		total = total.plus(&t)
	}
	stats.Traffic = total.traffic()
	stats.MappedBytes += e.regions.MappedBytes()
	stats.Sleeps += e.hub.Sleeps()
	stats.FastboxLimit = e.cfg.FboxMax

	stats.ByMechanism = map[string]OneSided{}
	for m := range single_copy.NumMechanisms {
		stats.ByMechanism[m.String()] = OneSided{
			Put:    publicOperations(total.memory.Puts[m]),
			Get:    publicOperations(total.memory.Gets[m]),
			Atomic: publicOperations(total.memory.Atomics[m]),
		}
		if m != single_copy.Emulated { // nothing is below it
			stats.Fallbacks[m.String()+"_refused"] = total.memory.Fallbacks[m]
		}
	}
	return stats
}

// zeros returns a map that has every key, so that a counter is seen before it first moves.
func zeros[V any](keys []string) map[string]V {
	m := make(map[string]V, len(keys))
	for _, key := range keys {
		m[key] = *new(V)
	}
	return m
}
