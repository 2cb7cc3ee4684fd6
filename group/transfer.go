package group

import (
	"errors"
	"io"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/spin"
)

// patience returns how long a rank polls before it sleeps. On a crowded host the
// awaited rank may be queueing for a CPU, and yielding to it costs far less than
// a sleep and a wake-up.
func (g *Group) patience() time.Duration {
	if g.members[g.rank].Crowded {
		return 10 * g.collective.spin
	}
	return g.collective.spin
}

// peerOf is Peer for a collective.
func (g *Group) peerOf(rank int) (*vader.Peer, error) {
	if peer := g.pairs[rank].peer.Load(); peer != nil {
		return peer, nil
	}
	return g.Peer(g.healthy, rank)
}

// poll repeats try while it would block, for a short time on a crowded host.
func (g *Group) poll(try func() error) error {
	err := try()
	if !errors.Is(err, vader.ErrWouldBlock) {
		return err
	}
	for start := time.Now(); errors.Is(err, vader.ErrWouldBlock) && time.Since(start) < g.patience(); err = try() {
		spin.YieldCore()
	}
	return err
}

func (g *Group) send(rank int, msg []byte) error {
	_, err := g.offer(rank, msg, true)
	return err
}

// offer sends msg and reports true, unless that means waiting and wait is false.
func (g *Group) offer(rank int, msg []byte, wait bool) (sent bool, err error) {
	peer, err := g.peerOf(rank)
	switch {
	case err != nil:
	case wait:
		err = peer.Send(g.healthy, collectiveTag, msg)
	default:
		if err = peer.TrySend(collectiveTag, msg); err != nil {
			return false, nil // a send that waits will report it
		}
	}
	if err != nil {
		return false, g.blame(rank, err)
	}
	return true, nil
}

// recv returns the length of the next message, which is left unread if that is more than buf's.
func (g *Group) recv(rank int, buf []byte) (int, error) {
	peer, err := g.peerOf(rank)
	if err != nil {
		return 0, g.blame(rank, err)
	}
	var status vader.Status
	crowded := g.members[g.rank].Crowded
	if crowded {
		err = g.poll(func() (err error) {
			status, err = peer.TryRecv(collectiveTag, buf)
			return err
		})
	}
	if !crowded || errors.Is(err, vader.ErrWouldBlock) {
		status, err = peer.Recv(g.healthy, collectiveTag, buf)
	}
	if err != nil && !errors.Is(err, io.ErrShortBuffer) {
		return 0, g.blame(rank, err)
	}
	return status.Len, nil
}

// recvOpening fills msg, a prefix of one of the opening buffers, and checks its header.
func (g *Group) recvOpening(rank int, msg []byte) error {
	n, err := g.recv(rank, msg[:cap(msg)])
	if err != nil {
		return err
	}
	if n >= headerSize && n <= cap(msg) && decodeHeader(msg) != g.collective.header {
		return g.disagree(rank, decodeHeader(msg))
	}
	return g.checkLength(rank, n, len(msg))
}

// recvPart receives a part of a vector: over part or, with a combiner, into it.
func (g *Group) recvPart(rank int, part []byte, combine combiner) error {
	c := &g.collective
	in := part
	if combine != nil {
		if c.segment == nil {
			c.segment = make([]byte, segmentSize)
		}
		in = c.segment[:len(part)]
	}
	n, err := g.recv(rank, in)
	if err == nil {
		err = g.checkLength(rank, n, len(part))
	}
	if err == nil && combine != nil && n > 0 {
		combine(part, in)
	}
	return err
}

func (g *Group) disagree(rank int, theirs header) error {
	if theirs.serial != g.collective.header.serial {
		g.awaitNews(rank) // from whoever saw the calls that put these ranks out of step
		return g.blame(rank, mismatch(rank, "it is out of step with rank %d, which called %v", g.rank, g.collective.header))
	}
	return g.blame(rank, mismatch(rank, "it called %v, and rank %d called %v", theirs, g.rank, g.collective.header))
}

func (g *Group) checkLength(rank, got, want int) error {
	if got == want {
		return nil
	}
	return g.blame(rank, mismatch(rank, "it sent %d bytes where rank %d, in %v, expected %d", got, g.rank, g.collective.header, want))
}
