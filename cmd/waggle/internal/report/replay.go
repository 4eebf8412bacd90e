package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

// Replay reports the replay of a log. With no verdict, it has only what was logged.
func Replay(log *replay.Log, result *replay.Result) *Report {
	summary, assumed := verdict(result), assumptions(log, result)
	r := &Report{title: "Replay of " + inputs(log), warnings: skippedLines(log), sections: []section{{text: summary}}}
	var advice section
	if result.Verdict == forecast.CannotTell {
		r.sections, r.warnings = append(r.sections, loggedSection(result)), slices.Concat(summary, r.warnings)
	} else {
		advice = adviceSection(result)
		r.sections = append(r.sections, classesSection(log, result), advice)
		if result.Rungs != nil {
			r.sections = append(r.sections, rateSections(result)...)
		}
		r.sections = append(r.sections, section{heading: "What Waggle learned", text: learned(result)})
	}
	r.sections = append(r.sections, section{heading: "What this rests on", text: assumed}, section{heading: "Words", text: glossary(result)})
	r.sections = slices.DeleteFunc(r.sections, func(s section) bool { return s.text == nil && s.table == nil })
	r.csv, r.json = replayRows(result), replayData(log, result, summary, assumed, advice.code)
	return r
}

func inputs(log *replay.Log) string {
	const most = 3
	if others := len(log.Inputs) - most; others > 0 {
		return strings.Join(log.Inputs[:most], ", ") + " and " + count(others, "other file", "other files")
	}
	return strings.Join(log.Inputs, ", ")
}

// busiest is how many classes a table shows.
const busiest = 12

func otherClasses(r *replay.Result, shown int) []string {
	if len(r.Classes) == shown {
		return nil
	}
	return []string{fmt.Sprintf("--format json has the other %s.", count(len(r.Classes)-shown, "class", "classes"))}
}

// loggedSection has what any log shows, however short.
func loggedSection(r *replay.Result) section {
	s := section{heading: "What the log shows", table: &grid{Head: []string{"class", "requests", "mean duration", "share of all the time"}}}
	for _, i := range classOrder(r)[:min(len(r.Classes), busiest)] {
		c := r.Classes[i]
		s.table.Rows = append(s.table.Rows, []cell{
			{Text: c.Name}, {Text: grouped(c.Requests)}, {Text: seconds(c.Service.Seconds() / float64(c.Requests))},
			{Text: percent(float64(c.Service) / float64(max(r.Service, 1)))},
		})
	}
	s.notes = otherClasses(r, len(s.table.Rows))
	return s
}

// classesSection shows the busiest classes, and the busiest of those that pay.
func classesSection(log *replay.Log, r *replay.Result) section {
	const morePayers = 6
	s := section{
		heading: "Who gains and who pays: without Waggle → with it",
		table:   &grid{Head: []string{"class", "requests", "length", "late", "mean latency", "effect"}},
		charts:  []chart{timeline(log, r)},
	}
	add := func(name string, length time.Duration, c *forecast.Change) {
		effect := string(c.Effect)
		if !c.Sure {
			effect = "probably " + effect
		}
		s.table.Rows = append(s.table.Rows, []cell{
			{Text: name}, {Text: grouped(c.Without.Requests)}, {Text: seconds(length.Seconds())},
			{Text: percent(c.Without.LateShare()) + " → " + percent(c.With.LateShare())},
			{Text: seconds(c.Without.MeanResponse().Seconds()) + " → " + seconds(c.With.MeanResponse().Seconds())},
			{Text: effect},
		})
	}
	effects := map[forecast.Effect]int{}
	for _, i := range classOrder(r) {
		class, change := r.Classes[i], &r.ByClass[i]
		effects[change.Effect] += class.Requests
		if shown := len(s.table.Rows); shown < busiest || change.Effect == forecast.Pays && shown < busiest+morePayers {
			add(class.Name, class.Length, change)
		}
	}
	s.notes = otherClasses(r, len(s.table.Rows))
	add("all classes", r.Work/time.Duration(r.Requests), &r.Overall)
	share := func(e forecast.Effect) string { return percent(float64(effects[e]) / float64(r.Requests)) }
	s.text = []string{fmt.Sprintf("%s of requests are in classes that gain, and %s in classes that pay.", share(forecast.Gains), share(forecast.Pays))}
	return s
}

// timeline plots the late share of each stretch of the log, at its middle request.
func timeline(log *replay.Log, r *replay.Result) chart {
	unit, name := time.Second, "seconds"
	if r.Span > 3*time.Hour {
		unit, name = time.Hour, "hours"
	} else if r.Span > 10*time.Minute {
		unit, name = time.Minute, "minutes"
	}
	line := func(p replay.Policy, run *replay.Run) series {
		s := series{name: p.String(), style: replayStyles[p]}
		for i, late := range run.Stretches.Late {
			from, to := forecast.Batch(i, r.Requests)
			s.points = append(s.points, point{float64(log.Requests[(from+to)/2].Start) / float64(unit), sim.Estimate{Mean: 100 * late / float64(to-from)}})
		}
		return s
	}
	return chart{
		name: "replay-timeline", title: "Requests late, through the log",
		x: axis{label: name + " from its start", include: []float64{0}}, y: axis{label: "per cent late", include: []float64{0}},
		series: []series{line(replay.NoQueue, &r.Without), line(replay.Waggle, &r.With)},
	}
}

// learned names the busiest classes that Waggle split, and those that it could not predict.
func learned(r *replay.Result) (paragraphs []string) {
	const most = 12
	var splits, unpredictable []string
	for _, i := range classOrder(r) {
		l := r.With.Learned[i]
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
