package bench

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/vaderipc/vader/internal/pattern"
)

const (
	lineSize = 64
	wordSize = 8
)

var errCorrupt = errors.New("the data that arrived is not what was sent")

// depth is how much of a message its sender writes and its receiver reads.
type depth uint8

const (
	eachLine depth = iota // one word in each cache line
	eachByte
	untouched
)

// content describes what one message holds.
type content struct {
	depth depth
	stamp uint64
}

func (c content) write(buf []byte) {
	if !c.wroteLines(buf) && c.depth == eachByte {
		pattern.Fill(buf, c.stamp)
	}
}

// check reads a message that should have the given size.
func (c content) check(msg []byte, size int) error {
	switch {
	case c.holdsLines(msg, size):
	case len(msg) != size:
		return fmt.Errorf("%w: %d bytes, not %d", errCorrupt, len(msg), size)
	case c.depth == eachLine:
		return errCorrupt
	case c.depth == eachByte:
		if err := pattern.Check(msg, c.stamp); err != nil {
			return fmt.Errorf("%w: %w", errCorrupt, err)
		}
	}
	return nil
}

// wroteLines and holdsLines are the usual case of write and check. They are
// inlined and have no bounds checks, so that they cost what their twins in
// compare/mpi/messages.c do. The touch workload times both pairs.
func (c content) wroteLines(buf []byte) bool {
	if c.depth != eachLine {
		return false
	}
	base := unsafe.Pointer(unsafe.SliceData(buf))
	for i, last := 0, len(buf)-wordSize; i <= last; i += lineSize {
		*(*uint64)(unsafe.Add(base, i)) = c.stamp
	}
	return true
}

func (c content) holdsLines(msg []byte, size int) bool {
	if c.depth != eachLine || len(msg) != size {
		return false
	}
	base, sum := unsafe.Pointer(unsafe.SliceData(msg)), uint64(0)
	for i, last := 0, size-wordSize; i <= last; i += lineSize {
		sum += *(*uint64)(unsafe.Add(base, i))
	}
	return sum == c.stamp*(uint64(size+lineSize-wordSize)/lineSize)
}

// newBuffer returns resident memory that starts offset bytes into a page.
func newBuffer(size, offset int) []byte {
	mem := make([]byte, size+offset+pageSize)
	for i := 0; i < len(mem); i += pageSize {
		mem[i] = 1
	}
	start := int(-uintptr(unsafe.Pointer(&mem[0]))%pageSize) + offset
	return mem[start : start+size : start+size]
}

const pageSize = 4096
