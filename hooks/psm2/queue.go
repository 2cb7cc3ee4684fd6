package psm2

import (
	"net"
	"slices"
	"structs"
	"time"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

// status is a psm2_mq_status_t.
type status struct {
	_                 structs.HostLayout
	tag               uint64
	length, delivered uint32
	result            result
	_                 [12]byte
}

// A transfer is one send or receive. The library owns its buffer until it is done.
type transfer struct {
	buffer  mmap.MMap
	tag     uint64
	request uintptr // zero once done
	status  status
}

// queue is an endpoint's transfers and buffers. Its methods need the endpoint's mutex.
type queue struct {
	spare   []mmap.MMap
	sending []transfer // oldest first
	orphans []transfer // of closed links
	ticker  *time.Timer
	ticking bool

	request uintptr // written by the library
	status  status  // likewise
}

// tick is how often the library is driven when it has work and no caller.
const tick = 200 * time.Microsecond

func (q *queue) takeBuffer() (mmap.MMap, error) {
	if last := len(q.spare) - 1; last >= 0 {
		buffer := q.spare[last]
		q.spare = q.spare[:last]
		return buffer, nil
	}
	return mmap.MapRegion(nil, bufferSize, mmap.COPY, mmap.ANON, 0)
}

func (q *queue) unmapBuffers() {
	for _, t := range slices.Concat(q.sending, q.orphans) {
		q.spare = append(q.spare, t.buffer)
	}
	for _, buffer := range q.spare {
		_ = buffer.Unmap() // cannot fail for a whole mapping
	}
	*q = queue{}
}

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// send starts sending the first n bytes of a buffer, which it takes over.
func (e *endpoint) send(to *peer, tag uint64, buffer mmap.MMap, n int) error {
	if e.ep == 0 {
		return net.ErrClosed
	}
	if r := e.call(e.isend, e.mq, to.address, 0, uintptr(tag), addressOf(&buffer[0]), uintptr(n), 0, addressOf(&e.request)); r != ok {
		e.spare = append(e.spare, buffer)
		return e.check("psm2_mq_isend", int32(r))
	}
	e.sending = append(e.sending, transfer{buffer: buffer, tag: tag, request: e.request})
	for len(e.sending) > 0 && e.recycle(&e.sending[0]) {
		e.sending = slices.Delete(e.sending, 0, 1)
	}
	e.keepSending()
	return nil
}

// keepSending drives unfinished sends, whose callers have already returned.
func (e *endpoint) keepSending() {
	if e.ticking || len(e.sending) == 0 {
		return
	}
	e.ticking = true
	if e.ticker != nil {
		e.ticker.Reset(tick)
		return
	}
	e.ticker = time.AfterFunc(tick, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.ticking = false; e.ep != 0 {
			e.call(e.poll, e.ep)
			e.sending = e.recycleAll(e.sending)
			e.keepSending()
		}
	})
}

// receive posts t's buffer for the next message with its tag.
func (e *endpoint) receive(t *transfer) error {
	if e.ep == 0 {
		return net.ErrClosed
	}
	const wholeTag = ^uintptr(0)
	r := e.call(e.irecv, e.mq, uintptr(t.tag), wholeTag, 0, addressOf(&t.buffer[0]), bufferSize, 0, addressOf(&e.request))
	if r == ok {
		t.request = e.request
	}
	return e.check("psm2_mq_irecv", int32(r))
}

// done reports whether t has finished. It makes no progress.
func (e *endpoint) done(t *transfer) bool {
	if t.request == 0 {
		return true
	}
	e.request = t.request
	if e.ep == 0 || e.call(e.test, addressOf(&e.request), addressOf(&e.status)) != ok {
		return false
	}
	t.request, t.status = 0, e.status
	return true
}

// arrived is like done, but reads the network if it has to.
func (e *endpoint) arrived(t *transfer) bool {
	return e.done(t) || e.ep != 0 && e.call(e.poll, e.ep) == ok && e.done(t)
}

func (e *endpoint) recycle(t *transfer) bool {
	if !e.done(t) {
		return false
	}
	e.spare = append(e.spare, t.buffer)
	return true
}

func (e *endpoint) recycleAll(transfers []transfer) []transfer {
	return slices.DeleteFunc(transfers, func(t transfer) bool { return e.recycle(&t) })
}

// abandon ends a receive, after dropping what the library has queued for its tag.
// One that a dead sender began never finishes, and keeps its buffer.
func (e *endpoint) abandon(t transfer) {
	if t.buffer == nil {
		return
	}
	if e.ep == 0 {
		_ = t.buffer.Unmap() // cannot fail for a whole mapping
		return
	}
	for e.arrived(&t) {
		if e.receive(&t) != nil {
			break
		}
	}
	if e.request = t.request; t.request != 0 {
		e.call(e.cancel, addressOf(&e.request))
	}
	e.orphans = e.recycleAll(append(e.orphans, t))
}

// abandonSends stops driving a closed link's sends.
func (e *endpoint) abandonSends(tag uint64) {
	e.sending = slices.DeleteFunc(e.sending, func(t transfer) bool {
		ofLink := t.tag&^creditBit == tag
		if ofLink {
			e.orphans = append(e.orphans, t)
		}
		return ofLink
	})
}
