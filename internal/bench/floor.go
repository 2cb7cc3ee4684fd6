package bench

import (
	"context"
	"os"
	"runtime"
	"slices"
	"structs"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/shm"
)

const (
	floorBatches    = 7
	floorBounces    = 32                   // in a batch
	floorPatience   = 2 * time.Millisecond // a busy machine gets fewer batches
	spinsUntilYield = 1 << 15
)

// floorLines is the memory over which two processes bounce a counter. Between
// measurements the two words are equal; an odd value ends a measurement.
// compare/mpi/floor.c does the same in C.
type floorLines struct {
	_    structs.HostLayout
	ping atomic.Uint64 // rank 0 stores
	_    [120]byte
	pong atomic.Uint64 // rank 1 stores
}

const floorSize = int(unsafe.Sizeof(floorLines{}))

// newFloorFile makes the one file whose lines all contenders bounce, since the
// time depends a little on the lines' addresses.
func newFloorFile() (*os.File, error) {
	segment, file, err := shm.Create("vader-bench-floor", floorSize, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	return file, segment.Close()
}

// mapFloor maps the lines for the rest of the process's life.
func mapFloor(file *os.File) (*floorLines, error) {
	segment, err := shm.Map(file, floorSize, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	return (*floorLines)(unsafe.Pointer(&segment.Bytes()[0])), nil
}

// measure returns the nanoseconds of one crossing, while rank 1 calls answer.
func (f *floorLines) measure(ctx context.Context) float64 {
	count := f.ping.Load() | 1 + 1
	f.bounce(ctx, count) // waits for the other process to arrive
	batches := make([]time.Duration, 0, floorBatches)
	for begin := time.Now(); len(batches) < floorBatches; {
		start := time.Now()
		for range floorBounces {
			count += 2
			f.bounce(ctx, count)
		}
		batches = append(batches, time.Since(start))
		if time.Since(begin) > floorPatience {
			break
		}
	}
	f.bounce(ctx, count+1)
	slices.Sort(batches)
	return float64(batches[len(batches)/2]) / (2 * floorBounces)
}

func (f *floorLines) bounce(ctx context.Context, count uint64) {
	last := f.ping.Swap(count) // pairs with the Load in answer's awaitChange
	awaitChange(ctx, &f.pong, last)
}

func (f *floorLines) answer(ctx context.Context) {
	for last := f.pong.Load(); ; {
		count := awaitChange(ctx, &f.ping, last)
		f.pong.Store(count) // pairs with the Load in bounce's awaitChange
		if count == last || count&1 == 1 {
			return
		}
		last = count
	}
}

// awaitChange returns word's new value, or old if the context ends first.
func awaitChange(ctx context.Context, word *atomic.Uint64, old uint64) uint64 {
	for {
		for range spinsUntilYield {
			if value := word.Load(); value != old {
				return value
			}
		}
		if ctx.Err() != nil {
			return old
		}
		runtime.Gosched()
		spin.YieldCore()
	}
}
