// Package board lets a few processes exchange data through memory that all of
// them map. They go through numbered steps together: in each, every rank posts
// once and reads the posts that it needs. So one write serves all readers, and
// no rank has to be running for another's post to be passed on.
//
// The memory holds counters and data, but no offset or length: whatever is
// written there, a rank touches nothing outside it.
package board

import (
	"context"
	"fmt"
	"structs"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/vaderipc/vader/internal/choose"
	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/internal/spin"
)

const (
	// MaxRanks is the most ranks that share a board.
	MaxRanks = 8
	// MaxData is the most data in a post.
	MaxData = 32 << 10
	// RankSize is the memory that a board needs for each rank.
	RankSize = int(unsafe.Sizeof(column{}))
	// Depth is the number of posts that a rank keeps, so no rank gets further ahead of another.
	Depth = 32
	// Lag is how many steps back a rank may read.
	Lag = 12

	// leastStreamed is the length below which going around the cache never pays.
	leastStreamed = 4 << 10
)

// A Head describes a post's data.
type Head = [16]byte

// A column is one rank's part of the memory.
type column struct {
	_        structs.HostLayout
	sleepers atomic.Uint32 // ranks that sleep until this one posts
	bell     atomic.Uint32 // the futex that they sleep on
	left     atomic.Uint32
	_        [128 - 12]byte
	cpu      atomic.Uint32 // on which it last called Linger; only a hint
	_        [4096 - 132]byte
	posts    [Depth]post
	data     [Depth][MaxData]byte // of the posts whose data does not fit inline
}

// A post of a few bytes takes one cache line.
type post struct {
	_      structs.HostLayout
	step   atomic.Uint64
	_      [8]byte
	head   Head
	inline [96]byte
}

// A Board is one rank's view. It serves one goroutine at a time.
type Board struct {
	columns []column
	rank    int
	step    uint64
	room    uint64 // the last step whose place nobody can still be reading
	stores  choose.Chooser

	ctx         context.Context
	unwatch     func() bool
	interrupted chan struct{}
	policy      *spin.Policy
	habit       spin.Habit
}

// New returns a rank's view of mem, which is page-aligned, starts as zeros and
// has RankSize bytes for each rank. A wait polls for up to patience and then
// sleeps. It ends with ctx, which is also how to tell the board of a death.
func New(ctx context.Context, mem []byte, rank, size int, patience time.Duration) (*Board, error) {
	if len(mem) != size*RankSize {
		return nil, fmt.Errorf("%d bytes are not a board for %d ranks", len(mem), size)
	}
	policy, err := spin.NewPolicy(patience)
	if err != nil {
		return nil, err
	}
	b := &Board{
		columns: unsafe.Slice((*column)(unsafe.Pointer(unsafe.SliceData(mem))), size),
		rank:    rank, room: Depth, ctx: ctx, interrupted: make(chan struct{}), policy: policy,
	}
	b.habit.Init(policy, true)
	b.unwatch = context.AfterFunc(ctx, b.interrupt)
	return b, nil
}

// Begin starts the next step, and gives up the data of all but the last [Lag].
func (b *Board) Begin() error {
	if b.step++; b.step <= b.room {
		return nil
	}
	// Waiting for several places at once spares most steps this loop.
	step := b.step - (Depth-Lag)/2
	for rank := range b.columns {
		if err := b.await(rank, step); err != nil {
			return err
		}
	}
	b.room = step + Depth - Lag - 1
	return b.ctx.Err() // for a rank that never has to sleep
}

// Data returns the place for the data of a rank's post of so many steps ago.
func (b *Board) Data(rank, ago, size int) []byte {
	c, place := &b.columns[rank], (b.step-uint64(ago))%Depth
	if inline := &c.posts[place].inline; size <= len(inline) {
		return inline[:size]
	}
	return c.data[place][:size]
}

// Fill writes this rank's data for others to read and not to change. Whether that
// is faster through the cache or around it depends on where they run.
func (b *Board) Fill(data []byte) {
	place := b.Data(b.rank, 0, len(data))
	if !cpu.CanStream || len(data) < leastStreamed {
		copy(place, data)
		return
	}
	method, timed := b.stores.Next()
	var start time.Duration
	if timed {
		start = cpu.Now()
	}
	units := len(data)
	if method == choose.First {
		copy(place, data)
	} else {
		cpu.CopyStreaming(place, data)
		units /= 3 // this rank sees only part of the cost: the readers now wait for memory
	}
	if timed {
		b.stores.Record(method, cpu.Now()-start, units)
	}
}

// Post publishes this rank's head, and whatever data it has written.
func (b *Board) Post(head *Head) {
	c := &b.columns[b.rank]
	p := &c.posts[b.step%Depth]
	p.head = *head
	p.step.Swap(b.step) // pairs with the load in posted; comes before the load of sleepers, for sleep
	if c.sleepers.Load() != 0 {
		c.ring()
	}
}

// Await waits for a rank's post of so many steps ago, and copies its head.
func (b *Board) Await(rank, ago int, head *Head) error {
	step := b.step - uint64(ago)
	err := b.await(rank, step)
	*head = b.columns[rank].posts[step%Depth].head
	return err
}

func (c *column) posted(step uint64) bool { return c.posts[step%Depth].step.Load() >= step }

// Leave ends the others' waits for this rank, whose posts can still be read.
// Once it returns, the memory may be unmapped.
func (b *Board) Leave() {
	if !b.unwatch() {
		<-b.interrupted
	}
	c := &b.columns[b.rank]
	c.left.Store(1) // before the ring; pairs with the load in sleep
	c.ring()
	b.policy.Close()
}
