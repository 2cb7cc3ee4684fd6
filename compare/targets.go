package main

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/report"
)

// A target is a claim about the ratios, theirs over ours, in some cells.
type target struct {
	group       string // what --targets calls it
	title       string
	cells       []bench.Cell
	ours        string   // "vader" if empty
	theirs      []string // the best of them counts, cell by cell
	cpu         bool     // compares CPU time and not the time that passed
	mean, worst float64  // the least ratios that meet it; zero for no demand
}

var (
	someSizes = []int{8, 4 << 10, 1 << 20}
	headline  = cellsOf(bench.HeadlineSizes, "pingpong", "stream")
	oneCore   = slices.Concat(cellsOf(someSizes, "pingpong", "stream"), paced)
	paced     = cellsOf([]int{8}, "paced")
	oneSided  = slices.Concat(cellsOf(someSizes, "put", "get", "put-heap", "get-heap"), cellsOf([]int{8}, "add", "add-heap"))
)

var targets = []target{
	{group: "headline", title: "headline over ompi5", cells: headline, theirs: []string{"ompi5"}, mean: 2.5, worst: 1},
	{group: "headline", title: "headline over the faster of ompi5 and ucx", cells: headline, theirs: []string{"ompi5", "ucx"}, mean: 1.5},
	{group: "headline", title: "headline over ompi4", cells: headline, theirs: []string{"ompi4"}},
	{group: "untouched", title: "untouched over ompi5", cells: cellsOf(bench.HeadlineSizes, "untouched"), theirs: []string{"ompi5"}, mean: 1.3, worst: 0.9},
	{group: "one-sided", title: "put, get and add over ompi5", cells: oneSided, theirs: []string{"ompi5"}, mean: 1.5, worst: 0.9},
	{group: "emulated", title: "emulated 1 MiB put and get over ompi4's", cells: cellsOf([]int{1 << 20}, "put-heap", "get-heap"),
		ours: "emulated", theirs: []string{"ompi4-emulated"}, worst: 2},
	{group: "paced", title: "paced over unix", cells: paced, theirs: []string{"unix"}, worst: 1},
	{group: "paced", title: "paced over unix, CPU", cells: paced, theirs: []string{"unix"}, cpu: true, worst: 1 / 1.5},
	{group: "one-core", title: "one core over unix", cells: oneCore, ours: "vader" + oneCoreSuffix, theirs: []string{"unix" + oneCoreSuffix}, worst: 1},
	{group: "one-core", title: "one core over unix, CPU", cells: oneCore, ours: "vader" + oneCoreSuffix, theirs: []string{"unix" + oneCoreSuffix}, cpu: true, worst: 1 / 1.5},
}

func cellsOf(sizes []int, workloads ...string) []bench.Cell {
	var cells []bench.Cell
	for _, workload := range workloads {
		for _, size := range sizes {
			cells = append(cells, bench.Cell{Workload: workload, Size: size})
		}
	}
	return cells
}

// contenders returns ours, then theirs.
func (t target) contenders() []string {
	if t.ours == "" {
		t.ours = "vader"
	}
	return append([]string{t.ours}, t.theirs...)
}

// leastTrials keeps a median of one or two trials out of a verdict.
const leastTrials = 3

// ratio needs a figure for every contender.
func (t target) ratio(r report.Report, cell bench.Cell, state bench.State) (float64, bool) {
	var figures []float64
	for _, name := range t.contenders() {
		row, ok := r.Find(cell, state, name)
		if !ok || row.Trials < leastTrials {
			return 0, false
		}
		if t.cpu {
			row.Time = row.CPU
		}
		figures = append(figures, row.Time)
	}
	return slices.Min(figures[1:]) / figures[0], true
}

// A score is how a target fared in the cells that were measured in one state.
type score struct {
	cells       int
	mean, worst float64 // the mean is geometric
	worstCell   bench.Cell
}

func (t target) score(r report.Report, state bench.State) score {
	s, logs := score{worst: math.Inf(1)}, 0.0
	for _, cell := range t.cells {
		ratio, ok := t.ratio(r, cell, state)
		if !ok {
			continue
		}
		s.cells++
		logs += math.Log(ratio)
		if ratio < s.worst {
			s.worst, s.worstCell = ratio, cell
		}
	}
	s.mean = math.Exp(logs / float64(s.cells))
	return s
}

func (t target) verdict(s score) string {
	switch {
	case t.mean == 0 && t.worst == 0:
		return ""
	case s.worst < t.worst:
		return "MISSED"
	case s.cells < len(t.cells):
		return "incomplete"
	case s.mean < t.mean:
		return "MISSED"
	default:
		return "met"
	}
}

// writeTargets writes a line for each target and state that has any figure.
func writeTargets(w io.Writer, r report.Report) error {
	t := report.NewTable(table.Row{"target", "state", "cells", "mean", "goal", "worst", "goal", "worst cell", "verdict"})
	for _, target := range targets {
		for _, state := range []bench.State{bench.Near, bench.Far, bench.NoFloor} {
			if s := target.score(r, state); s.cells > 0 {
				t.AppendRow(table.Row{
					target.title, state, fmt.Sprintf("%d/%d", s.cells, len(target.cells)),
					report.Ratio(s.mean, 1), report.Ratio(target.mean, 1), report.Ratio(s.worst, 1), report.Ratio(target.worst, 1),
					s.worstCell.Workload + " " + report.Size(s.worstCell.Size), target.verdict(s),
				})
			}
		}
	}
	if t.Length() == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\nTheir time over ours; means are geometric\n%s\n", t.Render())
	return err
}
