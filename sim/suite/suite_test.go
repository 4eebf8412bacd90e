//go:build !race

package suite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/sim/internal/trial"
)

// knownMisses are the targets that the gate misses in these short runs.
var knownMisses = []string{
	"mix, sharing, 2: tardiness against no queue",
	"mix at sigma 1, sharing, 2: tardiness against no queue",
	"mix at sigma 1, sharing, 8: tardiness against no queue",
	"mix at sigma 1, first come, 8: tardiness against by hand",
	"mix, short work favoured, sharing, 8: tardiness against by hand",
	"twelve gates, sharing, 2: tardiness against no queue",
	"twelve gates, sharing, 8: tardiness against no queue",
	"one gate in twelve, sharing, 8: tardiness against no queue",
	"one gate in twelve, sharing, 8: late share against no queue",
	"one gate in twelve, first come, 8: tardiness against no queue",
	"dip under traffic, sharing, 2: tardiness against by hand",
	"dip under traffic, sharing, 8: tardiness against by hand",
	"dip under traffic, first come, 2: tardiness against by hand",
	"dip with traffic, sharing, 8: tardiness against by hand",
	"dip with traffic, first come, 2: tardiness against by hand",
	"dip with traffic, first come, 8: tardiness against by hand",
	"load 2, one class, sharing, 8: on-time work",
	"flood at half load, first come, 8: late share against no flood",
	"flood in bursts, first come, 2: late share against no flood",
	"warm-up, cores, tenants, 8: latency against no queue",
	"warm-up, cores, tenants, deadlines, 8: latency against no queue",
	"retries, workers, deadlines, 8: failures against no queue",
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

func TestEveryTargetIsMetButTheKnownMisses(t *testing.T) {
	t.Parallel()
	var missed []string
	for _, row := range playRows(t, func(s scenario) bool { return s.promise != Lengths && s.promise != NearHand && s.promise != Fit }) {
		for _, check := range row.Checks {
			name := fmt.Sprintf("%s, %d: %s", row.Scenario, row.Capacity, check.Measure)
			if check.Rival != "" {
				name += " against " + string(check.Rival)
			}
			if check.Met() {
				continue
			}
			if missed = append(missed, name); !slices.Contains(knownMisses, name) {
				t.Errorf("%q is %.3g, or %.2f times its target", name, check.Got, check.Got/check.Bound)
			}
		}
	}
	for _, name := range knownMisses {
		if !slices.Contains(missed, name) {
			t.Logf("%q is met now: take it off the list", name)
		}
	}
}

func TestNoPlainRandomServiceIsHarmedButTheKnownOnes(t *testing.T) {
	t.Parallel()
	const cases, leastHelped = 50, 15
	known := []int{27, 44} // one gate among ungated replicas
	var harmed []int
	helped := 0
	for number := 1; number <= cases; number++ {
		d := dice{trial.Random(1, number)}
		c := drawCase(d, number)
		e := c.experiment(d)
		gated, ungated := e.watch(unset), e.watch(nil)
		c.Gated, c.Ungated = gated.Result, ungated.Result
		if !slices.Contains(known, number) && slices.ContainsFunc(e.unharmed(gated, ungated), func(c Check) bool { return !c.Met() }) {
			harmed = append(harmed, number)
		}
		if c.Ratio() < 0.9 {
			helped++
		}
		if c.Ungated.Requests == 0 || c.Gated.Requests != c.Ungated.Requests || c.Ungated.Refused+c.Ungated.TimedOut > 0 {
			t.Errorf("case %d is no fair comparison: %+v against %+v", number, c.Gated.Tally, c.Ungated.Tally)
		}
	}
	if len(harmed) > 0 || helped < leastHelped {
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
