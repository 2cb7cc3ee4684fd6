package p2p

// node puts a T on one list without allocating.
type node[T element] struct {
	prev, next *node[T]
	list       *list[T]
	value      *T
}

type element interface {
	Conn | message | tagQueue | sleeper
}

// list is a doubly linked list. The zero value is empty.
type list[T element] struct{ head, tail *node[T] }

func (l *list[T]) empty() bool { return l.head == nil }

func (l *list[T]) front() *T {
	if l.head == nil {
		return nil
	}
	return l.head.value
}

func (l *list[T]) pushBack(n *node[T], value *T) {
	*n = node[T]{prev: l.tail, list: l, value: value}
	if l.tail == nil {
		l.head = n
	} else {
		l.tail.next = n
	}
	l.tail = n
}

// rotate moves the front to the back, and returns it.
func (l *list[T]) rotate() *T {
	n := l.head
	if n == nil {
		return nil
	}
	value := n.value
	if n != l.tail {
		n.unlink()
		l.pushBack(n, value)
	}
	return value
}

func (n *node[T]) linked() bool { return n.list != nil }

func (n *node[T]) unlink() {
	if n.prev == nil {
		n.list.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		n.list.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = node[T]{}
}

// byTag keeps a list for each tag that has members.
type byTag[T element] struct {
	lists map[int64]*list[T]
	spare []*list[T]
}

// maxSpares bounds the emptied structures that are kept for reuse.
const maxSpares = 64

func (b *byTag[T]) front(tag int64) *T {
	if l := b.lists[tag]; l != nil {
		return l.front()
	}
	return nil
}

func (b *byTag[T]) pushBack(tag int64, n *node[T], value *T) {
	l := b.lists[tag]
	if l == nil {
		if last := len(b.spare) - 1; last >= 0 {
			l, b.spare = b.spare[last], b.spare[:last]
		} else {
			l = new(list[T])
		}
		if b.lists == nil {
			b.lists = map[int64]*list[T]{}
		}
		b.lists[tag] = l
	}
	l.pushBack(n, value)
}

func (b *byTag[T]) unlink(tag int64, n *node[T]) {
	l := n.list
	if n.unlink(); l.empty() {
		delete(b.lists, tag)
		if len(b.spare) < maxSpares {
			b.spare = append(b.spare, l)
		}
	}
}
