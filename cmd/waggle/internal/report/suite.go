package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/waggle/waggle/sim/suite"
)

// Suite reports how a gate with no settings met its targets.
func Suite(result *suite.Result) *Report {
	c := result.Config
	r := &Report{title: "A gate with no settings, beside its targets", csv: [][]string{checkColumns}}
	var all score
	for rows := result.Rows; len(rows) > 0; {
		n := 1
		for n < len(rows) && rows[n].Promise == rows[0].Promise {
			n++
		}
		r.sections = append(r.sections, promiseSection(rows[:n]))
		rows = rows[n:]
	}
	for _, row := range result.Rows {
		all.add(row.Checks)
		for _, check := range row.Checks {
			r.csv = append(r.csv, checkRecord(row.Scenario, row.Capacity, check))
		}
	}
	if all.checks > 0 {
		method := fmt.Sprintf("A run lasts %s, unless its row has a size of its own. A row pools %s or, for most on a back end under 16, more. The seed is %d. Refusals are listed only where there were any.",
			seconds(c.Duration.Seconds()), count(c.Runs, "run", "runs"), c.Seed)
		r.sections = slices.Insert(r.sections, 0, section{text: []string{fmt.Sprintf("It met %v targets.", all), method}})
	}
	if len(result.Cases) > 0 {
		r.sections = append(r.sections, searchSections(result.Cases, c.Seed)...)
	}
	r.json = suiteJSON{c.Duration.Seconds(), c.Runs, c.Seed, result.Rows, r.addCases(result.Cases)}
	return r
}

// A score counts the checks that are met.
type score struct{ met, checks int }

func (s *score) add(checks []suite.Check) {
	for _, c := range checks {
		if s.checks++; c.Met() {
			s.met++
		}
	}
}

func (s score) String() string { return grouped(s.met) + " of " + grouped(s.checks) }

// promiseSection shows the rows of one promise.
func promiseSection(rows []suite.Row) section {
	var met score
	for _, row := range rows {
		met.add(row.Checks)
	}
	s := section{heading: fmt.Sprintf("%s: %v met", rows[0].Promise, met)}
	if rows[0].Promise == suite.Services {
		s.table = serviceTable(rows)
		s.notes = []string{"Failures are shares of all requests, and may exceed those with no queue by 0.1 points. The others are ratios to no queue: " +
			"mean latency may be 1.25 times, the worst class's mean 3 times, and the p99 of a route that shares nothing with the trouble 1.1 times plus 0.5 ms. " +
			"A ! marks each figure that misses."}
		return s
	}
	s.table = &grid{Head: []string{"scenario", "size", "measure", "Waggle", "target", "against", ""}}
	for _, row := range rows {
		name, size := row.Scenario, strconv.Itoa(row.Capacity)
		for _, check := range row.Checks {
			if !check.Met() || check.Measure != suite.Refusals {
				s.table.Rows = append(s.table.Rows, append(cells(name, size), checkCells(check)...))
				name, size = "", ""
			}
		}
	}
	return s
}

// serviceTable has one line for each row, as all have the same checks.
func serviceTable(rows []suite.Row) *grid {
	g := &grid{Head: []string{"service", "failures", "no queue", "latency", "class", "p99", ""}}
	columns := map[suite.Measure]int{suite.Failures: 1, suite.Latency: 3, suite.ClassLatency: 4, suite.BystanderP99: 5}
	for _, row := range rows {
		line := make([]string, len(g.Head))
		line[0] = row.Scenario
		for _, c := range row.Checks {
			figure := &line[columns[c.Measure]]
			if c.Measure == suite.Failures {
				*figure, line[2] = percent(c.Got), percent(c.Against)
			} else if c.Against > 0 {
				*figure = threeDigits(c.Got/c.Against) + "×"
			}
			if !c.Met() {
				*figure, line[len(line)-1] = "!"+*figure, "MISS"
			}
		}
		g.Rows = append(g.Rows, cells(line...))
	}
	return g
}

type suiteJSON struct {
	Duration float64     `json:"duration_seconds"`
	Runs     int         `json:"runs"`
	Seed     uint64      `json:"seed"`
	Rows     []suite.Row `json:"rows"`
	Cases    []caseJSON  `json:"cases"`
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}

func checkCells(c suite.Check) []cell {
	format := percent
	switch c.Measure {
	case suite.Tardiness, suite.Recovery, suite.Latency, suite.ClassLatency, suite.BystanderP99:
		format = seconds
	case suite.Decisions:
		format = func(n float64) string { return fmt.Sprintf("%.1f/min", n) }
	case suite.Refusals:
		format = func(n float64) string { return grouped(int(n)) }
	default:
	}
	target, against, mark := "≤ ", "", ""
	if c.Measure.MoreIsBetter() {
		target = "≥ "
	} else if c.Measure == suite.Decisions {
		target = "< "
	}
	measure := string(c.Measure)
	if c.Class != "" {
		measure += " of " + c.Class
	}
	switch {
	case c.Setting != "":
		against = c.Setting + ": " + format(c.Against)
	case c.Rival != "":
		against = string(c.Rival) + ": " + format(c.Against)
	}
	if !c.Met() {
		mark = "MISS"
	}
	return cells(measure, format(c.Got), target+format(c.Bound), against, mark)
}

var checkColumns = []string{"scenario", "capacity", "measure", "waggle", "bound", "rival", "against", "met"}

func checkRecord(scenario string, capacity int, c suite.Check) []string {
	return []string{
		scenario, strconv.Itoa(capacity), string(c.Measure), significant(c.Got, 5), significant(c.Bound, 5),
		string(c.Rival), significant(c.Against, 5), strconv.FormatBool(c.Met()),
	}
}
