// Package bench holds the benchmark workloads, written once on vader's public
// API, and the method that times them.
//
// A coordinating process asks each [Contender] in turn for a short trial. A
// contender is a few long-lived worker processes, which block between trials.
// They time one cache line crossing between their CPUs, the floor, before and
// after each trial, because it changes as a hypervisor moves the CPUs and every
// figure changes with it. A [Series] compares only trials with like floors.
package bench

import (
	"context"
	"time"
)

// A Cell is one workload at one size.
type Cell struct {
	Workload string
	Size     int
}

// A Trial is an order to repeat a cell's operation.
type Trial struct {
	Cell
	WarmUp     int // untimed iterations, run first
	Iterations int
}

// A Result is what one trial measured.
type Result struct {
	Elapsed time.Duration   // of the timed iterations
	Floors  [2]float64      // nanoseconds, before and after; zero if not measured
	Samples []time.Duration // of each operation, if the workload times them singly

	// These add up over the contender's processes.
	CPU         time.Duration // during the timed iterations
	Allocations uint64        // during the warm-up too

	Resident int64 // bytes gained in the process that gained most, if the workload asks
}

// A Contender is one way to run workloads.
type Contender interface {
	Name() string
	Supports(Cell) bool
	// Run returns once every process of the contender has finished the trial.
	Run(context.Context, Trial) (Result, error)
	Close() error
}
