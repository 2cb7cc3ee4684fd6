package group

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/job"
)

// defaultJoinTime bounds a Join whose context has no deadline.
const defaultJoinTime = 2 * time.Minute

// Join makes this process a member of the job that its launcher started, and
// returns once every rank has joined. With no launcher the group has size 1.
// A process joins once.
//
// Join waits until ctx's deadline, or two minutes if it has none, and then names
// the ranks that are missing. cfg configures [Group.Endpoint].
func Join(ctx context.Context, cfg vader.Config) (*Group, error) {
	j, err := job.Detect(os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("group: %w", err)
	}
	return join(ctx, cfg, j)
}

func join(ctx context.Context, cfg vader.Config, j job.Job) (*Group, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultJoinTime)
		defer cancel()
	}
	if j.Size == 1 && j.PMI == 0 {
		return newGroup(cfg, 0, 1)
	}
	m := &meeting{job: j, cfg: cfg}
	err := m.arrange(ctx)
	if err == nil && j.Rank == 0 {
		err = m.callRoll(ctx)
	} else if err == nil {
		err = m.attend(ctx)
	}
	g := m.group
	if err != nil {
		if g != nil {
			_ = g.Close()
		}
		return nil, err
	}
	g.spawn(g.serveNotices)
	for _, l := range m.dataListeners {
		g.spawn(func() { g.accept(l, func(p *vader.Peer) { g.spawn(func() { g.welcome(p) }) }) })
	}
	return g, nil
}

// A hello is what a rank tells rank 0.
type hello struct {
	Rank, Size int
	Member     member
	CPUs       []int // on which it may run
}

func claimedTwice(rank int) *RankError { return mismatch(rank, "two processes have this rank") }

// attend joins as a rank other than 0.
func (m *meeting) attend(ctx context.Context) error {
	g := m.group
	root, err := m.dialRoot(ctx)
	if err != nil {
		return &RankError{0, err}
	}
	g.addContact(root, 0)
	err = notice{Hello: &hello{g.rank, g.size, m.self, allowedCPUs()}}.send(ctx, root)
	var answer notice
	if err == nil {
		answer, err = m.answerFrom(ctx, root)
	}
	if err != nil && ctx.Err() != nil {
		notice{GiveUp: true}.tell(root)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), graceTime)
		defer cancel()
		if answer, err = m.answerFrom(grace, root); answer.Failure != nil {
			return &RankError{answer.Failure.Rank, fmt.Errorf("%w: %w", answer.Failure, ctx.Err())}
		}
	}
	switch {
	case err != nil:
		return &RankError{0, fmt.Errorf("did not answer: %w", err)}
	case answer.Failure != nil:
		return answer.Failure.rankError()
	case len(answer.Members) != g.size:
		return &RankError{0, vader.ErrProtocol}
	}
	g.members = answer.Members
	m.acceptControl()
	return nil
}

// answerFrom returns rank 0's next notice. No other peer is heard before acceptControl.
func (m *meeting) answerFrom(ctx context.Context, root *vader.Peer) (notice, error) {
	for {
		if n, from, err := m.group.nextNotice(ctx); from == root || from == nil {
			return n, err
		}
	}
}

func (m *meeting) acceptControl() {
	for _, l := range m.controlListeners {
		m.group.spawn(func() { m.group.accept(l, func(*vader.Peer) {}) })
	}
}

// A roll is rank 0's record of who has joined.
type roll struct {
	hellos  []*hello            // by rank
	present map[*vader.Peer]int // all who said hello, and the ranks that they gave
}

// callRoll joins as rank 0: it hears every rank, then tells each where the others are.
func (m *meeting) callRoll(ctx context.Context) error {
	g := m.group
	m.acceptControl()
	r := roll{make([]*hello, g.size), map[*vader.Peer]int{}}
	r.hellos[0] = &hello{Member: m.self, CPUs: allowedCPUs()}
	for len(r.present) < g.size-1 {
		if err := r.enter(g.nextNotice(ctx)); err != nil {
			r.dismiss(ctx, g, err)
			return err
		}
	}
	g.members = listMembers(r.hellos)
	for p, rank := range r.present {
		g.addContact(p, rank)
		// A rank that has died is reported by serveNotices.
		if err := (notice{Members: g.members}).send(ctx, p); err != nil && ctx.Err() != nil {
			return &RankError{rank, err}
		}
	}
	return nil
}

// enter records what nextNotice returned. An error ends the meeting.
func (r *roll) enter(n notice, from *vader.Peer, err error) *RankError {
	rank, known := r.present[from]
	switch {
	case from == nil:
		return r.missing(fmt.Errorf("rank 0 stopped waiting: %w", err))
	case known && err != nil:
		return &RankError{rank, fmt.Errorf("ended while joining: %w", err)}
	case known && n.GiveUp:
		return r.missing(fmt.Errorf("rank %d stopped waiting", rank))
	case known || n.Hello == nil:
		return nil
	}
	h := n.Hello
	r.present[from] = h.Rank
	switch {
	case h.Size != len(r.hellos) || h.Rank < 0 || h.Rank >= h.Size:
		return mismatch(h.Rank, "its group has size %d and rank 0's has size %d", h.Size, len(r.hellos))
	case r.hellos[h.Rank] != nil:
		return claimedTwice(h.Rank)
	}
	r.hellos[h.Rank] = h
	return nil
}

// missing names the ranks that have not joined, of which there is at least one.
func (r *roll) missing(why error) *RankError {
	const mostNamed = 16
	var absent []int
	for rank, h := range r.hellos {
		if h == nil {
			absent = append(absent, rank)
		}
	}
	var text strings.Builder
	for _, rank := range absent[1:min(len(absent), mostNamed)] {
		text.WriteString(", nor did rank " + strconv.Itoa(rank))
	}
	if len(absent) > mostNamed {
		fmt.Fprintf(&text, ", nor did %d more", len(absent)-mostNamed)
	}
	return &RankError{absent[0], fmt.Errorf("never joined%s: %w", text.String(), why)}
}

// dismiss tells those present why there will be no group. After a mismatch it
// stays a little for those still on their way, who would wait for rank 0 in vain.
func (r *roll) dismiss(ctx context.Context, g *Group, why *RankError) {
	failure := notice{Failure: newFault(why)}
	for p := range r.present {
		failure.tell(p)
	}
	ctx, cancel := context.WithTimeout(ctx, graceTime)
	defer cancel()
	for heard := len(r.present); heard < g.size-1 && errors.Is(why, ErrMismatch); {
		n, from, _ := g.nextNotice(ctx)
		if from == nil {
			return
		}
		if n.Hello != nil {
			failure.tell(from)
			heard++
		}
	}
}
