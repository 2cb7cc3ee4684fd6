package vader

import (
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/single_copy"
)

// A tally is Traffic in the form in which it is added up.
type tally struct {
	p2p.Counters
	memory single_copy.Counters
	peers  int
}

func tallyOf(p *Peer) tally {
	t := tally{Counters: p.conn.Counters(), memory: p.memory.Counters()}
	if p.conn.Err() == nil {
		t.peers = 1
	}
	return t
}

func (t tally) plus(other *tally) tally {
	t.Add(&other.Counters)
	t.memory.Add(&other.memory)
	t.peers += other.peers
	return t
}

// withoutGauges returns what remains of a tally when its peer has gone.
func (t tally) withoutGauges() tally {
	t.Fastboxes, t.Fragments, t.MappedBytes, t.Unreceived = 0, 0, 0, p2p.Count{}
	t.memory.MappedBytes, t.peers = 0, 0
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
		MappedBytes:  t.MappedBytes + t.memory.MappedBytes,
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

func publicOperations(c single_copy.Count) Operations { return Operations{c.Ops, c.Bytes} }
