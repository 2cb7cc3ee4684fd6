package p2p

import "sync"

// state is how far a queued message has come.
type state uint8

const (
	whole     state = iota // all its bytes are here
	offered                // the sender waits for a receive
	receiving              // a receive has claimed it, and its bytes go there
	spilling               // its bytes go to the heap, with no receive attached
	withdrawn              // off the queue: aborted, or its peer has gone
)

// A message is one that has left the link and has not been received.
type message struct {
	inTag, inAny node[message]
	tag          int64
	size         int
	got          int
	data         []byte
	block        *block // owns data, unless a receive does
	id           uint64 // of its offer
	address      uint64 // to pull from
	cost         uint32 // in credit
	state        state
	path         Path
	claimed      bool // a receive will free it
	answered     bool // the sender has been told to go on
}

var messagePool = sync.Pool{New: func() any { return new(message) }}

func newMessage(tag int64, size int, path Path) *message {
	m := messagePool.Get().(*message)
	m.tag, m.size, m.path = tag, size, path
	return m
}

func (m *message) free() {
	if m.block != nil {
		m.block.release()
	}
	*m = message{}
	messagePool.Put(m)
}

// available reports whether a receive can make use of m now.
func (m *message) available() bool { return !m.claimed && (m.state == whole || m.state == offered) }

// A tagQueue holds the messages that one kind of receive matches, oldest first.
type tagQueue struct {
	messages list[message]
	inHub    node[tagQueue] // guarded by the hub's lock as well
	conn     *Conn
	tag      int64
	listed   bool // inHub is linked
}

// queue finds a receive's oldest match at a cost that no other tag affects.
type queue struct {
	tags   map[int64]*tagQueue
	spare  []*tagQueue
	count  Count
	absent int64 // if known, a tag that tags lacks
	known  bool
}

// head returns the oldest message that a receive of this tag matches, or nil.
func (q *queue) head(tag int64) *message {
	if q.count.Messages == 0 || q.known && q.absent == tag {
		return nil
	}
	return q.lookUp(tag)
}

func (q *queue) lookUp(tag int64) *message {
	if t := q.tags[tag]; t != nil {
		return t.messages.front()
	}
	q.absent, q.known = tag, true
	return nil
}

// enqueue needs rx, and a later announce.
func (c *Conn) enqueue(m *message) {
	q := &c.rx.queue
	q.count.add(m.size)
	q.known = false
	c.tagQueue(m.tag).messages.pushBack(&m.inTag, m)
	if m.tag >= 0 {
		c.tagQueue(AnyTag).messages.pushBack(&m.inAny, m)
	}
}

func (c *Conn) tagQueue(tag int64) *tagQueue {
	q := &c.rx.queue
	t := q.tags[tag]
	if t != nil {
		return t
	}
	if last := len(q.spare) - 1; last >= 0 {
		t, q.spare = q.spare[last], q.spare[:last]
	} else {
		t = &tagQueue{conn: c}
	}
	if q.tags == nil {
		q.tags = map[int64]*tagQueue{}
	}
	t.tag, q.tags[tag] = tag, t
	return t
}

// dequeue needs rx.
func (c *Conn) dequeue(m *message) {
	q := &c.rx.queue
	q.count.Messages--
	q.count.Bytes -= uint64(m.size)
	c.rx.queuedCost -= int64(m.cost)
	m.inTag.unlink()
	if m.tag >= 0 {
		m.inAny.unlink()
	}
	c.announce(m.tag)
	if q.count.Messages == 0 && len(q.spare) == maxSpares {
		q.tags = nil // a map never shrinks
	}
}

// announce follows any change to a queued message with this tag. It needs rx.
func (c *Conn) announce(tag int64) {
	c.announceTo(tag)
	if tag >= 0 {
		c.announceTo(AnyTag)
	}
}

// announceTo wakes one receiver of this tag if it has something to take, and
// tells the hub. A receiver that was woken calls it again as it leaves.
func (c *Conn) announceTo(tag int64) {
	q := &c.rx.queue
	t := q.tags[tag]
	if t == nil {
		return
	}
	head := t.messages.front()
	ready := head != nil && head.available()
	if ready {
		c.wake(c.rx.sleepers.receivers.front(tag))
	}
	if listed := ready && c.member.joined; listed != t.listed {
		c.hub.list(t, listed)
	}
	if head == nil {
		for c.err != nil && c.rx.sleepers.receivers.front(tag) != nil {
			c.wake(c.rx.sleepers.receivers.front(tag)) // it slept through the ending, behind a transfer
		}
		delete(q.tags, tag)
		if len(q.spare) < maxSpares {
			q.spare = append(q.spare, t)
		}
	}
}

// setState keeps the counts that depend on a queued message's state.
func (c *Conn) setState(m *message, to state) {
	c.countState(m.state, -1)
	m.state = to
	c.countState(to, 1)
	if to == spilling {
		c.unsettled.Store(true)
	}
}

func (c *Conn) countState(s state, delta int) {
	switch s {
	case offered:
		c.rx.offered += delta
	case spilling:
		c.rx.unattended += delta
	case whole, receiving, withdrawn:
	}
}

// withdraw takes a message off the queue undelivered.
func (c *Conn) withdraw(m *message) {
	delete(c.rx.inbound, m.id)
	c.setState(m, withdrawn)
	c.dequeue(m)
	if m.claimed {
		c.rx.transferred.Add(1)
		c.wakeAll(&c.rx.sleepers.transfers)
	} else {
		m.free()
	}
}

func (c *Conn) dropQueued(drop func(*message) bool) {
	for tag, t := range c.rx.queue.tags {
		if tag == AnyTag {
			continue
		}
		for n := t.messages.head; n != nil; {
			m := n.value
			if n = n.next; drop(m) {
				c.withdraw(m)
			}
		}
	}
}
