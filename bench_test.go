package vader_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/testenv"
)

func init() {
	roles["bench"] = func([]string) error { return bench.Work(context.Background()) }
}

func BenchmarkPingpong(b *testing.B)  { benchmark(b, "pingpong", "vader", "no-fastbox", "loan", "unix") }
func BenchmarkStream(b *testing.B)    { benchmark(b, "stream", "vader", "no-fastbox", "loan", "unix") }
func BenchmarkUntouched(b *testing.B) { benchmark(b, "untouched", "vader", "loan") }
func BenchmarkLatency(b *testing.B)   { benchmark(b, "latency", "vader", "idle-peers", "queued-tags") }
func BenchmarkBistream(b *testing.B)  { benchmark(b, "bistream", "vader") }
func BenchmarkSenders(b *testing.B)   { benchmark(b, "senders", "vader") }
func BenchmarkManyToOne(b *testing.B) { benchmark(b, "many-to-one", "vader") }
func BenchmarkPaced(b *testing.B)     { benchmark(b, "paced", "vader", "unix") }
func BenchmarkPut(b *testing.B)       { benchmark(b, "put", "vader") }
func BenchmarkGet(b *testing.B)       { benchmark(b, "get", "vader") }
func BenchmarkAdd(b *testing.B)       { benchmark(b, "add", "vader") }
func BenchmarkPutHeap(b *testing.B)   { benchmark(b, "put-heap", "vader", "xpmem", "cma", "emulated") }
func BenchmarkGetHeap(b *testing.B)   { benchmark(b, "get-heap", "vader", "xpmem", "cma", "emulated") }
func BenchmarkAddHeap(b *testing.B)   { benchmark(b, "add-heap", "vader", "xpmem", "emulated") }
func BenchmarkDial(b *testing.B)      { benchmark(b, "dial", "vader", "unix") }
func BenchmarkResident(b *testing.B)  { benchmark(b, "resident", "vader") }
func BenchmarkIdle(b *testing.B)      { benchmark(b, "idle", "vader", "unix") }

func benchmark(b *testing.B, name string, contenders ...string) {
	workload, err := bench.FindWorkload(name)
	if err != nil {
		b.Fatal(err)
	}
	machine, err := bench.NewMachine(bench.DefaultCPUs())
	if err != nil {
		b.Fatal(err)
	}
	defer machine.Close()
	options := bench.Options{Machine: machine, Command: func() *exec.Cmd { return testenv.Command("bench") }}
	for _, cell := range workload.Cells() {
		for _, contender := range contenders {
			b.Run(fmt.Sprintf("size=%d/contender=%s", cell.Size, contender), func(b *testing.B) {
				benchmarkCell(b, cell, contender, options)
			})
		}
	}
}

// benchmarkCell runs a trial between two other processes for each b.N, and
// reports the medians of the state, near or far, that most trials were in.
func benchmarkCell(b *testing.B, cell bench.Cell, contender string, options bench.Options) {
	variant, err := bench.FindVariant(contender)
	if err != nil {
		b.Fatal(err)
	}
	team := bench.NewTeam(variant, options)
	defer team.Close()
	series, err := bench.NewSeries(team, cell, bench.DefaultTrial)
	if err != nil {
		b.Fatal(err)
	}
	if err := series.Calibrate(b.Context()); err != nil {
		if variant.Mechanism == "xpmem" || variant.Mechanism == "cma" {
			b.Skip(err) // the machine may not have it
		}
		b.Fatal(err)
	}
	for b.Loop() {
		if err := series.Step(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	row := slices.MaxFunc(bench.Summarize(series), func(a, b bench.Row) int { return a.Trials - b.Trials })
	b.ReportMetric(row.Allocs, "worker-allocs/op") // allocs/op would count this process, which only gives orders
	for _, metric := range row.Metrics() {
		if metric.Known && metric.Unit != "allocs/op" {
			b.ReportMetric(metric.Value, metric.Unit)
		}
	}
}
