package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/bench"
)

var sample = Report{Processor: "Some CPU", Go: "go1", Contenders: []string{"vader", "unix"}, Rows: []bench.Row{
	{Workload: "pingpong", Size: 4096, Contender: "vader", State: bench.Near, Trials: 9, Floor: 65, Time: 400, Rate: 2.5e6, Bandwidth: 10.24e9},
	{Workload: "pingpong", Size: 4096, Contender: "unix", State: bench.Near, Trials: 7, Floor: 66, Time: 12_000},
	{Workload: "pingpong", Size: 0, Contender: "unix", State: bench.Far, Trials: 1, Floor: 260, Time: 15_000},
	{Workload: "paced", Size: 8, Contender: "vader", State: bench.NoFloor, Trials: 3, Time: 20_000, P50: 20_000, P99: 50_000, P999: 1.5e6, CPU: 30_000},
}}

func written(t *testing.T, write func(Report, io.Writer) error) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	if err := write(sample, &out); err != nil {
		t.Fatal(err)
	}
	return &out
}

func wantWords(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestTablesKeepStatesApart(t *testing.T) {
	wantWords(t, written(t, Report.writeTables).String(),
		"pingpong, near:", "4 KiB 7 65.0 ns 400 ns 10.2 2.50 0 12.0 µs 30.0x",
		"pingpong, far:", "0 B 1 260 ns 15.0 µs 0",
		"paced:", "8 B vader 3 20.0 µs 50.0 µs 1.50 ms 30.0 µs")
}

func TestBenchstatLinesHaveValuesAndUnits(t *testing.T) {
	wantWords(t, written(t, Report.writeBenchstat).String(), "cpu: Some CPU",
		"BenchmarkPingpong/size=4096/state=near/contender=unix 7 12000.000 ns/op 66.000 floor-ns 0.000 allocs/op")
}

func TestJSONReadsBack(t *testing.T) {
	var got Report
	if err := json.NewDecoder(written(t, Report.writeJSON)).Decode(&got); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCSVLeavesUnmeasuredFiguresEmpty(t *testing.T) {
	records, err := csv.NewReader(written(t, Report.writeCSV)).ReadAll()
	if err != nil || len(records) != 1+len(sample.Rows) {
		t.Fatalf("got %q, %v", records, err)
	}
	if got, want := strings.Join(records[2], ","), "pingpong,4096,unix,near,7,12000.000,66.000,,,,,,,0.000,"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPlotIsSVGWithItsLabels(t *testing.T) {
	var picture struct {
		XMLName xml.Name `xml:"svg"`
		Labels  []string `xml:"g>text"`
	}
	if err := xml.NewDecoder(written(t, Report.WritePlot)).Decode(&picture); err != nil {
		t.Fatal(err)
	}
	wantWords(t, strings.Join(picture.Labels, " "), "pingpong, near", "pingpong, far", "unix", "32x", "4 KiB", "10 µs")
}
