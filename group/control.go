package group

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/vaderipc/vader"
)

// A notice is a message between control endpoints. It has one field set.
type notice struct {
	Hello   *hello   `json:",omitempty"` // to rank 0: I am joining
	GiveUp  bool     `json:",omitempty"` // to rank 0: I can wait no longer; who is missing?
	Members []member `json:",omitempty"` // from rank 0: all have joined
	Connect *int     `json:",omitempty"` // I am this rank, and we are to be connected
	Refusal *fault   `json:",omitempty"` // I could not dial you
	Leaving bool     `json:",omitempty"` // I am closing, and know of no failure
	Failure *fault   `json:",omitempty"` // joining, or the group, has failed
}

// graceTime bounds a wait that serves only to give a better error.
const graceTime = 2 * time.Second

func (n notice) send(ctx context.Context, to *vader.Peer) error {
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return to.Send(ctx, 0, text)
}

// tell sends a short notice, which never has to wait, to a peer that may be gone.
func (n notice) tell(to *vader.Peer) {
	ctx, cancel := context.WithTimeout(context.Background(), graceTime)
	defer cancel()
	_ = n.send(ctx, to) // its ending is handled where it is received
}

// nextNotice returns the next notice from any peer. An error that comes with a
// peer is that peer's ending.
func (g *Group) nextNotice(ctx context.Context) (notice, *vader.Peer, error) {
	var n notice
	buf, status, err := g.control.RecvBuffer(ctx, vader.AnyTag)
	if err != nil {
		return n, status.Peer, err
	}
	defer buf.Release()
	if json.Unmarshal(buf.Bytes(), &n) != nil {
		return notice{}, status.Peer, errors.Join(vader.ErrProtocol, status.Peer.Close())
	}
	return n, status.Peer, nil
}

// serveNotices runs from the end of Join until Close.
func (g *Group) serveNotices() {
	for {
		n, from, err := g.nextNotice(g.open)
		if from == nil {
			return
		}
		g.mu.Lock()
		rank, known := g.contacts[from]
		g.mu.Unlock()
		switch {
		case n.Hello != nil:
			notice{Failure: newFault(claimedTwice(n.Hello.Rank))}.tell(from)
		case n.Connect != nil && g.checkRank(*n.Connect) == nil && *n.Connect != g.rank:
			g.addContact(from, *n.Connect)
			if *n.Connect < g.rank {
				g.connect(*n.Connect)
			}
		case n.Failure != nil:
			g.fail(n.Failure.rankError())
		case !known:
		case err != nil:
			g.departed(rank, err)
		case n.Leaving:
			g.pairs[rank].markGone()
		case n.Refusal != nil:
			g.pairs[rank].refuse(n.Refusal.rankError())
		}
	}
}

// addContact records a control peer, and tells it of any failure so far.
func (g *Group) addContact(p *vader.Peer, rank int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.contacts[p], g.pairs[rank].contact = rank, p
	if g.failure != nil {
		notice{Failure: g.failure}.tell(p)
	}
}

// departed handles the ending of a rank's control peer, which follows all its notices.
func (g *Group) departed(rank int, err error) {
	if errors.Is(err, io.EOF) {
		err = errLeft
	} else {
		g.fail(&RankError{rank, err})
	}
	if rank > g.rank { // it will never dial now
		g.pairs[rank].refuse(&RankError{rank, err})
	}
}

// fail ends the group's collectives, unless an earlier failure has, and passes
// the news to every contact. They do likewise, so it reaches whoever waits.
func (g *Group) fail(err *RankError) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.healthy.Err() != nil {
		return
	}
	g.failure = newFault(err)
	g.tellContacts(notice{Failure: g.failure})
	g.spoil(err)
}

// tellContacts is called with g.mu held.
func (g *Group) tellContacts(n notice) {
	for p := range g.contacts {
		n.tell(p)
	}
}

// blame fails the group over an error from a rank's peer, and returns the
// group's first failure.
func (g *Group) blame(rank int, err error) error {
	if !errors.Is(err, ErrMismatch) {
		g.awaitNews(rank) // it may have left over another rank's fault
	}
	if errors.Is(err, io.EOF) {
		err = errLeft
	}
	named, ok := errors.AsType[*RankError](err)
	if !ok {
		named = &RankError{rank, err}
	}
	g.fail(named)
	return context.Cause(g.healthy)
}

// awaitNews gives the news of a failure time to come, unless the rank has left knowing of none.
func (g *Group) awaitNews(rank int) {
	select {
	case <-g.healthy.Done():
	case <-g.pairs[rank].gone:
	case <-time.After(graceTime):
	}
}
