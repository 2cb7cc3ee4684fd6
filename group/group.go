// Package group gives the processes of a job ranks, connections and collectives.
//
//	g, err := group.Join(ctx, vader.Config{})
//	if err != nil {
//		return err
//	}
//	defer g.Close()
//	total := []float64{float64(g.Rank())}
//	err = group.AllReduce(ctx, g, total, group.Sum)
//
// Start the program with "vader run -n 4", mpirun, mpiexec, srun or a Kubernetes
// Indexed Job. Started alone, it is a group of size 1.
//
// The collectives are [Group.Barrier], [Broadcast], [Reduce] and [AllReduce].
// Every rank calls the same ones in the same order, one at a time. If a rank
// dies, disagrees or gives up on one, the group has failed: that collective and
// all later ones return a [RankError] on every rank. Peers stay usable.
package group

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/param"
)

// The tags of this package's messages. No receive with AnyTag matches them.
const (
	collectiveTag vader.Tag = -0x67727000 - iota
	greetingTag
)

// A Group is this process's membership of a job. Its methods are safe for
// concurrent use.
type Group struct {
	rank, size int
	members    []member // by rank; fixed once Join returns
	pairs      []pair   // by rank
	rootHost   string   // the name or address at which this rank reached rank 0 over TCP

	// The data endpoint holds one peer for each connected rank and nothing
	// else, so a user's receive from any peer hears only ranks. Joining,
	// requests to connect and news of failure use the control endpoint.
	data, control *vader.Endpoint

	open    context.Context // ends at Close
	shut    context.CancelFunc
	healthy context.Context // ends when the group fails; its cause is the failure
	spoil   context.CancelCauseFunc
	workers sync.WaitGroup
	closing func() error

	mu       sync.Mutex
	ranks    map[*vader.Peer]int // of the data endpoint's peers
	contacts map[*vader.Peer]int // the control peers, who are told of a failure, and their ranks
	failure  *fault

	collective collective
}

func newGroup(cfg vader.Config, rank, size int) (*Group, error) {
	data, err := vader.Open(cfg)
	if err != nil {
		return nil, err
	}
	// A rank may hold two control peers for each other rank.
	control, err := vader.Open(vader.Config{
		Transports: cfg.Transports, Hooks: cfg.Hooks, SingleCopy: "emulated",
		EagerLimit: 4 << 10, FragSize: 4 << 10, PipelineDepth: 2, MaxUnreceived: 64 << 10,
		FboxMax: vader.Off, Spin: vader.Off, MaxPeers: 2*size + 16,
		CloseTimeout: cfg.CloseTimeout, HandshakeTimeout: cfg.HandshakeTimeout, PeerTimeout: cfg.PeerTimeout,
		Secret: cfg.Secret, TLS: cfg.TLS, Plaintext: cfg.Plaintext, Authorize: cfg.Authorize, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	g := &Group{
		rank: rank, size: size, data: data, control: control,
		pairs: make([]pair, size), ranks: map[*vader.Peer]int{}, contacts: map[*vader.Peer]int{},
	}
	for i := range g.pairs {
		g.pairs[i].settled, g.pairs[i].gone = make(chan struct{}), make(chan struct{})
	}
	g.collective.spin = cfg.Spin
	_ = param.Spin.Resolve(&g.collective.spin) // Open has checked it
	g.open, g.shut = context.WithCancel(context.Background())
	g.healthy, g.spoil = context.WithCancelCause(context.Background())
	g.closing = sync.OnceValue(g.close)
	return g, nil
}

// Rank returns this process's rank, from 0 to Size-1.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.size }

// Endpoint returns the endpoint that holds the peers: for receiving from any
// rank, for regions and for statistics. The group closes it.
func (g *Group) Endpoint() *vader.Endpoint { return g.data }

// RankOf returns the rank of a peer, such as the one in a [vader.Status], and
// whether that peer belongs to the group.
func (g *Group) RankOf(p *vader.Peer) (rank int, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	rank, ok = g.ranks[p]
	return rank, ok
}

// Close leaves the group without waiting for the other ranks; what was sent is
// still delivered. To them, a process that exits without Close has died.
func (g *Group) Close() error { return g.closing() }

func (g *Group) close() error {
	g.mu.Lock() // no worker starts after this, and a failure has been passed on
	if g.failure == nil {
		g.tellContacts(notice{Leaving: true})
	}
	g.spoil(errClosed)
	g.shut()
	g.mu.Unlock()
	g.collective.close()
	err := g.data.Close()
	_ = g.control.Close() // it holds nothing of the user's
	g.workers.Wait()
	return err
}

// spawn runs work in a goroutine that Close waits for, unless the group is closed.
func (g *Group) spawn(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open.Err() == nil {
		g.workers.Go(work)
	}
}

func (g *Group) checkRank(rank int) error {
	if rank < 0 || rank >= g.size {
		return fmt.Errorf("group: there is no rank %d in a group of %d: %w", rank, g.size, vader.ErrRange)
	}
	return nil
}
