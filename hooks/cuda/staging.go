package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

const (
	chunkSize     = 1 << 20 // of each step of the pipeline
	pipelineDepth = 4       // chunks in flight for one transfer
	idleBuffers   = 16      // kept for reuse, since pinning is slow
	bufferSize    = chunkSize + 4096
)

// A buffer is host memory for one header and one chunk. It is pinned when a
// device first copies to or from it.
type buffer struct {
	mem    mmap.MMap
	pinned *device // in whose context
}

// staging is a pool of buffers. Taking one never waits, so a stalled peer
// holds up no other; each transfer and each Conn takes a bounded number.
type staging chan *buffer

func (s staging) take() (*buffer, error) {
	select {
	case b := <-s:
		return b, nil
	default:
	}
	mem, err := mmap.MapRegion(nil, bufferSize, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("cuda: mapping a staging buffer: %w", err)
	}
	return &buffer{mem: mem}, nil
}

// give returns a buffer, or nil, to the pool.
func (s staging) give(b *buffer) {
	if b == nil {
		return
	}
	select {
	case s <- b:
	default:
		_ = b.free() // the transfer itself succeeded; at worst the buffer stays mapped
	}
}

// view returns src as a payload: itself if it is host memory, or else a copy.
func (s staging) view(src span) (packet, error) {
	if src.device == nil {
		return packet{payload: src.host}, nil
	}
	if src.size > chunkSize {
		p := packet{payload: make([]byte, src.size)}
		return p, copySpan(hostSpan(p.payload), src)
	}
	return s.stage(src)
}

// stage copies at most a chunk into a buffer.
func (s staging) stage(src span) (packet, error) {
	b, err := s.take()
	if err != nil {
		return packet{}, err
	}
	b.pin(src.device)
	p := packet{payload: b.mem[:src.size], buffer: b}
	if err := copySpan(hostSpan(p.payload), src); err != nil {
		s.give(b)
		return packet{}, err
	}
	return p, nil
}

// unstage copies a packet's payload to dst.
func unstage(dst span, p packet) error {
	if p.buffer != nil {
		p.buffer.pin(dst.device)
	}
	return copySpan(dst, hostSpan(p.payload))
}

func (s staging) close() (err error) {
	for len(s) > 0 {
		err = errors.Join(err, (<-s).free())
	}
	return err
}

// pin locks the buffer for every device. Where the driver refuses, copies
// still work, more slowly.
func (b *buffer) pin(d *device) {
	if d == nil || b.pinned != nil {
		return
	}
	const portable = 1
	if d.run(func() error {
		return d.driver.hostRegister.call(uintptr(unsafe.Pointer(&b.mem[0])), bufferSize, portable)
	}) == nil {
		b.pinned = d
	}
}

func (b *buffer) free() error {
	if d := b.pinned; d != nil {
		if err := d.run(func() error { return d.driver.hostUnregister.call(uintptr(unsafe.Pointer(&b.mem[0]))) }); err != nil {
			return err
		}
	}
	return b.mem.Unmap()
}
