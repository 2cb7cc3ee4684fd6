package bench

import (
	"fmt"
	"strings"
)

// A Loop runs one process's part of n iterations. On rank 0 it returns only
// when all of them are complete.
type Loop func(n int) error

// Needs is what a workload asks of a contender.
type Needs uint8

// The needs, from the most to the least.
const (
	VaderAPI   Needs = iota // Side.Endpoint and Side.Peer
	AnyNetwork              // new connections
	AnyChannel              // sending and receiving
)

// A Workload is an operation to time.
type Workload struct {
	Name, Help string
	Needs      Needs
	Sizes      []int // the default ones
	FixedSize  bool  // other sizes mean nothing
	Operations int   // in an iteration; zero means one
	Clients    int   // processes that dial rank 1; zero means one
	TwoCPUs    bool  // the even ranks share rank 0's CPU and the odd ones rank 1's
	Iterations int   // in a trial; zero means as many as fill it
	Cold       bool  // no warm-up
	Bandwidth  bool  // bytes a second is a fair figure
	Sampled    bool  // rank 0 times each operation

	// Prepare runs untimed in every process before every trial.
	Prepare func(s *Side, size int) (Loop, error)
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	// HeadlineSizes are the sizes over which libraries are compared.
	HeadlineSizes = []int{8, 256, kib, 4 * kib, 16 * kib, 64 * kib, mib, 16 * mib}
	// OddSizes lie between the headline sizes, to show cliffs at thresholds.
	OddSizes = []int{24, 777, 5000, 100_000, 3_000_000}

	fewSizes = []int{8, 4 * kib, mib}
	oneWord  = []int{wordSize}
)

// Workloads lists the workloads. A program may append its own in an init function.
var Workloads = []Workload{
	{Name: "pingpong", Help: "half a round trip; each cache line is written and read",
		Needs: AnyChannel, Sizes: HeadlineSizes, Operations: 2, Bandwidth: true, Prepare: pingpong},
	{Name: "stream", Help: "a message one way; each cache line is written and read",
		Needs: AnyChannel, Sizes: HeadlineSizes, Bandwidth: true, Prepare: stream},
	{Name: "untouched", Help: "half a round trip; the data is neither written nor read",
		Needs: AnyChannel, Sizes: HeadlineSizes, Operations: 2, Bandwidth: true, Prepare: untouchedPingpong},
	{Name: "latency", Help: "pingpong with each round trip timed, clock included, and halved",
		Needs: AnyChannel, Sizes: fewSizes, Operations: 2, Sampled: true, Prepare: latency},
	{Name: "bistream", Help: "a message of two streams, one each way",
		Needs: AnyChannel, Sizes: fewSizes, Operations: 2, Bandwidth: true, Prepare: bistream},
	{Name: "senders", Help: "a message of a stream from 8 goroutines on one peer",
		Needs: AnyChannel, Sizes: fewSizes, Operations: senderGoroutines, Bandwidth: true, Prepare: senders},
	{Name: "many-to-one", Help: "a message of streams from 4 processes to one Endpoint.Recv",
		Sizes: fewSizes, Operations: senderProcesses, Clients: senderProcesses, Bandwidth: true, Prepare: manyToOne},
	{Name: "paced", Help: "a whole round trip, at 1,000 a second",
		Needs: AnyChannel, Sizes: oneWord, Iterations: 20, Sampled: true, Prepare: paced},

	{Name: "put", Help: "a Put to memory from Alloc", Sizes: fewSizes, Bandwidth: true, Prepare: oneSided(allocated, put)},
	{Name: "get", Help: "a Get from memory from Alloc", Sizes: fewSizes, Bandwidth: true, Prepare: oneSided(allocated, get)},
	{Name: "add", Help: "an Add on memory from Alloc", Sizes: oneWord, FixedSize: true, Prepare: oneSided(allocated, add)},
	{Name: "swap", Help: "a Swap on memory from Alloc", Sizes: oneWord, FixedSize: true, Prepare: oneSided(allocated, swap)},
	{Name: "cas", Help: "a CompareAndSwap on memory from Alloc", Sizes: oneWord, FixedSize: true, Prepare: oneSided(allocated, compareAndSwap)},
	{Name: "put-heap", Help: "a Put to registered heap", Sizes: fewSizes, Bandwidth: true, Prepare: oneSided(heap, put)},
	{Name: "get-heap", Help: "a Get from registered heap", Sizes: fewSizes, Bandwidth: true, Prepare: oneSided(heap, get)},
	{Name: "add-heap", Help: "an Add on registered heap", Sizes: oneWord, FixedSize: true, Prepare: oneSided(heap, add)},

	{Name: "dial", Help: "from Dial to the first reply",
		Needs: AnyNetwork, Sizes: oneWord, FixedSize: true, Iterations: 20, Sampled: true, Prepare: dial},
	{Name: "resident", Help: "the memory that an idle peer keeps resident in one process",
		Needs: AnyNetwork, Sizes: oneWord, FixedSize: true, Iterations: 200, Cold: true, Prepare: resident},
	{Name: "idle", Help: "100 ms blocked in a receive after traffic, and the message that ends it",
		Needs: AnyChannel, Sizes: oneWord, FixedSize: true, Iterations: 1, Cold: true, Prepare: idle},

	{Name: "copy", Help: "Go's copy within one process, for scale", Sizes: fewSizes, Bandwidth: true, Prepare: localCopy},
	{Name: "touch", Help: "writing and reading each cache line within one process, for scale", Sizes: fewSizes, Bandwidth: true, Prepare: touch},
}

// FindWorkload returns the workload with the given name.
func FindWorkload(name string) (Workload, error) {
	return find("workload", name, Workloads, func(w Workload) string { return w.Name })
}

func find[T any](kind, name string, all []T, nameOf func(T) string) (T, error) {
	var names []string
	for _, item := range all {
		if strings.EqualFold(nameOf(item), strings.TrimSpace(name)) {
			return item, nil
		}
		names = append(names, nameOf(item))
	}
	var none T
	return none, fmt.Errorf("unknown %s %q: choose from %s", kind, name, strings.Join(names, ", "))
}

// Cells returns the workload at each of the sizes, or at its own if there are
// none or it takes no other.
func (w Workload) Cells(sizes ...int) []Cell {
	if len(sizes) == 0 || w.FixedSize {
		sizes = w.Sizes
	}
	cells := make([]Cell, len(sizes))
	for i, size := range sizes {
		cells[i] = Cell{w.Name, size}
	}
	return cells
}
