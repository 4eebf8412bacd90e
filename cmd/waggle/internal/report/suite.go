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
	var checks, missed int
	for _, row := range result.Rows {
		if n := len(r.sections); n == 0 || r.sections[n-1].heading != string(row.Promise) {
			head := []string{"scenario", "size", "measure", "Waggle", "target", "against", ""}
			r.sections = append(r.sections, section{heading: string(row.Promise), table: &grid{Head: head}})
		}
		table := r.sections[len(r.sections)-1].table
		name, size := row.Scenario, strconv.Itoa(row.Capacity)
		for _, check := range row.Checks {
			r.csv = append(r.csv, checkRecord(row.Scenario, row.Capacity, check))
			if checks++; !check.Met() {
				missed++
			} else if check.Measure == suite.Refusals {
				continue
			}
			table.Rows = append(table.Rows, append(cells(name, size), checkCells(check)...))
			name, size = "", ""
		}
	}
	if checks > 0 {
		lead := fmt.Sprintf("It met %s of %s targets. A run lasts %s, and a row pools %s or, on a back end under 16, more. The seed is %d. Refusals are listed only where there were any.",
			grouped(checks-missed), grouped(checks), seconds(c.Duration.Seconds()), count(c.Runs, "run", "runs"), c.Seed)
		r.sections = slices.Insert(r.sections, 0, section{text: []string{lead}})
	}
	if len(result.Cases) > 0 {
		r.sections = append(r.sections, searchSections(result.Cases, c.Seed)...)
	}
	r.json = suiteJSON{c.Duration.Seconds(), c.Runs, c.Seed, result.Rows, r.addCases(result.Cases)}
	return r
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
	case suite.Tardiness, suite.Recovery:
		format = seconds
	case suite.Refusals:
		format = func(n float64) string { return grouped(int(n)) }
	default:
	}
	target, against, mark := "≤ ", "", ""
	if c.Measure.MoreIsBetter() {
		target = "≥ "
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
	return cells(string(c.Measure), format(c.Got), target+format(c.Bound), against, mark)
}

var checkColumns = []string{"scenario", "capacity", "measure", "waggle", "bound", "rival", "against", "met"}

func checkRecord(scenario string, capacity int, c suite.Check) []string {
	return []string{
		scenario, strconv.Itoa(capacity), string(c.Measure), significant(c.Got, 5), significant(c.Bound, 5),
		string(c.Rival), significant(c.Against, 5), strconv.FormatBool(c.Met()),
	}
}
