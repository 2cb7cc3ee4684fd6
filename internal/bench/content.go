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
	switch c.depth {
	case eachLine:
		writeLines(buf, c.stamp)
	case eachByte:
		pattern.Fill(buf, c.stamp)
	case untouched:
	}
}

// check reads a message that should have the given size.
func (c content) check(msg []byte, size int) error {
	if len(msg) != size {
		return fmt.Errorf("%w: %d bytes, not %d", errCorrupt, len(msg), size)
	}
	switch c.depth {
	case eachLine:
		if sumLines(msg) != c.stamp*(uint64(size+lineSize-wordSize)/lineSize) {
			return errCorrupt
		}
	case eachByte:
		if err := pattern.Check(msg, c.stamp); err != nil {
			return fmt.Errorf("%w: %w", errCorrupt, err)
		}
	case untouched:
	}
	return nil
}

// writeLines and sumLines have no bounds checks, so that they cost what their
// twins in compare/mpi/messages.c do. The touch workload times both.
func writeLines(buf []byte, word uint64) {
	base := unsafe.Pointer(unsafe.SliceData(buf))
	for i, last := 0, len(buf)-wordSize; i <= last; i += lineSize {
		*(*uint64)(unsafe.Add(base, i)) = word
	}
}

func sumLines(buf []byte) (sum uint64) {
	base := unsafe.Pointer(unsafe.SliceData(buf))
	for i, last := 0, len(buf)-wordSize; i <= last; i += lineSize {
		sum += *(*uint64)(unsafe.Add(base, i))
	}
	return sum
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
