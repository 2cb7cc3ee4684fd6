// Package report writes benchmark results as tables, JSON, CSV, Go's benchmark
// format and plots.
package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/vaderipc/vader/internal/bench"
)

// A Report is the result of a run. Ratios are to the first contender.
type Report struct {
	Processor  string      `json:"processor"`
	Go         string      `json:"go"`
	Notes      []string    `json:"notes"`
	Contenders []string    `json:"contenders"`
	Rows       []bench.Row `json:"rows"`
}

// Formats holds the ways to write a report, by name.
var Formats = map[string]func(Report, io.Writer) error{
	"table":     Report.writeTables,
	"json":      Report.writeJSON,
	"csv":       Report.writeCSV,
	"benchstat": Report.writeBenchstat,
}

// Find returns the row of a contender in a cell and a state.
func (r Report) Find(cell bench.Cell, state bench.State, contender string) (bench.Row, bool) {
	i := slices.IndexFunc(r.Rows, func(row bench.Row) bool {
		return row.Cell() == cell && row.State == state && row.Contender == contender
	})
	if i < 0 {
		return bench.Row{}, false
	}
	return r.Rows[i], true
}

// writeJSON writes the whole report as one object.
func (r Report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// writeCSV writes a header and a line for each row.
func (r Report) writeCSV(w io.Writer) error {
	header := []string{"workload", "size", "contender", "state", "trials"}
	for _, metric := range (bench.Row{}).Metrics() {
		header = append(header, metric.Column)
	}
	records := [][]string{header}
	for _, row := range r.Rows {
		record := []string{row.Workload, strconv.Itoa(row.Size), row.Contender, string(row.State), strconv.Itoa(row.Trials)}
		for _, metric := range row.Metrics() {
			field := ""
			if metric.Known {
				field = decimal(metric.Value)
			}
			record = append(record, field)
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// writeBenchstat writes Go's benchmark format, with the trials as the count.
func (r Report) writeBenchstat(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "goos: %s\ngoarch: %s\ncpu: %s\n", runtime.GOOS, runtime.GOARCH, r.Processor)
	for _, row := range r.Rows {
		fmt.Fprintf(&text, "Benchmark%s/size=%d/state=%s/contender=%s\t%d",
			strings.ToUpper(row.Workload[:1])+row.Workload[1:], row.Size, row.State, strings.ReplaceAll(row.Contender, "-", "_"), row.Trials)
		for _, metric := range row.Metrics() {
			if metric.Known {
				fmt.Fprintf(&text, "\t%s %s", decimal(metric.Value), metric.Unit)
			}
		}
		text.WriteByte('\n')
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', 3, 64) }

// A section is the rows of one workload in one state.
type section struct {
	workload   bench.Workload
	state      bench.State
	rows       []bench.Row
	contenders []string // that have a row; ratios are to the first
}

// sections keeps the workloads in the order of the rows.
func (r Report) sections() ([]section, error) {
	var all []section
	for _, name := range distinct(r.Rows, func(row bench.Row) string { return row.Workload }) {
		workload, err := bench.FindWorkload(name)
		if err != nil {
			return nil, err
		}
		for _, state := range bench.States {
			rows := slices.DeleteFunc(slices.Clone(r.Rows), func(row bench.Row) bool { return row.Workload != name || row.State != state })
			if len(rows) > 0 {
				contenders := slices.DeleteFunc(slices.Clone(r.Contenders), func(name string) bool {
					return !slices.ContainsFunc(rows, func(row bench.Row) bool { return row.Contender == name })
				})
				all = append(all, section{workload, state, rows, contenders})
			}
		}
	}
	return all, nil
}

func (s section) title() string {
	if s.state == bench.NoFloor {
		return s.workload.Name
	}
	return s.workload.Name + ", " + string(s.state)
}

func distinct[T comparable](rows []bench.Row, key func(bench.Row) T) []T {
	var keys []T
	for _, row := range rows {
		if !slices.Contains(keys, key(row)) {
			keys = append(keys, key(row))
		}
	}
	return keys
}
