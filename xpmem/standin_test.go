//go:build linux && (amd64 || arm64)

package xpmem_test

import (
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/vaderipc/vader/internal/xpmemdev"
)

// standIn takes the driver's place where there is none. It checks arguments as
// the driver does, but serves one process only: an attachment is the exported
// memory itself, at its own address, and does not fault once that is withdrawn.
type standIn struct {
	mu          sync.Mutex
	lastID      int64
	segments    map[int64]xpmemdev.MakeArgs
	permits     map[int64]int64 // to segments
	attachments int
}

func newStandIn() *standIn {
	return &standIn{segments: map[int64]xpmemdev.MakeArgs{}, permits: map[int64]int64{}}
}

func (d *standIn) ioctl(request xpmemdev.Request, args unsafe.Pointer) (uintptr, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch request {
	case xpmemdev.Version:
		return 0x27004, nil
	case xpmemdev.Make:
		return 0, d.make((*xpmemdev.MakeArgs)(args))
	case xpmemdev.Remove:
		return 0, remove(d.segments, *(*int64)(args))
	case xpmemdev.Get:
		return 0, d.get((*xpmemdev.GetArgs)(args))
	case xpmemdev.Release:
		return 0, remove(d.permits, *(*int64)(args))
	case xpmemdev.Attach:
		return 0, d.attach((*xpmemdev.AttachArgs)(args))
	case xpmemdev.Detach:
		d.attachments--
		return 0, nil
	}
	return 0, syscall.ENOTTY
}

func remove[V any](from map[int64]V, id int64) error {
	if _, ok := from[id]; !ok {
		return syscall.ENOENT
	}
	delete(from, id)
	return nil
}

func (d *standIn) make(a *xpmemdev.MakeArgs) error {
	if (a.Address|a.Size)%uint64(os.Getpagesize()) != 0 || a.Size == 0 || a.PermitType != 1 || a.PermitValue > 0o777 {
		return syscall.EINVAL
	}
	d.lastID++
	a.Segment = d.lastID
	d.segments[a.Segment] = *a
	return nil
}

func (d *standIn) get(a *xpmemdev.GetArgs) error {
	if a.Segment <= 0 || a.Flags != 2 || a.PermitType != 1 || a.PermitValue != 0 {
		return syscall.EINVAL
	}
	if _, ok := d.segments[a.Segment]; !ok {
		return syscall.ENOENT
	}
	d.lastID++
	a.Permit = d.lastID
	d.permits[a.Permit] = a.Segment
	return nil
}

func (d *standIn) attach(a *xpmemdev.AttachArgs) error {
	segment, ok := d.segments[d.permits[a.Permit]]
	switch {
	case !ok:
		return syscall.ENOENT
	case a.Address != 0 || a.Offset%int64(os.Getpagesize()) != 0 || uint64(a.Offset)+a.Size > segment.Size:
		return syscall.EINVAL
	}
	d.attachments++
	a.Address = segment.Address + uint64(a.Offset)
	return nil
}
