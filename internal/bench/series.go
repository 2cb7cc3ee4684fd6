package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// MaxSize is the largest size of a cell.
	MaxSize = 1 << 30
	// DefaultTrial is short enough that the CPUs seldom move during a trial.
	DefaultTrial = 3 * time.Millisecond

	maxIterations = 1 << 26
	maxGrowth     = 32 // of the iterations, from one trial to the next
	minRounds     = 3
)

// A Series is the trials of one contender in one cell.
type Series struct {
	contender  Contender
	cell       Cell
	workload   Workload
	length     time.Duration
	iterations int
	trials     []figures
	latencies  map[State]*histogram
}

// NewSeries returns an empty series whose trials will take about length each.
func NewSeries(contender Contender, cell Cell, length time.Duration) (*Series, error) {
	workload, err := FindWorkload(cell.Workload)
	return &Series{
		contender: contender, cell: cell, workload: workload, length: length,
		iterations: max(workload.Iterations, 1), latencies: map[State]*histogram{},
	}, err
}

// Calibrate runs trials that do not count, until they are long enough. They
// also start the processes and take the first page faults.
func (s *Series) Calibrate(ctx context.Context) error {
	for {
		tried := s.iterations
		if _, _, err := s.run(ctx); err != nil || s.iterations < 2*tried {
			return err
		}
	}
}

// Step runs one trial that counts.
func (s *Series) Step(ctx context.Context) error {
	trial, result, err := s.run(ctx)
	if err != nil {
		return err
	}
	return s.record(trial, result)
}

func (s *Series) run(ctx context.Context) (Trial, Result, error) {
	trial := Trial{Cell: s.cell, WarmUp: s.warmUp(), Iterations: s.iterations}
	result, err := s.contender.Run(ctx, trial)
	if err != nil {
		return trial, result, fmt.Errorf("%s, %s of %d bytes: %w", s.contender.Name(), s.cell.Workload, s.cell.Size, err)
	}
	if s.workload.Iterations == 0 {
		// Shrinks slowly, or one stall would make the next trials too short to mean much.
		growth := min(max(float64(s.length)/float64(result.Elapsed), 0.5), maxGrowth)
		s.iterations = int(min(max(float64(s.iterations)*growth, 1), maxIterations))
	}
	return trial, result, nil
}

// warmUp makes a busy workload's warm-up outlast the 4.5 ms after a Go process
// wakes, in which the runtime's monitor thread interrupts it every 75 µs.
func (s *Series) warmUp() int {
	switch {
	case s.workload.Cold:
		return 0
	case s.workload.Iterations > 0:
		return s.iterations / 4
	default:
		return min(s.iterations*3/2, maxIterations)
	}
}

// A Match is a contender in a cell.
type Match struct {
	Cell
	Contender Contender
}

// Matches pairs each cell with each contender that supports it.
func Matches(cells []Cell, contenders []Contender) []Match {
	var matches []Match
	for _, cell := range cells {
		for _, contender := range contenders {
			if match := (Match{cell, contender}); contender.Supports(cell) && !slices.Contains(matches, match) {
				matches = append(matches, match)
			}
		}
	}
	return matches
}

// A Plan is a whole run.
type Plan struct {
	Matches  []Match
	Budget   time.Duration // a run goes over it to finish a round, and to make three
	Trial    time.Duration
	Progress func(done float64) // called between trials, if it is not nil
}

// Run gives every match one trial in turn, round after round.
func (p Plan) Run(ctx context.Context) ([]Row, error) {
	if len(p.Matches) == 0 {
		return nil, errors.New("none of these contenders can run these workloads")
	}
	start := time.Now()
	all := make([]*Series, len(p.Matches))
	for i, match := range p.Matches {
		var err error
		if all[i], err = NewSeries(match.Contender, match.Cell, p.Trial); err != nil {
			return nil, err
		}
	}
	if err := p.round(ctx, all, start, (*Series).Calibrate); err != nil {
		return nil, err
	}
	for round := 0; round < minRounds || time.Since(start) < p.Budget; round++ {
		if err := p.round(ctx, all, start, (*Series).Step); err != nil {
			return nil, err
		}
	}
	return Summarize(all...), nil
}

func (p Plan) round(ctx context.Context, all []*Series, start time.Time, step func(*Series, context.Context) error) error {
	for _, series := range all {
		if err := step(series, ctx); err != nil {
			return err
		}
		if p.Progress != nil {
			p.Progress(min(float64(time.Since(start))/float64(max(p.Budget, 1)), 1))
		}
	}
	return nil
}
