package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/suite"
)

const worstShown = 10

func searchSections(cases []suite.Case, seed uint64) []section {
	ratio := func(c suite.Case) float64 { return c.Ratio() }
	later := func(c suite.Case) float64 { return 100 * (c.Gated.LateShare() - c.Ungated.LateShare()) }
	harmed, by := 0, map[suite.Measure]int{}
	for _, c := range cases {
		if c.Harmed() {
			harmed++
		}
		for _, check := range c.Checks() {
			if !check.Met() {
				by[check.Measure]++
			}
		}
	}
	lead := fmt.Sprintf("Of %s drawn at random with seed %d, %s failed a test of the \"No harm\" rows: %d by tardiness, %d by late share, %d by refusals, "+
		"%d by failures, %d by mean latency, %d by one class's latency and %d by a bystander's p99. "+
		"A ratio is the tardiness with Waggle over that with no queue, with %s added to both.",
		count(len(cases), "service", "services"), seed, grouped(harmed), by[suite.Tardiness], by[suite.LateShare], by[suite.Refusals],
		by[suite.Failures], by[suite.Latency], by[suite.ClassLatency], by[suite.BystanderP99], seconds(suite.Negligible.Seconds()))
	byRatio := worstFirst(cases, ratio)
	line := series{name: "Waggle over no queue", style: style{color: styles[0].color}}
	for i, c := range slices.Backward(byRatio) {
		line.points = append(line.points, point{100 * float64(len(cases)-i) / float64(len(cases)), sim.Estimate{Mean: c.Ratio()}})
	}
	even := series{"no change", referenceStyle, []point{{0, sim.Estimate{Mean: 1}}, {100, sim.Estimate{Mean: 1}}}}
	return []section{
		{
			heading: "The search for harm", text: []string{lead},
			table:  histogram("ratio", cases, ratio, 0.1, 0.25, 0.5, 0.9, 1.1, 1.25, 1.5, 2, 4),
			charts: []chart{{"suite-search", "Tardiness in random services", axis{label: "services, best to worst (%)"}, axis{label: "ratio", log: true}, []series{line, even}}},
		},
		{table: histogram("rise in late share, points", cases, later, -20, -10, -2, 2, 5, 10, 20)},
		{heading: "Harm by what was drawn", table: featureTable(cases)},
		{heading: "The worst by tardiness", table: caseTable(byRatio)},
		{heading: "The worst by late share", table: caseTable(worstFirst(cases, later)), notes: []string{"To see one by itself, add --case and its number."}},
	}
}

func featureTable(cases []suite.Case) *grid {
	const named = 5
	drawn, harmed := map[string]int{}, map[string][]string{}
	for _, c := range cases {
		features := c.Features
		if len(features) == 0 {
			features = []suite.Feature{{Name: "none of these"}}
		}
		for _, f := range features {
			if drawn[f.Name]++; c.Harmed() {
				harmed[f.Name] = append(harmed[f.Name], strconv.Itoa(c.Number))
			}
		}
	}
	g := &grid{Head: []string{"feature", "services", "harmed", "such as"}}
	for _, name := range slices.Sorted(maps.Keys(drawn)) {
		numbers := harmed[name]
		g.Rows = append(g.Rows, cells(name, grouped(drawn[name]), grouped(len(numbers)), strings.Join(numbers[:min(len(numbers), named)], ", ")))
	}
	return g
}

func worstFirst(cases []suite.Case, harm func(suite.Case) float64) []suite.Case {
	return slices.SortedStableFunc(slices.Values(cases), func(a, b suite.Case) int { return cmp.Compare(harm(b), harm(a)) })
}

// histogram counts the cases between each two edges, and beyond the outer ones.
func histogram(name string, cases []suite.Case, value func(suite.Case) float64, edges ...float64) *grid {
	type tally struct{ all, sharing, firstCome, batching, replicated, alone int }
	bins := make([]tally, len(edges)+1)
	for _, c := range cases {
		i, _ := slices.BinarySearch(edges, value(c))
		switch bins[i].all++; {
		case c.Alone:
			bins[i].alone++
		case c.Traffic.Replicas > 1:
			bins[i].replicated++
		case c.Backend.Kind == sim.FirstCome:
			bins[i].firstCome++
		case c.Backend.Kind == sim.Batching:
			bins[i].batching++
		default:
			bins[i].sharing++
		}
	}
	g := &grid{Head: []string{name, "services", "sharing", "first come", "batching", "all replicas", "one replica"}}
	for i, b := range bins {
		label := "over " + exact(edges[max(i-1, 0)])
		if i == 0 {
			label = "up to " + exact(edges[0])
		} else if i < len(edges) {
			label = exact(edges[i-1]) + " to " + exact(edges[i])
		}
		g.Rows = append(g.Rows, cells(label, grouped(b.all), grouped(b.sharing), grouped(b.firstCome), grouped(b.batching), grouped(b.replicated), grouped(b.alone)))
	}
	return g
}

func caseTable(cases []suite.Case) *grid {
	g := &grid{Head: []string{"case", "gates", "classes", "sigma", "tardiness", "no queue", "late", "no queue", "refused"}}
	for _, c := range cases[:min(len(cases), worstShown)] {
		row := cells(fmt.Sprintf("%d: %v", c.Number, c.Backend), gatesOf(c), strconv.Itoa(len(c.Sigmas)), fmt.Sprintf("%.1f", slices.Max(c.Sigmas)))
		g.Rows = append(g.Rows, append(row, outcomeCells(c.Gated.Tally, c.Ungated.Tally)...))
	}
	return g
}

func gatesOf(c suite.Case) string {
	if c.Alone {
		return fmt.Sprint("1 of ", c.Traffic.Replicas)
	}
	return strconv.Itoa(c.Traffic.Replicas)
}

func outcomeCells(gated, ungated sim.Tally) []cell {
	return cells(seconds(gated.MeanTardiness().Seconds()), seconds(ungated.MeanTardiness().Seconds()),
		percent(gated.LateShare()), percent(ungated.LateShare()), grouped(gated.Refused))
}

// SuiteCase reports one case of the search.
func SuiteCase(c suite.Case) *Report {
	r := &Report{title: fmt.Sprintf("Case %d of the search for harm", c.Number), csv: [][]string{checkColumns}}
	checks := &grid{Head: []string{"measure", "Waggle", "target", "against", ""}}
	for _, check := range c.Checks() {
		checks.Rows = append(checks.Rows, checkCells(check))
	}
	classes := &grid{Head: []string{"class", "a second", "length", "sigma", "target", "deadline", "tardiness", "no queue", "late", "no queue", "refused"}}
	for i, class := range c.Traffic.Classes {
		row := cells(class.Name, threeDigits(class.Rate), seconds((class.Work + class.Sleep + class.Locked).Seconds()), fmt.Sprintf("%.2f", c.Sigmas[i]), seconds(class.Within.Seconds()), seconds(class.Timeout.Seconds()))
		classes.Rows = append(classes.Rows, append(row, outcomeCells(c.Gated.Classes[i], c.Ungated.Classes[i])...))
	}
	r.sections = []section{
		{text: []string{describeCase(c)}, table: checks},
		{table: classes, notes: []string{"Rates are at load 1, or shares where clients send in a closed loop. A deadline of 0 is none. These figures are of all replicas."}},
	}
	r.json = r.addCases([]suite.Case{c})[0]
	return r
}

func describeCase(c suite.Case) string {
	var loads []string
	for _, p := range c.Traffic.Phases {
		loads = append(loads, fmt.Sprintf("%.2f for %s", p.Load, seconds(math.Min(p.For.Seconds(), c.Traffic.Duration.Seconds()))))
	}
	s := fmt.Sprintf("Back end: %v. Gates: %s. Run: %s. Load: %s.", c.Backend, gatesOf(c), seconds(c.Traffic.Duration.Seconds()), strings.Join(loads, ", then "))
	if c.Unstated {
		s += " The gates are told no targets."
	}
	sentences := []string{s}
	for _, f := range c.Features {
		sentences = append(sentences, fmt.Sprintf("%s%s: %s.", strings.ToUpper(f.Name[:1]), f.Name[1:], f.Detail))
	}
	return strings.Join(sentences, " ")
}

type caseJSON struct {
	Number  int           `json:"number"`
	Service string        `json:"service"`
	Ratio   float64       `json:"ratio"`
	Checks  []suite.Check `json:"checks"`
}

// addCases adds cases to the CSV, and returns them for the JSON.
func (r *Report) addCases(cases []suite.Case) []caseJSON {
	data := []caseJSON{}
	for _, c := range cases {
		data = append(data, caseJSON{c.Number, describeCase(c), c.Ratio(), c.Checks()})
		for _, check := range c.Checks() {
			r.csv = append(r.csv, checkRecord(fmt.Sprint("case ", c.Number), c.Backend.Capacity, check))
		}
	}
	return data
}
