package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

var replayStyles = [replay.Policies]style{
	replay.Waggle: styles[0], replay.EDF: styles[1], replay.SRPT: styles[2], replay.NoQueue: styles[4],
	replay.FIFO:   {styles[3].color, styles[3].glyph, true}, // dashed, as it often overlaps the line for no queue
	replay.ByHand: {styles[0].color, nil, true},
}

// Replay reports the replay of a log. If the user did not describe the back
// end, backendGuessed has the report say so.
func Replay(log *replay.Log, result *replay.Result, backendGuessed bool) *Report {
	summary, assumed := verdict(result), assumptions(log, result, backendGuessed)
	late := rateSection(result, "Share of requests late", percent, func(run replay.Run) sim.Estimate { return run.LateShares })
	tardiness := rateSection(result, "Mean tardiness", seconds, func(run replay.Run) sim.Estimate { return run.Tardiness })

	c := &late.charts[0]
	c.name, c.y = "replay-late", axis{label: "share late", log: true, floor: 1e-4, include: []float64{1e-4, 1}, format: func(share float64) string {
		if share <= 1e-4 {
			return "≤ 0.01%"
		}
		return exact(100*share) + "%"
	}}
	limit := sim.Estimate{Mean: replay.LateLimit}
	c.series = append(c.series, series{"the limit", referenceStyle, []point{{result.Rungs[0].Rate, limit}, {result.Rungs[len(result.Rungs)-1].Rate, limit}}})
	c = &tardiness.charts[0]
	c.name, c.y = "replay-tardiness", axis{label: "mean tardiness", log: true, floor: 1e-5, include: []float64{1e-5, 1e-2}, format: func(s float64) string {
		if s <= 1e-5 {
			return "≤ 10µs"
		}
		return time.Duration(math.Round(s * 1e9)).String()
	}}
	tardiness.notes = refusals(result)

	r := &Report{title: "Replay on " + result.Backend.String(), sections: []section{
		{text: summary}, limitsSection(result), late, tardiness, classesSection(result), {heading: "What this rests on", text: assumed},
	}}
	if text := learned(result); text != nil {
		r.sections = slices.Insert(r.sections, len(r.sections)-1, section{heading: "What Waggle learned", text: text})
	}
	if r.warnings = skippedLines(log); result.Verdict == replay.CannotTell {
		r.warnings = slices.Concat(summary, r.warnings)
	}
	r.csv, r.json = replayRows(result), replayData(log, result, summary, assumed)
	return r
}

func limitsSection(r *replay.Result) section {
	s := section{
		heading: "Traffic taken before 1% of requests are late",
		table:   &grid{Head: []string{"policy", "times this log's", "against no queue", "load", "gate"}},
	}
	base := r.Limits[replay.NoQueue].Rate
	for p, l := range r.Limits {
		gain, load := "", percent(l.Rate*r.Load)
		if base > 0 && l.Gate != nil {
			gain = fmt.Sprintf("%+.0f%%", 100*(l.Rate/base-1))
		}
		if l.Full {
			load = "full"
		}
		s.table.Rows = append(s.table.Rows, []cell{{Text: replay.Policy(p).String()}, {Text: limitRate(l)}, {Text: gain}, {Text: load}, {Text: setting(l.Gate)}})
	}
	return s
}

// rateSection sets out one measure for every rate and policy, as a table and a chart.
func rateSection(r *replay.Result, heading string, format func(float64) string, measure func(replay.Run) sim.Estimate) section {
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
			row = append(row, estimate(measure(run), format))
			c.series[p].points = append(c.series[p].points, point{rung.Rate, measure(run)})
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

// classesSection shows the busiest classes, and the busiest of those that lose.
func classesSection(r *replay.Result) section {
	const busiest, moreLosers = 12, 6
	s := section{
		heading: "Classes at " + multiple(r.Compare.Rate) + ": no queue → Waggle",
		table:   &grid{Head: []string{"class", "requests", "length", "late", "mean response", "with Waggle"}},
	}
	effects := map[replay.Effect]int{}
	for _, i := range classOrder(r) {
		effect := r.Effect(i)
		effects[effect] += r.Classes[i].Requests
		if shown := len(s.table.Rows); shown >= busiest && (effect != replay.Loses || shown >= busiest+moreLosers) {
			continue
		}
		class, without, with := r.Classes[i], r.Compare.Runs[replay.NoQueue].Classes[i], r.Compare.Runs[replay.Waggle].Classes[i]
		s.table.Rows = append(s.table.Rows, []cell{
			{Text: class.Name},
			{Text: grouped(class.Requests)},
			{Text: seconds(class.Length.Seconds())},
			{Text: percent(without.LateShare()) + " → " + percent(with.LateShare())},
			{Text: seconds(without.MeanResponse().Seconds()) + " → " + seconds(with.MeanResponse().Seconds())},
			{Text: string(effect)},
		})
	}
	share := func(e replay.Effect) string { return percent(float64(effects[e]) / float64(r.Requests)) }
	s.text = []string{fmt.Sprintf("%s of requests are in classes that win, and %s in classes that lose.", share(replay.Wins), share(replay.Loses))}
	if hidden := len(r.Classes) - len(s.table.Rows); hidden > 0 {
		s.notes = []string{fmt.Sprintf("--format json has the other %s.", count(hidden, "class", "classes"))}
	}
	return s
}

// learned names the busiest classes that Waggle split, and those that it could not predict.
func learned(r *replay.Result) (paragraphs []string) {
	const most = 12
	var splits, unpredictable []string
	for _, i := range classOrder(r) {
		l := r.Compare.Runs[replay.Waggle].Learned[i]
		if len(l.SplitBy) > 0 {
			splits = append(splits, fmt.Sprintf("%s is split by %s.", r.Classes[i].Name, strings.Join(l.SplitBy, ", ")))
		}
		if l.Unpredictable {
			unpredictable = append(unpredictable, r.Classes[i].Name+" stays unpredictable.")
		}
	}
	paragraphs = slices.Concat(splits[:min(len(splits), most)], unpredictable[:min(len(unpredictable), most)])
	if max(len(splits), len(unpredictable)) > most {
		paragraphs = append(paragraphs, "--format json has the other classes.")
	}
	if unpredictable != nil {
		paragraphs = append(paragraphs, "Lengths in an unpredictable class vary as if at random, so ordering gains little there until a class or a feature tells its requests apart.")
	}
	return paragraphs
}

// classOrder returns the indexes of the classes, busiest first.
func classOrder(r *replay.Result) []int {
	order := make([]int, len(r.Classes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.Classes[b].Requests, r.Classes[a].Requests) })
	return order
}
