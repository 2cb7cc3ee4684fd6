package group

import (
	"encoding/binary"
	"fmt"
	"reflect"
)

// A header describes a call to a collective. It leads the first message on each
// edge of the tree, so that ranks that disagree find out.
type header struct {
	call   call
	kind   reflect.Kind // of the elements
	width  int          // of an element, in bytes
	serial uint8        // counts the rank's collectives
	root   int
	count  uint64 // of elements
}

// headerSize keeps the elements that follow a header aligned.
const headerSize = 16

type call uint8

const (
	barrierCall call = iota
	broadcastCall
	reduceCall
	allReduceCall
)

func headerOf[T Number](c call, root int, values []T) header {
	return header{call: c, kind: kindOf[T](), width: sizeOf[T](), root: root, count: uint64(len(values))}
}

func (h *header) encode(to []byte) {
	binary.LittleEndian.PutUint64(to, uint64(h.call)|uint64(h.kind)<<8|uint64(h.width)<<16|uint64(h.serial)<<24|uint64(h.root)<<32)
	binary.LittleEndian.PutUint64(to[8:], h.count)
}

func decodeHeader(from []byte) header {
	word := binary.LittleEndian.Uint64(from)
	return header{
		call: call(word), kind: reflect.Kind(uint8(word >> 8)), width: int(uint8(word >> 16)), serial: uint8(word >> 24),
		root: int(word >> 32), count: binary.LittleEndian.Uint64(from[8:]),
	}
}

func (h header) String() string {
	element := h.kind.String()
	if h.kind == reflect.Int || h.kind == reflect.Uint {
		element = fmt.Sprintf("%d-bit %s", 8*h.width, element)
	}
	switch h.call {
	case barrierCall:
		return "Barrier"
	case broadcastCall:
		return fmt.Sprintf("Broadcast of %d %s from rank %d", h.count, element, h.root)
	case reduceCall:
		return fmt.Sprintf("Reduce of %d %s to rank %d", h.count, element, h.root)
	}
	return fmt.Sprintf("AllReduce of %d %s", h.count, element)
}
