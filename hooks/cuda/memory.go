package cuda

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/vaderipc/vader"
)

// A Pointer is an address in GPU memory: a CUdeviceptr.
type Pointer uint64

// Memory is a range of device or host memory. The zero Memory is empty.
type Memory struct {
	host     []byte
	pointer  Pointer
	size     int
	isDevice bool
}

// Device returns size bytes of GPU memory, which must lie in one allocation.
// The range is checked each time that it is used.
func Device(p Pointer, size int) Memory { return Memory{pointer: p, size: size, isDevice: true} }

// Host returns ordinary memory.
func Host(b []byte) Memory { return Memory{host: b, size: len(b)} }

// Len returns the size in bytes.
func (m Memory) Len() int { return m.size }

// An allocation is the result of one cuMemAlloc, or of a call like it.
type allocation struct {
	base    Pointer
	size    uint64
	id      uint64 // never reused in this process, unlike base
	context uintptr
	ipc     bool // it can be exported
}

// A span is Memory that has been checked.
type span struct {
	Memory
	device     *device // nil for host memory
	allocation allocation
}

func hostSpan(b []byte) span { return span{Memory: Host(b)} }

func (d *driver) resolve(m Memory) (span, error) {
	switch {
	case m.size < 0:
		return span{}, fmt.Errorf("cuda: length %d: %w", m.size, vader.ErrRange)
	case m.size == 0:
		return span{}, nil
	case !m.isDevice:
		return span{Memory: m}, nil
	}
	dev, a, err := d.allocationAt(m.pointer)
	if err != nil {
		return span{}, err
	}
	if offset := uint64(m.pointer - a.base); uint64(m.size) > a.size-offset {
		return span{}, fmt.Errorf("cuda: %d bytes at offset %d of an allocation of %d: %w", m.size, offset, a.size, vader.ErrRange)
	}
	return span{Memory: m, device: dev, allocation: a}, nil
}

func (d *driver) allocationAt(p Pointer) (*device, allocation, error) {
	facts, err := d.factsOf(p)
	if err != nil {
		return nil, allocation{}, err
	}
	managed := facts.managed != 0
	if facts.memoryType != memoryTypeDevice && !managed || facts.ordinal >= uint64(len(d.devices)) {
		return nil, allocation{}, fmt.Errorf("%w: %#x is host memory, freed or never allocated", ErrNotDevice, uint64(p))
	}
	dev := &d.devices[facts.ordinal]
	a := allocation{id: facts.bufferID, context: uintptr(facts.context), ipc: facts.ipcCapable != 0 && !managed}
	err = dev.run(func() (err error) {
		a.base, a.size, err = d.rangeOf(p)
		return err
	})
	return dev, a, err
}

// slice returns n bytes from the offset, both of which the caller has checked.
func (s span) slice(offset, n int) span {
	if s.device == nil {
		return hostSpan(s.host[offset : offset+n])
	}
	s.pointer += Pointer(offset)
	s.size = n
	return s
}

// address is valid until the pinner unpins.
func (s span) address(pinner *runtime.Pinner) Pointer {
	if s.device != nil {
		return s.pointer
	}
	pinner.Pin(&s.host[0])
	return Pointer(uintptr(unsafe.Pointer(&s.host[0])))
}

// copySpan copies all of src to the start of dst.
func copySpan(dst, src span) error {
	dev := dst.device
	if dev == nil {
		dev = src.device
	}
	if dev == nil || src.size == 0 {
		copy(dst.host, src.host)
		return nil
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return dev.copy(dst.address(&pinner), src.address(&pinner), src.size)
}
