// Package ring is a lock-free ring of records between one producer and one
// consumer, over plain memory that may be shared with an untrusted process. It
// makes no system calls and never waits.
//
// A record starts on a cache line and is never split: one that starts near the
// end runs on into the overhang.
//
//	| capacity, a power of two               | overhang: capacity/4 |
//	| header | word | payload … | header | …
//
// A zero header means that nothing has been published there. The producer
// zeroes the next record's header before it publishes this one's, so old
// payload never passes for a header.
//
// It is a building block and may change between releases.
package ring

import (
	"errors"
	"fmt"
	"math/bits"
	"structs"
	"unsafe"
)

const (
	// Align is the alignment of ring memory and of every record.
	Align = 64
	// MinCapacity is the smallest ring.
	MinCapacity = 4 * Align
	// MaxCapacity is the largest ring.
	MaxCapacity = 1 << 24

	prefixSize = int(unsafe.Sizeof(prefix{}))
	firstLine  = Align - prefixSize // of a payload, beside the prefix
)

// ErrCorrupt means that the other side wrote something impossible.
var ErrCorrupt = errors.New("ring: corrupt shared memory")

// prefix is the shared layout at the start of each record.
type prefix struct {
	_      structs.HostLayout
	header uint64 // meta<<32 | stamp<<24 | payload size
	word   uint64
}

const sizeMask = 1<<24 - 1

// stamp marks a header as published at this position. It is never zero.
func stamp(position uint32) uint32 { return (position/Align | 0x80) << 24 }

// span is how far a record with this much payload moves the position.
func span(size int) uint32 { return uint32(size+prefixSize+Align-1) &^ (Align - 1) }

// Size returns how much memory a ring of this capacity needs.
func Size(capacity int) int { return capacity + capacity/4 }

// An Area is checked ring memory. It starts zeroed.
type Area struct {
	mem        []byte
	capacity   uint32
	maxPayload int
}

// NewArea checks that mem is aligned and is the [Size] of a valid capacity.
func NewArea(mem []byte) (Area, error) {
	capacity := len(mem) / 5 * 4
	if Size(capacity) != len(mem) || bits.OnesCount(uint(capacity)) != 1 || capacity < MinCapacity || capacity > MaxCapacity {
		return Area{}, fmt.Errorf("ring: %d bytes is not the size of a ring", len(mem))
	}
	if uintptr(unsafe.Pointer(&mem[0]))%Align != 0 {
		return Area{}, fmt.Errorf("ring: memory is not aligned to %d bytes", Align)
	}
	return Area{mem: mem, capacity: uint32(capacity), maxPayload: capacity/4 - prefixSize}, nil
}

// MaxPayload returns the most that one record holds.
func (a *Area) MaxPayload() int { return a.maxPayload }

func (a *Area) offset(position uint32) int { return int(position & (a.capacity - 1)) }

// prefixAt needs no bounds check: every offset leaves the overhang after it.
func (a *Area) prefixAt(position uint32) *prefix {
	return (*prefix)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(a.mem)), a.offset(position)))
}

func (a *Area) payloadAt(position uint32, size int) []byte {
	start := a.offset(position) + prefixSize
	return a.mem[start : start+size : start+size]
}
