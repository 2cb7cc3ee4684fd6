package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/param"
)

// Cells returns the cells that --workloads and --sizes ask for.
func (f *Flags) Cells() ([]bench.Cell, error) {
	sizes, err := parseSizes(f.Sizes)
	if err != nil {
		return nil, err
	}
	var cells []bench.Cell
	for _, name := range f.Workloads {
		workloads := bench.Workloads
		if !is(name, "all") {
			workload, err := bench.FindWorkload(name)
			if err != nil {
				return nil, err
			}
			workloads = []bench.Workload{workload}
		}
		for _, workload := range workloads {
			cells = append(cells, workload.Cells(sizes...)...)
		}
	}
	return cells, nil
}

func is(text, word string) bool { return strings.EqualFold(strings.TrimSpace(text), word) }

func parseSizes(items []string) ([]int, error) {
	var sizes []int
	for _, item := range items {
		more, err := parseSizeItem(item)
		if err != nil {
			return nil, fmt.Errorf("--sizes %q: %w", item, err)
		}
		sizes = append(sizes, more...)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes), nil
}

func parseSizeItem(item string) ([]int, error) {
	switch {
	case is(item, "headline"):
		return bench.HeadlineSizes, nil
	case is(item, "odd"):
		return bench.OddSizes, nil
	}
	first, last, isRange := strings.Cut(item, ":")
	if !isRange {
		last = first
	}
	low, err := param.ParseSize(first)
	if err != nil {
		return nil, err
	}
	high, err := param.ParseSize(last)
	if err != nil {
		return nil, err
	}
	if low > high || high > bench.MaxSize {
		return nil, fmt.Errorf("sizes go upwards, from 0 to %s", param.FormatSize(bench.MaxSize))
	}
	sizes := []int{low}
	for size := low; size <= high/2 && size < high; {
		size = max(2*size, 1)
		sizes = append(sizes, size)
	}
	return sizes, nil
}

func parseCPUs(text string) ([]int, error) {
	switch {
	case is(text, ""):
		return bench.DefaultCPUs(), nil
	case is(text, "any"):
		return nil, nil
	}
	var cpus []int
	for item := range strings.SplitSeq(text, ",") {
		cpu, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("--cpus %q: want CPU numbers such as 0,1, or any", text)
		}
		cpus = append(cpus, cpu)
	}
	return cpus, nil
}
