package bench

import (
	"context"
	"slices"
	"testing"
	"time"
)

// scripted is a stand-in for a contender: its results follow from its script.
type scripted struct {
	name   string
	script func(trial Trial) Result
}

func (s *scripted) Name() string       { return s.name }
func (s *scripted) Supports(Cell) bool { return true }
func (s *scripted) Close() error       { return nil }

func (s *scripted) Run(_ context.Context, trial Trial) (Result, error) { return s.script(trial), nil }

type outcome struct {
	before, after float64
	each          time.Duration
}

func summarize(t *testing.T, workload string, outcomes ...outcome) []Row {
	t.Helper()
	var next outcome
	series, err := NewSeries(&scripted{script: func(trial Trial) Result {
		return Result{Elapsed: next.each * time.Duration(trial.Iterations), Floors: [2]float64{next.before, next.after}}
	}}, Cell{workload, 1000}, DefaultTrial)
	if err != nil {
		t.Fatal(err)
	}
	for _, next = range outcomes {
		if err := series.Step(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return Summarize(series)
}

func TestOnlyTrialsWithLikeFloorsAreCompared(t *testing.T) {
	rows := summarize(t, "pingpong",
		outcome{60, 64, 200}, outcome{62, 62, 220}, outcome{70, 60, 9000},
		outcome{60, 260, 5},        // moved during the trial
		outcome{20_000, 20_000, 5}, // on one CPU
		outcome{20, 20, 5},         // near, but unlike the other near ones
		outcome{260, 270, 800})
	if len(rows) != 2 {
		t.Fatalf("rows: %+v", rows)
	}
	if near := rows[0]; near.State != Near || near.Trials != 3 || near.Time != 110 || near.Floor != 62 {
		t.Errorf("near: %+v", near)
	}
	if far := rows[1]; far.State != Far || far.Trials != 1 || far.Time != 400 || far.Bandwidth != 2.5e9 {
		t.Errorf("far: %+v", far)
	}
}

func TestSeriesWithoutSteadyFloorsIsShownAsSuch(t *testing.T) {
	for state, only := range map[State]outcome{Unsteady: {60, 260, 70}, NoFloor: {0, 0, 70}} {
		if rows := summarize(t, "stream", only); len(rows) != 1 || rows[0].State != state || rows[0].Time != 70 {
			t.Errorf("%s: %+v", state, rows)
		}
	}
}

func TestPlanAlternatesContendersInTrialsOfTheRightLength(t *testing.T) {
	var turns []string
	contender := func(name string, each time.Duration) Contender {
		return &scripted{name, func(trial Trial) Result {
			elapsed := each * time.Duration(trial.Iterations)
			if elapsed > DefaultTrial*9/10 && elapsed <= DefaultTrial {
				turns = append(turns, name)
			}
			return Result{Elapsed: elapsed}
		}}
	}
	matches := Matches([]Cell{{"stream", 8}}, []Contender{contender("fast", 10), contender("slow", 10_000)})
	rows, err := Plan{Matches: matches, Trial: DefaultTrial}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// The last trial of each calibration is long enough too, and does not count.
	if want := slices.Repeat([]string{"fast", "slow"}, 1+minRounds); !slices.Equal(turns, want) {
		t.Errorf("turns: %v", turns)
	}
	if len(rows) != 2 || rows[0].Trials != minRounds || rows[0].Time != 10 || rows[1].Time != 10_000 {
		t.Errorf("rows: %+v", rows)
	}
}

func TestPercentilesCoverEveryOperation(t *testing.T) {
	var samples []time.Duration
	for i := range 1000 {
		samples = append(samples, time.Duration(i+1))
	}
	contender := &scripted{script: func(Trial) Result { return Result{Elapsed: time.Second, Samples: samples} }}
	rows, err := Plan{Matches: []Match{{Cell{"paced", 8}, contender}}, Trial: DefaultTrial}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if row := rows[0]; row.P50 != 500 || row.P99 != 990 || row.P999 != 999 {
		t.Errorf("row: %+v", row)
	}
}
