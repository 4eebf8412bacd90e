package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// wikiLog is the log of four workers that serve three kinds of request, and a fourth of wild lengths.
// Its stamps have the given number of decimals. The format of a target takes the kind and a unique number.
func wikiLog(target string, decimals int) string {
	traffic := sim.Traffic{
		Classes:  append(sim.Mix(4, sim.LogNormal(0.3)), sim.Class{Rate: 40, Work: time.Millisecond, Spread: sim.LogNormal(1.5)}),
		Phases:   []sim.Phase{{For: 30 * time.Second, Load: 0.2}, {For: 5 * time.Second, Load: 0.8}},
		Duration: 35 * time.Second,
	}
	var log strings.Builder
	log.WriteString("start_s,duration_ms,request\n")
	sim.Scenario{Classes: traffic.Names(), Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 4}, Observe: func(o sim.Outcome) {
		path := "/api.php?token=hunter" + fmt.Sprint(o.Index)
		if o.Class < 3 {
			path = fmt.Sprintf(target, []string{"viewing", "diffing", "exporting"}[o.Class], o.Index)
		}
		fmt.Fprintf(&log, "%.*f,%.3f,GET %s HTTP/1.1\n", decimals, o.Arrival.Seconds(), 1000*(o.Ended-o.Arrival).Seconds(), path)
	}}.Run(traffic.Requests(1))
	return log.String()
}

const kindInQuery, kindInPath = "/index.php?title=hunter%[2]d&action=%[1]s&_=%[2]d", "/%s?title=hunter%d"

func TestAReplayGainsAsMuchWithTheKindInTheQuery(t *testing.T) {
	type result struct {
		Explains float64 `json:"class_explains"`
		Limits   []struct{ Rate float64 }
		ByClass  []struct {
			SplitBy       []string `json:"split_by"`
			Unpredictable bool
		} `json:"by_class"`
	}
	const noQueue, byHand = 0, 4
	for _, decimals := range []int{6, 0} {
		var query, path result
		for target, into := range map[string]*result{kindInQuery: &query, kindInPath: &path} {
			if err := json.Unmarshal([]byte(mustSim(t, wikiLog(target, decimals), "replay", "--workers", "4", "--format", "json")), into); err != nil {
				t.Fatal(err)
			}
		}
		t.Logf("%d decimals: %+v in the query, %+v in the path", decimals, query, path)
		if c := query.ByClass; !slices.Contains(c[0].SplitBy, "action") || c[0].Unpredictable || len(c[1].SplitBy) > 0 || !c[1].Unpredictable {
			t.Errorf("%d decimals: it learned %+v", decimals, c)
		}
		if math.Abs(query.Explains-path.Explains) > 0.05 || path.Limits[byHand].Rate < 1.1*path.Limits[noQueue].Rate {
			t.Errorf("%d decimals: the query explains %.2f, and the path has %+v", decimals, query.Explains, path)
		}
		// With whole seconds the two logs borrow different lengths at random, so each has its own baseline.
		for policy := range path.Limits {
			got, want := query.Limits[policy].Rate/query.Limits[noQueue].Rate, path.Limits[policy].Rate/path.Limits[noQueue].Rate
			if math.Abs(got/want-1) > 0.1 {
				t.Errorf("%d decimals: policy %d gains %.2f times with the kind in the query, and %.2f with it in the path", decimals, policy, got, want)
			}
		}
	}
}

func TestAReplaySaysWhatItLearnedAndShowsNoValue(t *testing.T) {
	for format, wants := range map[string][]string{
		"table": {"GET /index.php is split by action", "GET /api.php stays unpredictable."},
		"json":  {`"action"`},
	} {
		out := mustSim(t, wikiLog(kindInQuery, 6), "replay", "--workers", "4", "--format", format)
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(out, want) }) ||
			slices.ContainsFunc([]string{"hunter", "viewing", "diffing", "exporting"}, func(value string) bool { return strings.Contains(out, value) }) {
			t.Errorf("want %q, and no value, in:\n%s", wants, out)
		}
	}
}
