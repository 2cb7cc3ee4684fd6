package psm2

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"structs"
	"sync"
	"time"
	"unsafe"

	"github.com/vaderipc/vader/hooks/internal/dl"
)

// jobKey is the UUID that endpoints must share in order to connect. It is no
// secret: the socket authenticates, and each link has random tags.
var jobKey = [16]byte([]byte("vader psm2 job 1"))

// openOptions is a struct psm2_ep_open_opts.
type openOptions struct {
	_        structs.HostLayout
	timeout  int64
	unit     int32
	affinity int32
	_        [48]byte
}

// A peer is another process's endpoint, as the library knows it.
type peer struct {
	address     uintptr
	incarnation uint64
	links       int
}

// An endpoint is a PSM2 endpoint and its matched queue.
type endpoint struct {
	*library
	id          uint64 // reused by later endpoints
	incarnation uint64 // random, to tell those apart

	mu     sync.Mutex // held across every call: the library is not thread safe
	ep, mq uintptr    // zero once closed
	peers  map[uint64]*peer
	queue
	args [8]uintptr // so that a call allocates nothing
}

func randomWord() uint64 {
	var word [8]byte
	rand.Read(word[:])
	return binary.LittleEndian.Uint64(word[:])
}

func openEndpoint(l *library) (*endpoint, error) {
	e := &endpoint{library: l, incarnation: randomWord(), peers: map[uint64]*peer{}}
	var options openOptions
	if err := l.check("psm2_ep_open_opts_get_defaults", l.defaultOptions.Call(uintptr(unsafe.Pointer(&options)))); err != nil {
		return nil, err
	}
	options.affinity = 0 // leave the thread's CPUs alone
	if err := l.check("psm2_ep_open", l.epOpen.Call(uintptr(unsafe.Pointer(&jobKey)), uintptr(unsafe.Pointer(&options)),
		uintptr(unsafe.Pointer(&e.ep)), uintptr(unsafe.Pointer(&e.id)))); err != nil {
		return nil, err
	}
	if err := e.openQueue(); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *endpoint) openQueue() error {
	const allInOrder = ^uintptr(0)
	if err := e.check("psm2_mq_init", e.mqInit.Call(e.ep, allInOrder, 0, 0, uintptr(unsafe.Pointer(&e.mq)))); err != nil {
		return err
	}
	// Above this size the shared-memory device reads the sender's memory, and
	// aborts the process if the sender has died. No piece is that large.
	const rendezvousSize = 0x302
	size := uint64(bufferSize)
	return e.check("psm2_mq_setopt", e.mqSetOption.Call(e.mq, rendezvousSize, uintptr(unsafe.Pointer(&size))))
}

// call needs e.mu. An address among the arguments must be of a field of e, or of mapped memory.
func (e *endpoint) call(f dl.Func, args ...uintptr) result {
	return result(f.Call(e.args[:copy(e.args[:], args)]...))
}

// connect reaches another endpoint, which must be calling into its library too.
// The library raises a shorter limit to two seconds.
func (e *endpoint) connect(to address, sameHost bool, limit time.Duration) (*peer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ep == 0 {
		return nil, net.ErrClosed
	}
	p := e.peers[to.ID]
	if p != nil && p.incarnation != to.Incarnation {
		// The shared-memory device can crash if it disconnects while the id's
		// new owner connects.
		if sameHost || p.links > 0 {
			return nil, errors.New("the peer's PSM2 id is still connected to an earlier endpoint")
		}
		e.disconnect(to.ID, limit)
		p = nil
	}
	if p == nil {
		p = &peer{incarnation: to.Incarnation}
		var each int32
		if err := e.check("psm2_ep_connect", e.epConnect.Call(e.ep, 1, uintptr(unsafe.Pointer(&to.ID)), 0,
			uintptr(unsafe.Pointer(&each)), uintptr(unsafe.Pointer(&p.address)), uintptr(limit))); err != nil {
			return nil, err
		}
		e.peers[to.ID] = p
	}
	p.links++
	return p, nil
}

const forceClose = 1

// disconnect forgets an endpoint that has gone. If it fails, so does the next connect.
func (e *endpoint) disconnect(id uint64, limit time.Duration) {
	var each int32
	e.epDisconnect.Call(e.ep, 1, uintptr(unsafe.Pointer(&e.peers[id].address)), 0,
		uintptr(unsafe.Pointer(&each)), forceClose, uintptr(limit))
	delete(e.peers, id)
}

// progress lets the library answer other endpoints.
func (e *endpoint) progress() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ep != 0 {
		e.call(e.poll, e.ep)
	}
}

// close takes up to a second: the library waits for its peers to close too.
func (e *endpoint) close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.mq != 0 {
		err = e.check("psm2_mq_finalize", e.mqFinalize.Call(e.mq))
	}
	code := e.epClose.Call(e.ep, forceClose, uintptr(time.Second))
	e.ep, e.mq = 0, 0
	if r := result(code); r != ok && r != timeout && r != closeTimeout {
		return errors.Join(err, e.check("psm2_ep_close", code)) // the library may still use the buffers
	}
	e.unmapBuffers()
	return err
}
