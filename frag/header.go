// Package frag carves shared memory into fragments, in size classes. A context
// header sits in the cache line before each payload, so a payload alone finds
// its fragment:
//
//	| header | payload: 64 << class bytes | header | payload | …
//
// One process owns a [Pool] and trusts nothing in the shared headers. Another
// reads payloads through [View] and hands them back with [Return].
//
// It is a building block and may change between releases.
package frag

import (
	"errors"
	"math/bits"
	"structs"
	"sync/atomic"
	"unsafe"
)

// HeaderSize is the size of a context header, and the alignment of payloads.
const HeaderSize = 64

// ErrCorrupt means that a header or a reference names no fragment.
var ErrCorrupt = errors.New("frag: no such fragment")

// header is the shared layout before each payload.
type header struct {
	_        structs.HostLayout
	id       atomic.Uint32 // the owner stores
	returned atomic.Uint32 // the borrower stores the generation that it is done with
	_        [HeaderSize - 8]byte
}

// headerOf needs a payload that starts where Get's or View's did.
func headerOf(payload []byte) *header {
	return (*header)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(payload)), -HeaderSize))
}

// offsetIn returns where payload starts in mem; outside it, a value past its end.
func offsetIn(mem, payload []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(payload))) - uintptr(unsafe.Pointer(unsafe.SliceData(mem))))
}

func classOf(size int) int { return bits.Len(uint(max(size, 1)-1) / HeaderSize) }

// Footprint returns how much of a pool a fragment of this size takes.
func Footprint(size int) int { return HeaderSize + HeaderSize<<classOf(size) }

// View returns the bytes at an offset that a pool's owner sent, if they lie
// within its memory.
func View(mem []byte, offset, size uint64) ([]byte, error) {
	limit := uint64(len(mem))
	if offset < HeaderSize || offset%HeaderSize != 0 || offset >= limit || size > limit-offset {
		return nil, ErrCorrupt
	}
	return mem[offset : offset+size : offset+max(size, 1)], nil
}

// Return hands a lent payload from [View] back to its owner. A generation that
// is not the current loan's frees nothing.
func Return(payload []byte, generation uint32) {
	headerOf(payload).returned.Store(generation) // pairs with the load in CollectReturned
}
