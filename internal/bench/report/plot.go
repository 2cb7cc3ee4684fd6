package report

import (
	"cmp"
	"errors"
	"image/color"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/vaderipc/vader/internal/bench"
)

const (
	panelWidth  = 10 * vg.Centimeter
	panelHeight = 7 * vg.Centimeter
	padding     = 4 * vg.Millimeter
)

// WritePlot writes an SVG picture with a row of panels for each workload and
// state: the time against the size and, beside it, the ratio to the first
// contender's. It leaves out workloads whose figure is not a time.
func (r Report) WritePlot(w io.Writer) error {
	sections, err := r.sections()
	if err != nil {
		return err
	}
	var grid [][]*plot.Plot
	for _, s := range sections {
		if s.workload.Cold {
			continue
		}
		panels, err := r.panels(s)
		if err != nil {
			return err
		}
		grid = append(grid, panels)
	}
	if len(grid) == 0 {
		return errors.New("nothing to plot: none of these workloads measures a time")
	}
	tiles := draw.Tiles{Rows: len(grid), Cols: len(grid[0]), PadX: padding, PadY: padding, PadTop: padding, PadBottom: padding, PadLeft: padding, PadRight: padding}
	picture := vgsvg.New(vg.Length(tiles.Cols)*panelWidth, vg.Length(tiles.Rows)*panelHeight)
	page := draw.New(picture)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, canvases := range plot.Align(grid, tiles, page) {
		for j, canvas := range canvases {
			grid[i][j].Draw(canvas)
		}
	}
	_, err = picture.WriteTo(w)
	return err
}

func (r Report) panels(s section) ([]*plot.Plot, error) {
	times, err := r.panel(s, func(row bench.Row) float64 { return row.Time })
	if err != nil {
		return nil, err
	}
	times.Title.Text = s.title() + ": time"
	setTicks(&times.Y, 10, func(ns float64) string { return humanize.SIWithDigits(ns/1e9*(1+1e-9), 0, "s") })
	if len(r.Contenders) == 1 {
		return []*plot.Plot{times}, nil
	}
	ratios, err := r.panel(s, func(row bench.Row) float64 {
		if first, ok := r.Find(row.Cell(), s.state, s.contenders[0]); ok {
			return row.Time / first.Time
		}
		return 0
	})
	if err != nil {
		return nil, err
	}
	ratios.Title.Text = s.title() + ": time over " + s.contenders[0] + "'s"
	ratios.Legend = plot.NewLegend()
	setTicks(&ratios.Y, 2, func(ratio float64) string { return humanize.Ftoa(ratio) + "x" })
	return []*plot.Plot{times, ratios}, nil
}

// panel draws a line for each contender through its positive values.
func (r Report) panel(s section, value func(bench.Row) float64) (*plot.Plot, error) {
	p := newPanel()
	for i, name := range r.Contenders {
		var points plotter.XYs
		for _, row := range s.rows {
			if y := value(row); row.Contender == name && y > 0 {
				points = append(points, plotter.XY{X: float64(max(row.Size, 1)), Y: y})
			}
		}
		if len(points) == 0 {
			continue
		}
		slices.SortFunc(points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = plotutil.DarkColors[i%len(plotutil.DarkColors)], vg.Points(1.2)
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		p.Add(line, marks)
		p.Legend.Add(name, line, marks)
	}
	setTicks(&p.X, 16, func(size float64) string { return Size(int(size)) })
	return p, nil
}

func newPanel() *plot.Plot {
	p := plot.New()
	sans := func(size vg.Length) font.Font { return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size} }
	p.Title.TextStyle.Font, p.Title.Padding = sans(10), 4
	p.Legend.TextStyle.Font, p.X.Tick.Label.Font, p.Y.Tick.Label.Font = sans(8), sans(8), sans(8)
	p.Legend.XOffs, p.Legend.YOffs, p.Legend.Padding = -2, 2, 1
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

// setTicks makes an axis logarithmic, from one power of base to another.
func setTicks(axis *plot.Axis, base float64, label func(float64) string) {
	if axis.Min > axis.Max { // it has no data
		axis.Min, axis.Max = 1, 1
	}
	low := math.Floor(math.Log2(axis.Min) / math.Log2(base))
	high := max(math.Ceil(math.Log2(axis.Max)/math.Log2(base)), low+1)
	var ticks plot.ConstantTicks
	for power := low; power <= high; power++ {
		value := math.Pow(base, power)
		ticks = append(ticks, plot.Tick{Value: value, Label: label(value)})
	}
	axis.Min, axis.Max = ticks[0].Value, ticks[len(ticks)-1].Value
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, ticks
}
