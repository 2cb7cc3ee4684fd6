package p2p

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A Buffer is a lease on a message's memory. Copies of it share the lease.
type Buffer struct {
	block      *block
	generation uint64
}

// Bytes returns the memory, or nil once the lease is over.
func (b Buffer) Bytes() []byte {
	if b.block == nil || b.block.generation.Load() != b.generation {
		return nil
	}
	return b.block.data
}

// Release ends the lease. It does nothing if that is over already.
func (b Buffer) Release() {
	if block := b.end(); block != nil {
		block.release()
	}
}

// end returns the block to the one caller that ends the lease.
func (b Buffer) end() *block {
	if b.block == nil || !b.block.generation.CompareAndSwap(b.generation, b.generation+1) {
		return nil
	}
	return b.block
}

// A block holds a message's bytes, on the heap or in a loan arena.
type block struct {
	generation atomic.Uint64
	data       []byte
	arena      *arena // if data lies in one
	loan       uint32 // the generation under which the peer lent it
}

const (
	minBlock = 32
	// Larger blocks are left to the collector.
	maxPooledBlock = 128 << 20
)

// Unused blocks by size class, and those with no memory of their own.
var (
	blockPools [24]sync.Pool
	bareBlocks = sync.Pool{New: func() any { return new(block) }}
)

func blockClass(size int) int { return bits.Len(uint(max(size, 1)-1) / minBlock) }

func newBlock(size int) *block {
	if size > maxPooledBlock {
		return &block{data: make([]byte, size)}
	}
	class := blockClass(size)
	if b, ok := blockPools[class].Get().(*block); ok {
		b.data = b.data[:size]
		return b
	}
	return &block{data: make([]byte, size, minBlock<<class)}
}

func arenaBlock(a *arena, data []byte, loan uint32) *block {
	b := bareBlocks.Get().(*block)
	b.data, b.arena, b.loan = data, a, loan
	a.users.Add(1)
	return b
}

// lease returns the zero Buffer for a nil block.
func (b *block) lease() Buffer {
	if b == nil {
		return Buffer{}
	}
	return Buffer{b, b.generation.Load()}
}

func (b *block) release() {
	switch {
	case b.arena != nil:
		b.arena.giveBack(b)
		b.forget()
	case cap(b.data) <= maxPooledBlock:
		blockPools[blockClass(cap(b.data))].Put(b)
	}
}

// forget drops a block whose part of an arena is someone else's to free.
func (b *block) forget() {
	a := b.arena
	b.data, b.arena = nil, nil
	bareBlocks.Put(b)
	a.drop()
}
