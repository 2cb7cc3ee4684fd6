// Package xpmemdev is the ioctl boundary of the XPMEM driver: its request
// numbers, its argument layouts and the process's one descriptor.
package xpmemdev

import (
	"errors"
	"fmt"
	"structs"
	"sync"
	"unsafe"
)

// Path is the driver's device file.
const Path = "/dev/xpmem"

// ErrPlatform is what Open gives where there can be no driver.
var ErrPlatform = fmt.Errorf("the driver serves 64-bit Linux only: %w", errors.ErrUnsupported)

// A Request is an ioctl number, _IO('x', n).
type Request uintptr

// The requests.
const (
	Version Request = 0x7800 + iota // no argument; returns the version
	Make                            // MakeArgs
	Remove                          // a segment id
	Get                             // GetArgs
	Release                         // a permit id
	Attach                          // AttachArgs
	Detach                          // an address
)

// Values for the arguments.
const (
	PermitMode = 1 // the permit's value is a Unix mode
	ReadWrite  = 2
)

// MakeArgs is struct xpmem_cmd_make.
type MakeArgs struct {
	_           structs.HostLayout
	Address     uint64
	Size        uint64
	PermitType  int32
	_           int32
	PermitValue uint64
	Segment     int64 // out
}

// GetArgs is struct xpmem_cmd_get.
type GetArgs struct {
	_           structs.HostLayout
	Segment     int64
	Flags       int32
	PermitType  int32
	PermitValue uint64
	Permit      int64 // out
}

// AttachArgs is struct xpmem_cmd_attach.
type AttachArgs struct {
	_       structs.HostLayout
	Permit  int64
	Offset  int64
	Size    uint64
	Address uint64 // out; anything but 0 going in acts as MAP_FIXED
	FD      int32
	Flags   int32
}

// An Ioctl issues one request to the driver.
type Ioctl func(request Request, args unsafe.Pointer) (uintptr, error)

// Open returns the process's driver. The device is opened once and never
// closed, because closing any descriptor of it corrupts the driver's state for
// the whole process. Tests put a stand-in here before anything calls it.
var Open = sync.OnceValues(openDevice)
