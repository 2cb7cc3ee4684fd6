package p2p

import (
	"sync"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/spin"
)

// A Hub is what an endpoint's connections share. It knows which of them an
// any-peer receive should look at: it polls the busy ones, and the quiet ones ring.
type Hub struct {
	options Options
	policy  *spin.Policy
	habit   spin.Habit

	mu       sync.Mutex
	busy     list[Conn]
	busyLen  int
	ready    byTag[tagQueue] // queues whose oldest message can be taken
	endings  list[Conn]      // not yet reported
	unheard  int             // endings from before the first receive
	turn     uint
	used     bool
	closed   bool
	sleepers byTag[sleeper]
	sleeping atomic.Int32
	sleeps   uint64
	seekers  int // receivers that were woken and are still looking
}

// member is a connection's place in its hub. It is guarded by rx.
type member struct {
	node   node[Conn] // on busy or endings; guarded by the hub's lock instead
	joined bool
	quiet  bool // off busy, and armed on the hub's behalf
	over   bool // ended and drained
	misses int  // polls in a row that found nothing
}

// NewHub returns a hub with no connections.
func NewHub(o Options) (*Hub, error) {
	policy, err := spin.NewPolicy(o.Spin)
	if err != nil {
		return nil, err
	}
	h := &Hub{options: o, policy: policy}
	h.habit.Init(policy, true)
	return h, nil
}

// Close fails any-peer receives. It closes no connection.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for h.wakeAny() {
	}
	for !h.endings.empty() {
		h.endings.head.unlink()
	}
	h.policy.Close()
}

// Join lets any-peer receives hear the connection.
func (c *Conn) Join() {
	c.rx.mu.Lock()
	defer c.rx.mu.Unlock()
	if c.member.joined {
		return
	}
	c.member.joined = true
	for tag := range c.rx.queue.tags {
		c.announceTo(tag)
	}
	if c.err == nil {
		c.hub.activate(c)
	}
	c.reportEnding()
}

// reportEnding needs rx.
func (c *Conn) reportEnding() {
	if !c.member.over || !c.member.joined || c.rx.closed {
		return
	}
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	h.endings.pushBack(&c.member.node, c)
	if h.unheard++; !h.used && h.unheard > h.options.MaxEndings { // nobody may ever ask
		h.endings.head.unlink()
		h.unheard--
	}
	h.wakeAny()
}

// activate makes c busy. It needs c's rx.
func (h *Hub) activate(c *Conn) {
	c.member.quiet, c.member.misses = false, 0
	h.mu.Lock()
	defer h.mu.Unlock()
	h.busy.pushBack(&c.member.node, c)
	if h.busyLen++; h.seekers == 0 {
		h.wakeAny()
	}
}

// leave takes c off the busy list, and reports whether it was there. It needs c's rx.
func (h *Hub) leave(c *Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.member.node.list != &h.busy {
		return false
	}
	c.member.node.unlink()
	h.busyLen--
	return true
}

// quieten has c ring for its next message instead of being polled. It needs c's rx.
func (h *Hub) quieten(c *Conn) {
	if h.leave(c) {
		c.member.quiet = true
		c.settle()
	}
}

// forget drops the ending of a connection that its user has closed.
func (h *Hub) forget(c *Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.member.node.list == &h.endings {
		c.member.node.unlink()
		h.unheard--
	}
}

// list adds a queue to those that are ready, or takes it off. It needs its rx.
func (h *Hub) list(t *tagQueue, listed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.listed = listed; !listed {
		h.ready.unlink(t.tag, &t.inHub)
		return
	}
	h.ready.pushBack(t.tag, &t.inHub, t)
	h.wake(h.sleepers.front(t.tag))
}

// wake needs the hub's lock. It does nothing with nil.
func (h *Hub) wake(s *sleeper) {
	if s != nil {
		h.delist(s)
		h.seekers++
		s.wake <- struct{}{}
	}
}

func (h *Hub) delist(s *sleeper) {
	h.sleepers.unlink(s.tag, &s.node)
	h.sleeping.Add(-1)
}

func (h *Hub) wakeAny() bool {
	for _, l := range h.sleepers.lists {
		h.wake(l.front())
		return true
	}
	return false
}
