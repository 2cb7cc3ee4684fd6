package report

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/vaderipc/vader/internal/bench"
)

// writeTables writes a table for each workload and state.
func (r Report) writeTables(w io.Writer) error {
	sections, err := r.sections()
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s, %s\n", r.Processor, r.Go)
	for _, note := range r.Notes {
		fmt.Fprintln(&out, note)
	}
	for _, s := range sections {
		layout := r.bySize
		if s.workload.Sampled || s.workload.Iterations > 0 {
			layout = r.byContender
		}
		fmt.Fprintf(&out, "\n%s: %s\n%s\n", s.title(), s.workload.Help, layout(s).Render())
	}
	_, err = io.WriteString(w, out.String())
	return err
}

// NewTable returns a table whose empty columns vanish.
func NewTable(header table.Row) table.Writer {
	t := table.NewWriter()
	style := table.StyleDefault
	style.Options = table.Options{SeparateHeader: true}
	style.Format = table.FormatOptions{HeaderAlign: text.AlignRight, RowAlign: text.AlignRight, FooterAlign: text.AlignRight}
	t.SetStyle(style)
	t.AppendHeader(header)
	t.SuppressEmptyColumns()
	t.SuppressTrailingSpaces()
	return t
}

// bySize has a line for each size: the first contender in detail, then the
// time of each other and its ratio to the first's.
func (r Report) bySize(s section) table.Writer {
	names := s.contenders
	header := table.Row{"size", "trials", "floor", names[0], "GB/s", "Mop/s", "allocs"}
	for _, name := range names[1:] {
		header = append(header, name, "ratio")
	}
	t := NewTable(header)
	for _, cell := range distinct(s.rows, bench.Row.Cell) {
		first, _ := r.Find(cell, s.state, names[0])
		line := table.Row{Size(cell.Size), "", Time(first.Floor), Time(first.Time), figure(first.Bandwidth / 1e9), figure(first.Rate / 1e6), allocs(first)}
		fewest := first.Trials
		for _, name := range names[1:] {
			other, ok := r.Find(cell, s.state, name)
			if ok && (fewest == 0 || other.Trials < fewest) {
				fewest = other.Trials
			}
			line = append(line, Time(other.Time), Ratio(other.Time, first.Time))
		}
		line[1] = fewest
		t.AppendRow(line)
	}
	return t
}

// byContender has a line for each size and contender.
func (r Report) byContender(s section) table.Writer {
	t := NewTable(table.Row{"size", "contender", "trials", "floor", "p50", "ratio", "p99", "p99.9", "CPU", "ratio", "allocs", "resident"})
	for _, row := range s.rows {
		var first bench.Row
		if row.Contender != s.contenders[0] {
			first, _ = r.Find(row.Cell(), s.state, s.contenders[0])
		}
		resident := ""
		if row.Resident != 0 {
			resident = figure(row.Resident/1024) + " KiB"
		}
		t.AppendRow(table.Row{
			Size(row.Size), row.Contender, row.Trials, Time(row.Floor),
			Time(row.P50), Ratio(row.P50, first.P50), Time(row.P99), Time(row.P999),
			Time(row.CPU), Ratio(row.CPU, first.CPU), allocs(row), resident,
		})
	}
	return t
}

func allocs(row bench.Row) string {
	if row.Trials == 0 {
		return ""
	}
	return humanize.FtoaWithDigits(row.Allocs, 2)
}

// figure writes at least three significant digits, and nothing for zero.
func figure(value float64) string {
	if value == 0 {
		return ""
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	return strconv.FormatFloat(value, 'f', max(decimals, 0), 64)
}

// Time writes nanoseconds in a fitting unit, and nothing for zero.
func Time(nanoseconds float64) string {
	if nanoseconds == 0 {
		return ""
	}
	value, prefix := humanize.ComputeSI(nanoseconds / 1e9)
	return figure(value) + " " + prefix + "s"
}

// Ratio writes a over b, or nothing if either is missing.
func Ratio(a, b float64) string {
	if a == 0 || b == 0 {
		return ""
	}
	return figure(a/b) + "x"
}

// Size writes a number of bytes exactly.
func Size(bytes int) string {
	switch {
	case bytes > 0 && bytes%(1<<20) == 0:
		return fmt.Sprint(bytes>>20, " MiB")
	case bytes > 0 && bytes%(1<<10) == 0:
		return fmt.Sprint(bytes>>10, " KiB")
	default:
		return humanize.Comma(int64(bytes)) + " B"
	}
}
