package report

import (
	"fmt"
	"image/color"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/bees"
)

// Bees reports the honeybee paper's experiment.
func Bees(result *bees.Result) *Report {
	c := result.Config
	setting := fmt.Sprintf("Two stages share %d workers, and a request comes every %s on average. p is the second stage's service time over the first's. "+
		"The dance has M = %v, Tm = %s, W = %s and groups of %d. Each figure is the mean of %s of %s, with seed %d.",
		c.Workers, seconds(c.Gap.Seconds()), c.Dance.M, seconds(c.Dance.Tm.Seconds()), seconds(c.Dance.W.Seconds()), c.Dance.Group,
		count(c.Runs, "run", "runs"), count(c.Requests, "request", "requests"), c.Seed)
	if c.Flip > 0 {
		setting += fmt.Sprintf(` At "flip", p changes between 0.25 and 4 every %s.`, seconds(c.Flip.Seconds()))
	}
	r := &Report{title: "The honeybee experiment: mean sojourn time in seconds"}
	r.sections = []section{{text: []string{setting}}, timelineSection(result)}
	for _, sweep := range result.Sweeps {
		s := beesSection(result, sweep)
		if warning := overloadWarning(c, sweep.Setting); warning != "" {
			s.text, r.warnings = append(s.text, warning), append(r.warnings, warning)
		}
		r.sections = append(r.sections, s)
	}
	rows, data := beesData(result)
	data.Warnings = r.warnings
	r.csv, r.json = rows, data
	return r
}

// overloadWarning is empty unless the setting has more work than any allocation can do.
func overloadWarning(c bees.Config, s bees.Setting) string {
	const consequence = "so queues grow for as long as the run lasts, under every allocation. The figures depend on --requests, and are no steady state."
	switch {
	case s.Load >= float64(c.Workers):
		return fmt.Sprintf("Overload: a load of %v fills all %d workers, %s", s.Load, c.Workers, consequence)
	case s.Load*s.R >= float64(c.Processors):
		return fmt.Sprintf("Overload: a load of %v with r = %v fills %s, %s", s.Load, s.R, count(c.Processors, "processor", "processors"), consequence)
	}
	return ""
}

func timelineSection(result *bees.Result) section {
	s := section{
		heading: fmt.Sprintf("The dance's split over time, at load %v", result.Sweeps[0].Load),
		table:   &grid{Head: []string{"time", "p", "first stage's workers", "in proportion to load"}},
	}
	lines := []series{
		{name: "one run", style: style{color: color.NRGBA{0x9c, 0xc8, 0xe6, 0xff}}},
		{name: "mean of all runs", style: style{color: styles[0].color}},
		{name: "in proportion", style: referenceStyle},
	}
	for i, m := range result.Timeline {
		for line, y := range []sim.Estimate{{Mean: float64(m.FirstRun)}, m.Mean, {Mean: m.InProportion}} {
			lines[line].points = append(lines[line].points, point{m.Seconds, y})
		}
		if i+1 == len(result.Timeline) || result.Timeline[i+1].P != m.P {
			tenths := func(x float64) string { return fmt.Sprintf("%.1f", x) }
			s.table.Rows = append(s.table.Rows, []cell{{Text: seconds(m.Seconds)}, {Text: exact(m.P)}, estimate(m.Mean, tenths), {Text: tenths(m.InProportion)}})
		}
	}
	s.notes = []string{"Each row is the last moment before p changes."}
	s.charts = []chart{{
		"bees-split", "The split through three changes of p", axis{label: "time (s)"},
		axis{label: "workers at the first stage", include: []float64{0, float64(result.Config.Workers)}}, lines,
	}}
	return s
}

func beesSection(result *bees.Result, sweep bees.Sweep) section {
	s := section{heading: fmt.Sprintf("Load %v, r = %v, cv = %v", sweep.Load, sweep.R, sweep.CV), table: &grid{Head: []string{"p"}}}
	c := chart{
		name: fmt.Sprintf("bees-load%v-r%v", sweep.Load, sweep.R), title: s.heading,
		x: axis{label: "p: the second stage's service time over the first's", log: true, ticks: result.Config.P},
		y: axis{label: "mean sojourn time (s)"},
	}
	for i, a := range result.Allocations {
		s.table.Head = append(s.table.Head, a.Name)
		c.series = append(c.series, series{name: a.Name, style: [...]style{styles[4], styles[1], styles[0], styles[2], styles[3]}[i%len(styles)]})
	}
	s.table.Head = append(s.table.Head, "best split")

	var all []sim.Estimate
	least, most := sweep.Points[0].Sojourn[bees.SharedPool].Mean, 0.0
	for _, p := range sweep.Points {
		row := []cell{{Text: ratioName(p)}}
		for i, a := range result.Allocations {
			e := p.Sojourn[a]
			row, all = append(row, estimate(e, threeDigits)), append(all, e)
			if least, most = min(least, e.Mean), max(most, e.Mean); p.P != 0 {
				c.series[i].points = append(c.series[i].points, point{p.P, e})
			}
		}
		s.table.Rows = append(s.table.Rows, append(row, cell{Text: fmt.Sprintf("%d + %d", p.Best[0], p.Best[1])}))
	}
	if s.notes = widestInterval(all); most > 100*least && least > 0 {
		s.notes = append(s.notes, "The largest figures are queues that grow for as long as the run lasts.")
	}
	if c.y.log = most > 10*least && least > 0; !c.y.log {
		c.y.include = []float64{0}
	}
	s.charts = []chart{c}
	return s
}

func ratioName(p bees.Point) string {
	if p.P == 0 {
		return "flip"
	}
	return exact(p.P)
}

type beesJSON struct {
	Workers    int             `json:"workers"`
	Processors int             `json:"processors"`
	Gap        float64         `json:"gap_seconds"`
	Flip       float64         `json:"flip_seconds"`
	M          float64         `json:"m"`
	Tm         float64         `json:"tm_seconds"`
	W          float64         `json:"w_seconds"`
	Group      int             `json:"group"`
	Requests   int             `json:"requests"`
	Runs       int             `json:"runs"`
	Seed       uint64          `json:"seed"`
	Points     []beesPointJSON `json:"points"`
	Timeline   []bees.Moment   `json:"timeline"`
	Warnings   []string        `json:"warnings,omitempty"`
}

type beesPointJSON struct {
	bees.Setting
	P       float64                 `json:"p,omitempty"`
	Flips   bool                    `json:"flips,omitempty"`
	Best    [2]int                  `json:"best_split_workers"`
	Sojourn map[string]sim.Estimate `json:"sojourn_seconds"`
}

func beesData(result *bees.Result) ([][]string, beesJSON) {
	c := result.Config
	data := beesJSON{
		Workers: c.Workers, Processors: c.Processors, Gap: c.Gap.Seconds(), Flip: c.Flip.Seconds(),
		M: c.Dance.M, Tm: c.Dance.Tm.Seconds(), W: c.Dance.W.Seconds(), Group: c.Dance.Group,
		Requests: c.Requests, Runs: c.Runs, Seed: c.Seed, Timeline: result.Timeline,
	}
	rows := [][]string{{"load", "r", "cv", "p"}}
	for _, a := range result.Allocations {
		rows[0] = append(rows[0], a.Key)
	}
	for _, sweep := range result.Sweeps {
		for _, p := range sweep.Points {
			row, sojourn := []string{exact(sweep.Load), exact(sweep.R), exact(sweep.CV), ratioName(p)}, map[string]sim.Estimate{}
			for _, a := range result.Allocations {
				row, sojourn[a.Key] = append(row, significant(p.Sojourn[a].Mean, 5)), p.Sojourn[a]
			}
			rows = append(rows, row)
			data.Points = append(data.Points, beesPointJSON{sweep.Setting, p.P, p.P == 0, p.Best, sojourn})
		}
	}
	return rows, data
}
