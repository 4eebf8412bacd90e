package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/asets"
)

var asetsStyles = [asets.Policies]style{asets.ASETS: styles[0], asets.EDF: styles[1], asets.SRPT: styles[2], asets.LS: styles[3], asets.FCFS: styles[4]}

// ASETS reports the ASETS paper's experiment.
func ASETS(result *asets.Result) *Report {
	c := result.Config
	cost := "average tardiness"
	setting := fmt.Sprintf("One preemptive server, and lengths that are known: Zipf(%v) from %d to %d. Each figure is the mean of %s of %s, with seed %d.",
		c.Alpha, c.MinLength, c.MaxLength, count(c.Runs, "run", "runs"), count(c.Transactions, "transaction", "transactions"), c.Seed)
	if c.Hard {
		cost = "share dropped"
		setting += " Deadlines are hard: a transaction is dropped once it cannot meet its own. That leaves ASETS no late work to order by length, so it is EDF."
	}
	if c.Updates > 0 {
		setting += fmt.Sprintf(" Updates are %s of transactions. Each transaction locks one of %s, and aborts any preempted one that conflicts.",
			percent(c.Updates), count(c.Items, "item", "items"))
	}
	r := &Report{title: "The ASETS experiment: " + cost, sections: []section{{text: []string{setting}}}}
	for _, sweep := range result.Sweeps {
		r.sections = append(r.sections, asetsSection(sweep, cost))
	}
	r.csv, r.json = asetsData(result)
	return r
}

func asetsSection(sweep asets.Sweep, cost string) section {
	s := section{heading: "kmax = " + exact(sweep[0].KMax), table: &grid{Head: []string{"utilization"}}}
	for p := range asets.Policies {
		s.table.Head = append(s.table.Head, p.String())
	}
	s.table.Head = append(s.table.Head, "ASETS/EDF", "ASETS/SRPT")
	var costs []sim.Estimate
	best := sweep[0]
	for _, point := range sweep {
		row := []cell{{Text: utilization(point.Utilization)}}
		for _, e := range point.Cost {
			row = append(row, estimate(e, threeDigits))
		}
		ratio := func(x float64) string { return fmt.Sprintf("%.3f", x) }
		s.table.Rows = append(s.table.Rows, append(row, estimate(point.OverEDF, ratio), estimate(point.OverSRPT, ratio)))
		costs = append(costs, point.Cost[:]...)
		if point.Gain() > best.Gain() {
			best = point
		}
	}
	summary := "ASETS is nowhere under both EDF and SRPT."
	if best.Gain() > 0 {
		summary = fmt.Sprintf("ASETS gains most at utilization %s, where it is %s under the better of EDF and SRPT.", utilization(best.Utilization), percent(best.Gain()))
	}
	if crossover, ok := sweep.Crossover(); ok {
		summary += fmt.Sprintf(" SRPT overtakes EDF at %.2f.", crossover)
	}
	s.text, s.notes, s.charts = []string{summary}, widestInterval(costs), asetsCharts(sweep, cost)
	return s
}

// asetsCharts draws the paper's Figures 3 and 4, and one of 5 to 8, for any kmax.
func asetsCharts(sweep asets.Sweep, cost string) (charts []chart) {
	kmax := exact(sweep[0].KMax)
	add := func(name, title string, y axis, points asets.Sweep, lines ...series) {
		x := axis{label: "utilization", format: utilization}
		for i := 0; i < len(points) && len(points) <= 12; i++ {
			x.ticks = append(x.ticks, points[i].Utilization)
		}
		charts = append(charts, chart{"asets-kmax" + kmax + "-" + name, title + ", kmax = " + kmax, x, y, lines})
	}
	line := func(name string, style style, points asets.Sweep, y func(asets.Point) sim.Estimate) series {
		s := series{name: name, style: style}
		for _, p := range points {
			s.points = append(s.points, point{p.Utilization, y(p)})
		}
		return s
	}

	half := len(sweep)
	if i := slices.IndexFunc(sweep, func(p asets.Point) bool { return p.Utilization > 0.5 }); i >= 0 {
		half = i
	}
	for i, points := range []asets.Sweep{sweep[:half], sweep[half:]} {
		if len(points) == 0 {
			continue
		}
		var lines []series
		for p := range asets.Policies {
			lines = append(lines, line(p.String(), asetsStyles[p], points, func(at asets.Point) sim.Estimate { return at.Cost[p] }))
		}
		level := [...]string{"Low", "High"}[i]
		// The policies lie too far apart for a linear axis, unless one costs nothing.
		y := axis{label: cost, log: !slices.ContainsFunc(points, func(p asets.Point) bool {
			return slices.ContainsFunc(p.Cost[:], func(e sim.Estimate) bool { return e.Mean == 0 })
		})}
		add(strings.ToLower(level), level+" utilization", y, points, lines...)
	}
	add("normalized", "ASETS against EDF and SRPT", axis{label: "ratio of " + cost, include: []float64{0, 1}}, sweep,
		line("ASETS / EDF", asetsStyles[asets.EDF], sweep, func(p asets.Point) sim.Estimate { return p.OverEDF }),
		line("ASETS / SRPT", asetsStyles[asets.SRPT], sweep, func(p asets.Point) sim.Estimate { return p.OverSRPT }))
	return charts
}

// utilization writes 1 as 1.0, so that it lines up with 0.9.
func utilization(u float64) string {
	if s := exact(u); strings.Contains(s, ".") {
		return s
	}
	return exact(u) + ".0"
}

type asetsJSON struct {
	Config asets.Config     `json:"config"`
	Metric string           `json:"metric"`
	Points []asetsPointJSON `json:"points"`
}

type asetsPointJSON struct {
	KMax        float64      `json:"kmax"`
	Utilization float64      `json:"utilization"`
	FCFS        sim.Estimate `json:"fcfs"`
	LS          sim.Estimate `json:"ls"`
	EDF         sim.Estimate `json:"edf"`
	SRPT        sim.Estimate `json:"srpt"`
	ASETS       sim.Estimate `json:"asets"`
	OverEDF     sim.Estimate `json:"asets_over_edf"`
	OverSRPT    sim.Estimate `json:"asets_over_srpt"`
}

func asetsData(result *asets.Result) ([][]string, asetsJSON) {
	rows := [][]string{{"kmax", "utilization", "fcfs", "ls", "edf", "srpt", "asets"}}
	data := asetsJSON{Config: result.Config, Metric: "average_tardiness"}
	if result.Config.Hard {
		data.Metric = "share_dropped"
	}
	for _, p := range slices.Concat(result.Sweeps...) {
		row := []string{exact(p.KMax), utilization(p.Utilization)}
		for _, e := range p.Cost {
			row = append(row, significant(e.Mean, 5))
		}
		rows = append(rows, row)
		data.Points = append(data.Points, asetsPointJSON{
			p.KMax, p.Utilization, p.Cost[asets.FCFS], p.Cost[asets.LS], p.Cost[asets.EDF], p.Cost[asets.SRPT], p.Cost[asets.ASETS], p.OverEDF, p.OverSRPT,
		})
	}
	return rows, data
}
