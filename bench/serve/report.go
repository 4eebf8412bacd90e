package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/jedib0t/go-pretty/v6/table"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A point is every sample at one number of clients, by server and then by repeat.
type point struct {
	clients int
	samples [][]sample
}

type measure func(sample) float64

func perSecond(s sample) float64 { return s.perSecond }
func bandwidth(s sample) float64 { return s.bandwidth }
func p50(s sample) float64       { return s.p50 }
func p99(s sample) float64       { return s.p99 }

func (p point) median(server int, m measure) float64 {
	var values []float64
	for _, s := range p.samples[server] {
		values = append(values, m(s))
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// ratio shows our requests per second over a peer's: the median and range of
// the repeats, each of which ran the two back to back.
func (p point) ratio(peer int) string {
	var ratios []float64
	for i, s := range p.samples[ours] {
		ratios = append(ratios, s.perSecond/p.samples[peer][i].perSecond)
	}
	return fmt.Sprintf("%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func markdown(servers []*server, points []point) string {
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Clients", "Server", "Requests/s", "MB/s", "Median ms", "p99 ms", "Waggle's requests/s over its"})
	for _, p := range points {
		for i, s := range servers {
			show := func(format string, m measure) string { return fmt.Sprintf(format, p.median(i, m)) }
			ratio := ""
			if i != ours {
				ratio = p.ratio(i)
			}
			t.AppendRow(table.Row{p.clients, s.name, show("%.0f", perSecond), show("%.0f", bandwidth), show("%.3f", p50), show("%.2f", p99), ratio})
		}
	}
	return t.RenderMarkdown()
}

// writePlot draws bandwidth and latency against clients, side by side.
func writePlot(path string, servers []*server, points []point) error {
	var panels []*plot.Plot
	for i, panel := range []struct {
		title, unit string
		measure     measure
	}{{"Bandwidth", "MB/s", bandwidth}, {"Median latency", "ms", p50}, {"99th percentile latency", "ms", p99}} {
		p, err := newPanel(servers, points, panel.measure)
		if err != nil {
			return err
		}
		p.Title.Text, p.Y.Label.Text = panel.title, panel.unit
		if i == 0 {
			p.Y.Min, p.Y.Max = 0, 1.1*p.Y.Max
		} else {
			p.Y.Scale, p.Y.Tick.Marker, p.Legend = plot.LogScale{}, plot.LogTicks{Prec: -1}, plot.NewLegend()
		}
		panels = append(panels, p)
	}

	svg := vgsvg.New(27*vg.Centimeter, 9*vg.Centimeter)
	page := draw.New(svg)
	page.FillPolygon(panels[0].BackgroundColor, []vg.Point{page.Min, {X: page.Max.X}, page.Max, {Y: page.Max.Y}})
	const pad = 3 * vg.Millimeter
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: 2 * pad, PadLeft: pad, PadRight: pad, PadTop: pad, PadBottom: pad}
	for i, canvas := range plot.Align([][]*plot.Plot{panels}, tiles, page)[0] {
		panels[i].Draw(canvas)
	}
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}

func newPanel(servers []*server, points []point, m measure) (*plot.Plot, error) {
	p := plot.New()
	var ticks plot.ConstantTicks
	for _, at := range points {
		ticks = append(ticks, plot.Tick{Value: float64(at.clients), Label: fmt.Sprint(at.clients)})
	}
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = "clients", plot.LogScale{}, ticks
	p.Legend.Padding = vg.Millimeter
	for i, s := range servers {
		var curve plotter.XYs
		for _, at := range points {
			curve = append(curve, plotter.XY{X: float64(at.clients), Y: at.median(i, m)})
		}
		line, marks, err := plotter.NewLinePoints(curve)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = plotutil.DarkColors[i], 1.5
		marks.Color, marks.Shape = plotutil.DarkColors[i], plotutil.Shape(i)
		p.Add(line, marks)
		p.Legend.Add(s.name, line, marks)
	}
	return p, nil
}
