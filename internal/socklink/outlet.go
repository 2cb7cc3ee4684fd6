package socklink

import (
	"sync"
	"sync/atomic"
)

const (
	// maxQueue is the backlog at which an outlet takes no more frames.
	maxQueue = 256 << 10
	// smallPart is the size up to which a copy beats an I/O vector or a TLS
	// record of its own.
	smallPart = 4 << 10
	// maxParts keeps the I/O vector on the stack.
	maxParts = 8
)

// An outlet is the writing half of a rail. A caller writes to the socket
// itself while that has room. What is left over, or put off so that it shares
// a write, falls to a flusher goroutine that lives only as long as that work.
type outlet struct {
	stream   *Stream
	socket   socket
	watch    *watchdog   // nil unless the rail is TCP
	progress func(error) // the flusher made room or finished, or a write failed
	flusher  func()      // flush, bound once
	putOff   atomic.Bool // queue holds bytes that any caller may send

	mu       sync.Mutex
	queue    []byte // clear text, to go after unsent
	flushing bool   // the flusher exists
	blocked  bool   // the flusher alone may send, and owns the fields below
	broken   bool

	spare  []byte
	parts  [][]byte
	unsent []byte // as it goes on the wire
}

// backlog returns the bytes that wait, and whether the system has taken all.
func (o *outlet) backlog() (queued int, idle bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.queue), !o.flushing
}

// write takes the parts, whatever the backlog. With later, they may wait for
// the flusher, so that the next ones can join them.
func (o *outlet) write(later bool, header, head []byte, tail [][]byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.broken {
		return
	}
	o.queue = append(o.queue, header...)
	size := len(head)
	for _, part := range tail {
		size += len(part)
	}
	if o.blocked || size <= smallPart || len(tail) > maxParts-2 {
		o.queue = append(o.queue, head...)
		for _, part := range tail {
			o.queue = append(o.queue, part...)
		}
		head, tail = nil, nil
	} else if len(head) <= smallPart {
		o.queue, head = append(o.queue, head...), nil
	}
	switch {
	case o.blocked:
	case later && size <= smallPart && len(o.queue) < maxQueue/4:
		o.putOff.Store(true)
		o.startFlusher()
	default:
		o.sendNow(head, tail)
	}
}

// hurry sends what was put off, without waiting for the flusher to run.
func (o *outlet) hurry() {
	if !o.putOff.Load() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.blocked && len(o.queue) > 0 {
		o.sendNow(nil, nil)
	}
}

func (o *outlet) sendNow(head []byte, tail [][]byte) {
	o.putOff.Store(false)
	err := o.send(o.queue, head, tail)
	o.queue = o.queue[:0]
	if err != nil {
		o.fail(err)
	} else if len(o.unsent) > 0 {
		o.blocked = true
		o.startFlusher()
	}
}

// send gives the system what it takes at once, and keeps the rest in unsent.
func (o *outlet) send(first, head []byte, tail [][]byte) error {
	defer o.watch.wrote()
	parts := o.parts[:0]
	if len(first) > 0 {
		parts = append(parts, first)
	}
	if len(head) > 0 {
		parts = append(parts, head)
	}
	parts = append(parts, tail...)
	o.parts = parts
	defer clear(parts)
	if o.stream.secure {
		return o.sendEncrypted(parts)
	}
	n, err := o.socket.tryWrite(parts)
	for _, part := range parts {
		taken := min(n, len(part))
		o.unsent = append(o.unsent, part[taken:]...)
		n -= taken
	}
	return err
}

func (o *outlet) sendEncrypted(parts [][]byte) error {
	for _, part := range parts {
		if _, err := o.stream.Write(part); err != nil {
			return err
		}
	}
	o.unsent = o.stream.wire.takeOut(o.unsent)
	parts[0] = o.unsent
	n, err := o.socket.tryWrite(parts[:1])
	o.unsent = o.unsent[:copy(o.unsent, o.unsent[n:])]
	return err
}

func (o *outlet) fail(err error) {
	o.broken, o.queue, o.unsent = true, nil, nil
	o.progress(err)
}

func (o *outlet) startFlusher() {
	if !o.flushing {
		o.flushing = true
		go o.flusher()
	}
}

func (o *outlet) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.broken && (len(o.unsent) > 0 || len(o.queue) > 0) {
		o.blocked = true
		o.putOff.Store(false)
		o.spare, o.queue = o.queue, o.spare[:0]
		o.mu.Unlock()
		o.progress(nil)
		err := o.sendAll(o.spare)
		o.mu.Lock()
		if err != nil {
			o.fail(err)
		}
	}
	o.flushing, o.blocked = false, false
	o.progress(nil)
}

// sendAll blocks until the system has taken unsent and then batch.
func (o *outlet) sendAll(batch []byte) error {
	if err := o.sendUnsent(); err != nil || len(batch) == 0 {
		return err
	}
	if !o.stream.secure {
		return o.sendBlocking(batch)
	}
	if err := o.send(batch, nil, nil); err != nil {
		return err
	}
	return o.sendUnsent()
}

func (o *outlet) sendUnsent() error {
	unsent := o.unsent
	o.unsent = unsent[:0]
	return o.sendBlocking(unsent)
}

func (o *outlet) sendBlocking(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	o.watch.wrote()
	defer o.watch.wrote()
	_, err := o.stream.Socket().Write(data)
	return err
}
