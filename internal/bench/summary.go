package bench

import (
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// State is how the two CPUs stood to each other during a trial.
type State string

// The states.
const (
	Near State = "near" // they share a cache
	Far  State = "far"
	// NoFloor is the state where there is no floor: on one core or two hosts.
	NoFloor State = "nofloor"
	// Unsteady trials have unlike floors. They are shown only for want of others.
	Unsteady State = "unsteady"
)

// States lists the states in the order of a report.
var States = []State{Near, Far, NoFloor, Unsteady}

const (
	farFloor       = 150  // nanoseconds
	maxFloor       = 5000 // more means that the processes took turns on a CPU
	floorTolerance = 1.3
)

func alike(a, b float64) bool { return max(a, b) <= floorTolerance*min(a, b) }

func stateOf(floors [2]float64) State {
	switch {
	case floors == [2]float64{}:
		return NoFloor
	case !alike(floors[0], floors[1]) || floors[0] > maxFloor:
		return Unsteady
	case floors[0]+floors[1] < 2*farFloor:
		return Near
	default:
		return Far
	}
}

// A Row sums up a series in one state. Times are in nanoseconds. Figures are
// medians over the trials, for one operation; percentiles are over operations.
type Row struct {
	Workload  string  `json:"workload"`
	Size      int     `json:"size"`
	Contender string  `json:"contender"`
	State     State   `json:"state"`
	Trials    int     `json:"trials"`
	Floor     float64 `json:"floor_ns"`
	Time      float64 `json:"time_ns"`
	Rate      float64 `json:"ops_per_second,omitempty"`
	Bandwidth float64 `json:"bytes_per_second,omitempty"`
	P50       float64 `json:"p50_ns,omitempty"`
	P99       float64 `json:"p99_ns,omitempty"`
	P999      float64 `json:"p99_9_ns,omitempty"`
	CPU       float64 `json:"cpu_ns"` // of all the processes
	Allocs    float64 `json:"allocs"` // likewise
	Resident  float64 `json:"resident_bytes,omitempty"`
}

// Cell returns the row's workload and size.
func (r Row) Cell() Cell { return Cell{r.Workload, r.Size} }

// A Metric is one figure of a row.
type Metric struct {
	Column string // in CSV, as in JSON
	Unit   string // in Go's benchmark format
	Value  float64
	Known  bool // whether the workload measures it
}

// Metrics returns the same figures for every row.
func (r Row) Metrics() []Metric {
	return []Metric{
		{"time_ns", "ns/op", r.Time, true},
		{"floor_ns", "floor-ns", r.Floor, r.Floor > 0},
		{"ops_per_second", "ops/s", r.Rate, r.Rate > 0},
		{"bytes_per_second", "B/s", r.Bandwidth, r.Bandwidth > 0},
		{"p50_ns", "p50-ns", r.P50, r.P50 > 0},
		{"p99_ns", "p99-ns", r.P99, r.P50 > 0},
		{"p99_9_ns", "p99.9-ns", r.P999, r.P50 > 0},
		{"cpu_ns", "cpu-ns/op", r.CPU, r.CPU > 0},
		{"allocs", "allocs/op", r.Allocs, true},
		{"resident_bytes", "resident-B/op", r.Resident, r.Resident != 0},
	}
}

// figures is one trial's result, for one operation.
type figures struct {
	state                              State
	floor, time, cpu, allocs, resident float64
}

type histogram = hdrhistogram.Histogram

func (s *Series) record(trial Trial, result Result) error {
	const longest, digits = int64(time.Hour), 3
	each := float64(max(s.workload.Operations, 1))
	operations := each * float64(trial.Iterations)
	f := figures{
		state:    stateOf(result.Floors),
		floor:    (result.Floors[0] + result.Floors[1]) / 2,
		time:     float64(result.Elapsed) / operations,
		cpu:      float64(result.CPU) / operations,
		allocs:   float64(result.Allocations) / (operations + each*float64(trial.WarmUp)),
		resident: float64(result.Resident) / operations,
	}
	if len(result.Samples) > 0 {
		f.time = median(result.Samples, func(d time.Duration) float64 { return float64(d) })
		if s.latencies[f.state] == nil {
			s.latencies[f.state] = hdrhistogram.New(1, longest, digits)
		}
	}
	s.trials = append(s.trials, f)
	for _, sample := range result.Samples {
		if err := s.latencies[f.state].RecordValue(int64(sample)); err != nil {
			return err
		}
	}
	return nil
}

// Summarize returns a row for each series and state. It leaves out a trial
// whose floor is unlike the usual one of its state, over all the series.
func Summarize(all ...*Series) []Row {
	byState := map[State][]figures{}
	for _, series := range all {
		for _, f := range series.trials {
			byState[f.state] = append(byState[f.state], f)
		}
	}
	usual := map[State]float64{}
	for state, trials := range byState {
		usual[state] = median(trials, func(f figures) float64 { return f.floor })
	}
	var rows []Row
	for _, series := range all {
		rows = append(rows, series.rows(usual)...)
	}
	return rows
}

func (s *Series) rows(usual map[State]float64) []Row {
	var rows []Row
	for _, state := range []State{Near, Far, NoFloor} {
		kept := slices.DeleteFunc(slices.Clone(s.trials), func(f figures) bool {
			return f.state != state || !alike(f.floor, usual[state])
		})
		if len(kept) > 0 {
			rows = append(rows, s.row(state, kept))
		}
	}
	if len(rows) == 0 && len(s.trials) > 0 {
		rows = append(rows, s.row(Unsteady, s.trials))
	}
	return rows
}

func (s *Series) row(state State, trials []figures) Row {
	row := Row{
		Workload: s.cell.Workload, Size: s.cell.Size, Contender: s.contender.Name(), State: state, Trials: len(trials),
		Floor:    median(trials, func(f figures) float64 { return f.floor }),
		Time:     median(trials, func(f figures) float64 { return f.time }),
		CPU:      median(trials, func(f figures) float64 { return f.cpu }),
		Allocs:   median(trials, func(f figures) float64 { return f.allocs }),
		Resident: median(trials, func(f figures) float64 { return f.resident }),
	}
	if s.workload.Iterations == 0 && !s.workload.Sampled && row.Time > 0 {
		row.Rate = float64(time.Second) / row.Time
	}
	if s.workload.Bandwidth {
		row.Bandwidth = row.Rate * float64(row.Size)
	}
	if h := s.latencies[state]; h != nil {
		row.P50, row.P99, row.P999 = float64(h.ValueAtQuantile(50)), float64(h.ValueAtQuantile(99)), float64(h.ValueAtQuantile(99.9))
	}
	return row
}

func median[T any](items []T, value func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
