package main

import (
	"fmt"
	"os"
	"path/filepath"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/waggle/waggle/bench/rows"
)

// plotCohorts draws the tables row's cost against the largest cohort, with a
// level line for each peer's best setting, measured again alongside.
func (m meter) plotCohorts(tables comparison, path string) error {
	const largest = 16384
	var ticks plot.ConstantTicks
	var field []figure
	for size := 1; size <= largest; size *= 4 {
		ticks = append(ticks, plot.Tick{Value: float64(size), Label: fmt.Sprint(size)})
		field = append(field, m.sweep(waggleSide, rows.TablesWithCohort(size))...)
	}
	field = m.medians(append(field, tables.peers...))

	p := plot.New()
	p.Title.Text = "Eight stages, each with its own 256 KB table"
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = "largest cohort (Config.MaxCohort)", plot.LogScale{}, ticks
	p.Y.Label.Text = "µs per request"
	p.Legend.Top = true
	var curve plotter.XYs
	for i, tick := range ticks {
		curve = append(curve, plotter.XY{X: tick.Value, Y: field[i].cost / 1e3})
	}
	if err := plotutil.AddLinePoints(p, "Waggle", curve); err != nil {
		return err
	}
	for i, peer := range field[len(ticks):] {
		level := plotter.NewFunction(func(float64) float64 { return peer.cost / 1e3 })
		level.Color, level.Dashes, level.Samples = plotutil.Color(i+1), plotutil.Dashes(i+1), 2
		p.Add(level)
		p.Legend.Add(peer.side, level)
		p.Y.Max = max(p.Y.Max, peer.cost/1e3)
	}
	p.Y.Min, p.Y.Max = 0, 1.3*p.Y.Max // room for the legend

	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return p.Save(16*vg.Centimeter, 9*vg.Centimeter, path)
}
