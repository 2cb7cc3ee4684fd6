// Package xpmem lets one process map another's memory, through the ioctls of
// the XPMEM kernel module. It needs neither cgo nor libxpmem.
//
// The owner calls [Export] and hands the [Handle] to a process of the same
// user, which calls [Attach]. The driver shares whole pages, always writable.
//
// It is a building block and may change between releases.
package xpmem

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"github.com/vaderipc/vader/internal/fault"
	"github.com/vaderipc/vader/internal/xpmemdev"
)

// ErrFault means that attached memory is gone: its owner has exited, closed
// the segment or unmapped the pages.
var ErrFault = fault.ErrFault

const ownerOnly = 0o600

// Version returns the driver's version, such as 0x27004 for 2.7.4. The error
// wraps [os.ErrNotExist] if the module is not loaded.
func Version() (int, error) {
	ioctl, err := xpmemdev.Open()
	if err != nil {
		return 0, err
	}
	version, err := ioctl(xpmemdev.Version, nil)
	return int(version), os.NewSyscallError("xpmem_version", err)
}

func call[Args xpmemdev.MakeArgs | xpmemdev.GetArgs | xpmemdev.AttachArgs | int64 | uint64](
	name string, request xpmemdev.Request, args *Args,
) error {
	ioctl, err := xpmemdev.Open()
	if err != nil {
		return err
	}
	_, err = ioctl(request, unsafe.Pointer(args))
	return os.NewSyscallError(name, err)
}

// A Handle names exported memory. Ids are guessable and come round again with
// process ids, so confirm a new owner by reading a random value from it.
type Handle struct {
	ID     int64
	Offset int // of the memory in the segment's first page
	Len    int
}

// A Segment is memory that other processes of this user may attach.
type Segment struct {
	handle Handle
	mem    []byte // kept alive, and off the stack, while exported
}

// Export shares the pages that hold mem, with whatever else lies in them. They
// must stay writable until Close.
func Export(mem []byte) (*Segment, error) {
	if len(mem) == 0 {
		return nil, errors.New("xpmem: nothing to export")
	}
	page := uint64(os.Getpagesize())
	address := uint64(uintptr(unsafe.Pointer(&mem[0])))
	if err := checkWritable(address, address+uint64(len(mem))); err != nil {
		return nil, err
	}
	offset := address % page
	args := xpmemdev.MakeArgs{
		Address:     address - offset,
		Size:        (offset + uint64(len(mem)) + page - 1) &^ (page - 1),
		PermitType:  xpmemdev.PermitMode,
		PermitValue: ownerOnly,
	}
	if err := call("xpmem_make", xpmemdev.Make, &args); err != nil {
		return nil, err
	}
	return &Segment{Handle{ID: args.Segment, Offset: int(offset), Len: len(mem)}, mem}, nil
}

// Handle returns what another process passes to [Attach].
func (s *Segment) Handle() Handle { return s.handle }

// Close withdraws the memory: every attachment of it faults from now on.
// Closing again does nothing.
func (s *Segment) Close() error {
	if s.mem == nil {
		return nil
	}
	id := s.handle.ID
	err := call("xpmem_remove", xpmemdev.Remove, &id)
	s.mem = nil
	return err
}

// An Attachment is another process's memory, mapped here.
type Attachment struct {
	mem     []byte
	permit  int64
	address uint64
}

// Attach maps exported memory. Its pages arrive as they are first touched.
func Attach(h Handle) (*Attachment, error) {
	if h.Offset < 0 || h.Offset >= os.Getpagesize() || h.Len <= 0 || h.Len > math.MaxInt-h.Offset {
		return nil, fmt.Errorf("xpmem: handle %+v is malformed", h)
	}
	get := xpmemdev.GetArgs{Segment: h.ID, Flags: xpmemdev.ReadWrite, PermitType: xpmemdev.PermitMode}
	if err := call("xpmem_get", xpmemdev.Get, &get); err != nil {
		return nil, err
	}
	attach := xpmemdev.AttachArgs{Permit: get.Permit, Size: uint64(h.Offset + h.Len)}
	if err := call("xpmem_attach", xpmemdev.Attach, &attach); err != nil {
		_ = call("xpmem_release", xpmemdev.Release, &get.Permit)
		return nil, err
	}
	start := uintptr(attach.Address) + uintptr(h.Offset)
	mem := unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), h.Len)
	return &Attachment{mem: mem, permit: get.Permit, address: attach.Address}, nil
}

// Use calls touch with the memory, and returns [ErrFault] if it vanished
// meanwhile. Touching it anywhere else risks a fatal SIGBUS. Calls may overlap
// each other, but not Close.
func (a *Attachment) Use(touch func(mem []byte)) error {
	if a.mem == nil {
		return os.ErrClosed
	}
	return fault.Catch(func() { touch(a.mem) })
}

// Close unmaps the memory. Closing again does nothing.
func (a *Attachment) Close() error {
	if a.mem == nil {
		return nil
	}
	a.mem = nil
	// Never munmap: the driver kills a process that does.
	err := call("xpmem_detach", xpmemdev.Detach, &a.address)
	// This fails only if the permit has already gone with its segment.
	_ = call("xpmem_release", xpmemdev.Release, &a.permit)
	return err
}
