package report

import (
	"bytes"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/waggle/waggle/sim"
)

// A chart is a line plot, with a band around each line for its confidence interval.
type chart struct {
	name   string // of its file
	title  string
	x, y   axis
	series []series
}

type axis struct {
	label   string
	log     bool
	floor   float64              // on a log axis, smaller values are drawn here
	include []float64            // values that the axis must cover, besides the data
	ticks   []float64            // nil for round values
	format  func(float64) string // a tick's label; nil for its value
}

type series struct {
	name   string
	style  style
	points []point
}

type point struct {
	x float64
	y sim.Estimate
}

// A style differs from the others in shape as well as colour, for readers who
// cannot tell the colours apart.
type style struct {
	color  color.NRGBA
	glyph  draw.GlyphDrawer // nil for none
	dashed bool
	wide   bool // so that it shows on both sides of lines that lie on it
}

// The colours are Okabe and Ito's. The subject of a chart takes the first style.
var (
	styles = []style{
		{color: color.NRGBA{0xd5, 0x5e, 0x00, 0xff}, glyph: draw.CircleGlyph{}},
		{color: color.NRGBA{0x00, 0x72, 0xb2, 0xff}, glyph: draw.SquareGlyph{}},
		{color: color.NRGBA{0x00, 0x9e, 0x73, 0xff}, glyph: draw.PyramidGlyph{}},
		{color: color.NRGBA{0xcc, 0x79, 0xa7, 0xff}, glyph: draw.CrossGlyph{}},
		{color: color.NRGBA{0x44, 0x44, 0x44, 0xff}, glyph: draw.RingGlyph{}},
	}
	baselineStyle  = style{color: color.NRGBA{0x94, 0x94, 0x94, 0xff}, wide: true}
	referenceStyle = style{color: color.NRGBA{0x44, 0x44, 0x44, 0xff}, dashed: true}
)

const (
	chartWidth  vg.Length = 460
	chartHeight vg.Length = 270
	legendWidth vg.Length = 104
	chartMargin vg.Length = 8
)

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func (c chart) svg() ([]byte, error) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = c.title, sans(11), 8
	rules := plotter.NewGrid()
	rules.Vertical.Color, rules.Horizontal.Color = color.Gray{0xd0}, color.Gray{0xd0}
	p.Add(rules)

	legend := plot.NewLegend()
	legend.TextStyle.Font, legend.Top, legend.Left, legend.Padding = sans(9), true, true, 4
	var lines []plot.Plotter // drawn last, so that no band covers one
	for _, s := range c.series {
		band, line, dots, err := c.shapes(s)
		if err != nil {
			return nil, err
		}
		p.Add(band)
		if lines = append(lines, line); s.style.glyph == nil {
			legend.Add(s.name, line)
		} else {
			lines = append(lines, dots)
			legend.Add(s.name, line, dots)
		}
	}
	p.Add(lines...)
	c.x.apply(&p.X)
	c.y.apply(&p.Y)

	image := vgsvg.New(chartWidth, chartHeight)
	canvas := draw.New(image)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	p.Draw(draw.Crop(canvas, chartMargin, -legendWidth, chartMargin, -chartMargin))
	legend.Draw(draw.Crop(canvas, chartWidth-legendWidth+chartMargin, 0, 0, -4*chartMargin))
	var out bytes.Buffer
	_, err := image.WriteTo(&out)
	// Few readers have Liberation Sans, and Arial has the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), err
}

func (c chart) shapes(s series) (*plotter.Polygon, *plotter.Line, *plotter.Scatter, error) {
	along := func(side float64) (xys plotter.XYs) {
		for _, p := range s.points {
			y := p.y.Mean + side*p.y.Margin
			if c.y.log && side < 0 {
				y = max(y, p.y.Mean/10) // an interval that reaches zero has no end on this axis
			}
			xys = append(xys, plotter.XY{X: p.x, Y: max(y, c.y.floor)})
		}
		return xys
	}
	outline := along(-1)
	slices.Reverse(outline)
	band, err := plotter.NewPolygon(append(outline, along(1)...))
	if err != nil {
		return nil, nil, nil, err
	}
	pale := s.style.color
	pale.A = 0x28
	band.Color, band.Width = pale, 0
	line, dots, err := plotter.NewLinePoints(along(0))
	if err != nil {
		return nil, nil, nil, err
	}
	line.Color, line.Width = s.style.color, 1.3
	if s.style.wide {
		line.Width = 7
	}
	if s.style.dashed {
		line.Dashes = []vg.Length{4, 3}
	}
	dots.Color, dots.Shape, dots.Radius = s.style.color, s.style.glyph, 2.6
	return band, line, dots, nil
}

// apply sets up an axis that already spans the data.
func (a axis) apply(to *plot.Axis) {
	to.Label.Text, to.Label.TextStyle.Font, to.Tick.Label.Font = a.label, sans(9.5), sans(9)
	to.Label.Padding = 4
	for _, v := range a.include {
		to.Min, to.Max = min(to.Min, v), max(to.Max, v)
	}
	values := a.ticks
	if a.log {
		to.Scale = plot.LogScale{}
		if to.Min == to.Max {
			to.Min, to.Max = to.Min/2, to.Max*2
		}
		if values == nil {
			values = logTicks(to.Min, to.Max)
			to.Min, to.Max = values[0], values[len(values)-1]
		}
	}
	if values == nil {
		values = linearTicks(to.Min, to.Max)
		to.Min, to.Max = values[0], max(to.Max, values[len(values)-1])
	}
	format := a.format
	if format == nil {
		format = func(v float64) string { return exact(math.Round(v*1e9) / 1e9) }
	}
	ticks := make(plot.ConstantTicks, len(values))
	for i, v := range values {
		ticks[i] = plot.Tick{Value: v, Label: format(v)}
	}
	to.Tick.Marker = ticks
}

// linearTicks returns at most eight round values that enclose a range. The plot
// library's own leave the ends of an axis unlabelled.
func linearTicks(low, high float64) (ticks []float64) {
	if high == low {
		high++
	}
	gap := (high - low) / 6
	gap = slices.Max(logTicks(gap, gap))
	for i := math.Floor(low / gap); len(ticks) == 0 || ticks[len(ticks)-1] < high-gap/20; i++ {
		ticks = append(ticks, i*gap)
	}
	return ticks
}

// logTicks returns round values that enclose a range: powers of ten or, over a
// short range, 2 and 5 times them too.
func logTicks(low, high float64) (ticks []float64) {
	steps := []float64{1}
	if high < 200*low {
		steps = []float64{1, 2, 5}
	}
	for power := int(math.Floor(math.Log10(low))); ; power++ {
		for _, step := range steps {
			tick := step * math.Pow10(max(power, 0)) / math.Pow10(max(-power, 0))
			if tick <= low {
				ticks = ticks[:0]
			}
			if ticks = append(ticks, tick); tick >= high {
				return ticks
			}
		}
	}
}
