package report

import (
	"strings"
	"testing"

	"github.com/waggle/waggle/sim/suite"
)

func TestSuiteMarksEveryMissAndNothingElse(t *testing.T) {
	result := &suite.Result{Config: suite.Published(), Rows: []suite.Row{{Promise: suite.NoHarm, Scenario: "a", Capacity: 2, Checks: []suite.Check{
		{Measure: suite.Tardiness, Got: 0.002, Bound: 0.001},
		{Measure: suite.LateShare, Got: 0.1, Bound: 0.1},
		{Measure: suite.OnTimeWork, Got: 0.8, Bound: 0.9},
		{Measure: suite.LongShare, Got: 0.06, Bound: 0.05},
		{Measure: suite.Refusals, Got: 1},
		{Measure: suite.Refusals},
	}}}}
	text := Suite(result).text()
	var missed []string
	for line := range strings.Lines(text) {
		if fields := strings.Fields(strings.TrimPrefix(line, " a ")); strings.HasSuffix(line, "MISS\n") {
			missed = append(missed, strings.Join(fields, " "))
		}
	}
	const want = "2 tardiness 2.00 ms ≤ 1.00 ms MISS|on-time work 80% ≥ 90% MISS|refused 1 ≤ 0 MISS"
	if strings.Join(missed, "|") != want || !strings.Contains(text, "met 3 of 6") {
		t.Errorf("got:\n%s", text)
	}
}
