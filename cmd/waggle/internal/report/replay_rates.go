package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

var replayStyles = [replay.Policies]style{
	replay.Waggle: styles[0], replay.EDF: styles[1], replay.SRPT: styles[2], replay.NoQueue: baselineStyle,
	replay.FIFO:   {color: styles[3].color, glyph: styles[3].glyph, dashed: true},
	replay.ByHand: {color: styles[0].color, dashed: true},
}

// perRequest estimates a mean over a run's requests from its sum in each stretch.
func perRequest(run *replay.Run, sums *[forecast.Batches]float64) sim.Estimate {
	sum, margin := forecast.Total(sums)
	return sim.Estimate{Mean: sum / float64(run.Requests), Margin: margin / float64(run.Requests)}
}

func lateShare(run *replay.Run) sim.Estimate     { return perRequest(run, &run.Stretches.Late) }
func meanTardiness(run *replay.Run) sim.Estimate { return perRequest(run, &run.Stretches.Tardiness) }

// rateSections set out every policy at other rates than the log's.
func rateSections(r *replay.Result) []section {
	late := rateSection(r, "Share of requests late, by rate", percent, lateShare)
	tardiness := rateSection(r, "Mean tardiness, by rate", seconds, meanTardiness)
	c := &late.charts[0]
	c.name, c.y = "replay-late", axis{label: "share late", log: true, floor: 1e-4, include: []float64{1e-4, 1}, format: func(share float64) string {
		if share <= 1e-4 {
			return "≤ 0.01%"
		}
		return exact(100*share) + "%"
	}}
	limit := sim.Estimate{Mean: replay.LateLimit + float64(r.Hopeless)/float64(r.Requests)}
	c.series = append(c.series, series{"the limit", referenceStyle, []point{{r.Rungs[0].Rate, limit}, {r.Rungs[len(r.Rungs)-1].Rate, limit}}})
	c = &tardiness.charts[0]
	c.name, c.y = "replay-tardiness", axis{label: "mean tardiness", log: true, floor: 1e-5, include: []float64{1e-5, 1e-2}, format: func(s float64) string {
		if s <= 1e-5 {
			return "≤ 10µs"
		}
		return time.Duration(math.Round(s * 1e9)).String()
	}}
	tardiness.notes = refusals(r)
	return []section{limitsSection(r), late, tardiness}
}

func limitsSection(r *replay.Result) section {
	s := section{
		heading: "Traffic taken before the crowd makes 1% of requests late",
		table:   &grid{Head: []string{"policy", "times this log's", "against no queue", "load", "setting"}},
	}
	base := r.Limits[replay.NoQueue].Rate
	for p, l := range r.Limits {
		var gain, load, gate string
		if base > 0 && l.Rate > 0 && l.Gate != nil {
			gain = fmt.Sprintf("%+.0f%%", 100*(l.Rate/base-1))
		}
		if l.Full {
			load = "full"
		} else if l.Rate > 0 {
			load = percent(l.Rate * r.Load)
		}
		switch replay.Policy(p) {
		case replay.NoQueue:
		case replay.Waggle:
			gate = "none"
		case replay.ByHand:
			gate = handFlags(l.Gate)
		default:
			gate = fmt.Sprint("level ", l.Gate.Level)
		}
		s.table.Rows = append(s.table.Rows, []cell{{Text: replay.Policy(p).String()}, {Text: limitRate(l)}, {Text: gain}, {Text: load}, {Text: gate}})
	}
	return s
}

// rateSection sets out one measure for every rate and policy, as a table and a chart.
func rateSection(r *replay.Result, heading string, format func(float64) string, measure func(*replay.Run) sim.Estimate) section {
	const mostTicks = 9
	s := section{heading: heading, table: &grid{Head: []string{"rate", "load"}}}
	c := chart{title: heading, x: axis{label: "traffic, as a multiple of the log's", log: true, format: multiple}}
	for p := range replay.Policies {
		s.table.Head = append(s.table.Head, p.String())
		c.series = append(c.series, series{name: p.String(), style: replayStyles[p]})
	}
	for _, rung := range r.Rungs {
		row := []cell{{Text: multiple(rung.Rate)}, {Text: percent(rung.Rate * r.Load)}}
		for p, run := range rung.Runs {
			row = append(row, estimate(measure(&run), format))
			c.series[p].points = append(c.series[p].points, point{rung.Rate, measure(&run)})
		}
		s.table.Rows = append(s.table.Rows, row)
		if fraction, power := math.Frexp(rung.Rate); fraction == 0.5 && (power-1)%(len(r.Rungs)/mostTicks+1) == 0 {
			c.x.ticks = append(c.x.ticks, rung.Rate)
		}
	}
	s.charts = []chart{c}
	return s
}

func refusals(r *replay.Result) (notes []string) {
	for _, rung := range r.Rungs {
		var shares []string
		for p, run := range rung.Runs {
			if run.Refused > 0 {
				shares = append(shares, fmt.Sprintf("%v %s", replay.Policy(p), percent(float64(run.Refused)/float64(run.Requests))))
			}
		}
		if shares != nil {
			notes = append(notes, fmt.Sprintf("Refused at %s: %s.", multiple(rung.Rate), strings.Join(shares, ", ")))
		}
	}
	if notes == nil {
		return nil
	}
	return append(notes, "A gate refuses after 30 s, and anything refuses past 65,536 requests. A refusal counts with the tardiness that it had by then, which flatters whoever refuses.")
}
