// Package shm makes, checks and maps sealed memory files, and passes them over
// Unix sockets. A segment has no name in any file system, so it vanishes with
// the last process that holds it.
//
// It is a building block and may change between releases. Outside Linux its
// calls return [errors.ErrUnsupported].
package shm

import (
	"errors"
	"fmt"
	"os"

	"github.com/edsrzf/mmap-go"
)

var (
	// ErrUnsafe means that a file could fault under a mapping: it is not a
	// memory file, can shrink, or is too short.
	ErrUnsafe = errors.New("shm: file is not safe to map")
	// ErrDropped means that the kernel discarded a descriptor in transit.
	ErrDropped = errors.New("shm: descriptor dropped in transit: too many open files")
)

// Access says what the processes that receive a segment may do with it.
type Access uint8

// The kinds of access.
const (
	ReadOnly Access = iota
	ReadWrite
)

// A Segment is a mapping of a memory file whose size is sealed. Its pages
// cost nothing until they are touched.
type Segment struct {
	mem mmap.MMap
}

// Create makes a zeroed segment, writable here, and returns it with the file
// to pass to other processes. The caller closes the file; the segment outlives
// it. The name shows only in /proc.
func Create(name string, size int, access Access) (*Segment, *os.File, error) {
	if size <= 0 {
		return nil, nil, fmt.Errorf("shm: segment size %d is not positive", size)
	}
	file, err := newMemoryFile(name, size)
	if err != nil {
		return nil, nil, err
	}
	// Mapped before sealing, because a read-only seal refuses later writers.
	segment, err := mapFile(file, size, ReadWrite)
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	if err := seal(file, access); err != nil {
		return nil, nil, errors.Join(err, segment.Close(), file.Close())
	}
	return segment, file, nil
}

// Map maps the first size bytes of a file that another process made, after
// checking that it can never fault. The caller still closes the file.
func Map(file *os.File, size int, access Access) (*Segment, error) {
	if size <= 0 {
		return nil, fmt.Errorf("%w: size %d is not positive", ErrUnsafe, size)
	}
	if err := checkSealed(file, size); err != nil {
		return nil, err
	}
	return mapFile(file, size, access)
}

func mapFile(file *os.File, size int, access Access) (*Segment, error) {
	protection := mmap.RDONLY
	if access == ReadWrite {
		protection = mmap.RDWR
	}
	mem, err := mmap.MapRegion(file, size, protection, 0, 0)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return &Segment{mem: mem}, nil
}

// Bytes returns the segment's memory, valid until Close.
func (s *Segment) Bytes() []byte { return s.mem }

// Close unmaps the segment. Closing it again does nothing.
func (s *Segment) Close() error {
	if s.mem == nil {
		return nil
	}
	return os.NewSyscallError("munmap", s.mem.Unmap())
}
