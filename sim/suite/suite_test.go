//go:build !race

package suite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/sim/internal/trial"
)

// knownMisses are the targets that the gate misses in these short runs. Each
// has the weaker bound that it does hold, as a multiple of the target's.
var knownMisses = map[string]float64{
	"mix, sharing, 2: tardiness against no queue":             1.2,
	"mix at sigma 1, sharing, 2: tardiness against no queue":  1.25,
	"mix at sigma 1, sharing, 8: tardiness against no queue":  1.15,
	"twelve gates, sharing, 2: tardiness against no queue":    1.6,
	"twelve gates, first come, 2: tardiness against no queue": 1.5,
	"load 2, mix, sharing, 2: on-time work":                   0.9,
	"load 2, mix, cancelled, sharing, 2: on-time work":        0.9,
}

// playRows plays a short run of the chosen scenarios.
func playRows(t *testing.T, chosen func(scenario) bool) []Row {
	var names []string
	for _, s := range scenarios() {
		if chosen(s) {
			names = append(names, regexp.QuoteMeta(s.name))
		}
	}
	only := regexp.MustCompile("^(" + strings.Join(names, "|") + ")$")
	result, err := Run(t.Context(), Config{Only: only, Capacities: []int{2, 8}, Duration: 20 * time.Second, Runs: 1, Seed: 1}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return result.Rows
}

func TestTargetsAreMetOrKnownMissesHoldAWeakerBound(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, row := range playRows(t, func(s scenario) bool { return s.backend.Capacity == 0 }) {
		for _, check := range row.Checks {
			name := fmt.Sprintf("%s, %d: %s", row.Scenario, row.Capacity, check.Measure)
			if check.Rival != "" {
				name += " against " + string(check.Rival)
			}
			seen[name] = true
			weaker, factor := check, knownMisses[name]
			weaker.Bound *= factor
			switch {
			case check.Met() && factor != 0:
				t.Logf("%q is met now: take it off the list", name)
			case check.Met():
			case factor != 0 && weaker.Met():
				t.Logf("known miss: %q is %.2f times its target", name, check.Got/check.Bound)
			default:
				t.Errorf("%q is %.3g, or %.2f times its target", name, check.Got, check.Got/check.Bound)
			}
		}
	}
	for name := range knownMisses {
		if !seen[name] {
			t.Errorf("no check is named %q", name)
		}
	}
}

// The target is that none is missed. This keeps the number from growing.
func TestServicesMissNoMoreTargets(t *testing.T) {
	t.Parallel()
	const mostMissed = 114
	missed := 0
	for _, row := range playRows(t, func(s scenario) bool { return s.promise == Services }) {
		for _, check := range row.Checks {
			if !check.Met() {
				missed++
			}
		}
	}
	if t.Logf("%d are missed", missed); missed > mostMissed {
		t.Errorf("that is more than %d", mostMissed)
	}
}

// The target is that none is harmed. This is the weaker bound that holds, for services with no features.
func TestFewRandomServicesAreHarmed(t *testing.T) {
	t.Parallel()
	const cases, mostHarmed, leastHelped = 50, 1, 15
	var harmed []int
	helped := 0
	for number := 1; number <= cases; number++ {
		d := dice{trial.Random(1, number)}
		c := drawCase(d, number)
		e := c.experiment(d)
		c.Gated, c.Ungated = e.play(unset), e.play(nil)
		if c.Harmed() {
			harmed = append(harmed, number)
		}
		if c.Ratio() < 0.9 {
			helped++
		}
		if c.Ungated.Requests == 0 || c.Gated.Requests != c.Ungated.Requests || c.Ungated.Refused+c.Ungated.TimedOut > 0 {
			t.Errorf("case %d is no fair comparison: %+v against %+v", number, c.Gated.Tally, c.Ungated.Tally)
		}
	}
	if len(harmed) > mostHarmed || helped < leastHelped {
		t.Errorf("of %d cases, %d are helped, and these are harmed: %v", cases, helped, harmed)
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, Published(), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLengthsAreLearnedFromTheRequest(t *testing.T) {
	t.Parallel()
	for _, row := range playRows(t, func(s scenario) bool { return s.promise == Lengths }) {
		for _, check := range row.Checks {
			if !check.Met() {
				t.Errorf("%s: %+v", row.Scenario, check)
			}
		}
	}
}
