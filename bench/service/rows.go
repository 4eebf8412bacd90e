package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

// kinds have the routes that they are reported under. They have no target, so their tardiness is their latency.
var kinds = []load.Request{
	{Route: "cheap", Method: "GET", Path: "/products/"},
	{Route: "cheap", Method: "POST", Path: "/orders/"},
	{Route: "quote", Method: "GET", Path: "/quotes/"},
	{Route: "login", Method: "POST", Path: "/login", Body: password},
	{Route: "export", Method: "GET", Path: "/exports/"},
}

var percentages = []int{70, 10, 10, 7, 3}

// requestsAt returns a request for each time.
func requestsAt(random *rand.Rand, times []time.Duration) (requests []load.Request) {
	next := load.Mix(random, percentages)
	for _, at := range times {
		r := kinds[next()]
		if r.At = at; strings.HasSuffix(r.Path, "/") {
			r.Path += fmt.Sprint(1 + random.IntN(products))
		}
		requests = append(requests, r)
	}
	return requests
}

// atOnce returns n requests that are all planned for the start.
func atOnce(n int) []load.Request {
	return requestsAt(rand.New(rand.NewPCG(0, 0)), make([]time.Duration, n))
}

// traffic is one run's requests.
type traffic struct {
	requests []load.Request
	slowFrom time.Duration // when the partner gets slow, and requests begin to count; zero for never, and all
	callers  int           // zero for an open loop
}

// A phase is a share of a run's time, at a multiple of capacity.
type phase struct{ share, load float64 }

// A column is a figure of some routes' requests.
type column struct {
	title  string
	routes []string // nil for all
	figure func(load.Summary) float64
}

// A row is one comparison.
type row struct {
	sides    string
	length   time.Duration
	phases   []phase // they repeat
	slowFrom float64 // a share of the time
	columns  []column
}

func mean(s load.Summary) float64 { return s.MeanTardiness }
func p99(s load.Summary) float64  { return s.P99 }

var rows = map[string]row{
	"bursts": {
		sides:  "plain,semaphore-1,semaphore-2,semaphore-2-spare,semaphore-4-spare,waggle",
		length: 20 * time.Second,
		phases: []phase{{0.15, 0.5}, {0.1, 2}, {0.25, 0.5}},
		columns: []column{
			{"Cheap routes' p99", []string{"cheap"}, p99}, {"Mean of all", nil, mean}, {"Logins' p99", []string{"login"}, p99},
			{"Exports' p99", []string{"export"}, p99}, {"Quotes' p99", []string{"quote"}, p99},
		},
	},
	// A gate that has never met a crowd holds nothing back, so a burst comes before the partner gets slow.
	"partner": {
		sides:    "plain,waggle-holding,waggle",
		length:   16 * time.Second,
		phases:   []phase{{0.1, 0.5}, {0.06, 2}, {0.84, 0.5}},
		slowFrom: 0.4,
		columns: []column{
			{"Other routes' p99", []string{"cheap", "login", "export"}, p99}, {"Cheap routes' p99", []string{"cheap"}, p99},
			{"Logins' p99", []string{"login"}, p99}, {"Quotes' p99", []string{"quote"}, p99},
		},
	},
}

func (r row) traffic(seed uint64, capacity float64, length time.Duration) traffic {
	share := func(s float64) time.Duration { return max(time.Duration(s*float64(length)), 1) }
	var phases []load.Phase
	for _, p := range r.phases {
		phases = append(phases, load.Phase{Duration: share(p.share), Rate: p.load * capacity})
	}
	random := rand.New(rand.NewPCG(seed, 1))
	return traffic{requests: requestsAt(random, load.Arrivals(random, phases, length)), slowFrom: time.Duration(r.slowFrom * float64(length))}
}

func summarize(routes []string, runs ...result) load.Summary {
	var all result
	for _, run := range runs {
		for i, r := range run.requests {
			if routes == nil || slices.Contains(routes, r.Route) {
				all.requests, all.outcomes = append(all.requests, r), append(all.outcomes, run.outcomes[i])
			}
		}
	}
	return load.Summarize(all.requests, all.outcomes).Summary
}

// table has a line for each side, whose runs are at the same index of results.
func (r row) table(sides []side, results [][]result) string {
	t, header := table.NewWriter(), table.Row{"Side"}
	for _, c := range r.columns {
		header = append(header, c.title)
	}
	t.AppendHeader(append(header, "Requests", "Refused", "Failed", "Sender's lag, p99"))
	for i, runs := range results {
		line := table.Row{sides[i].name}
		for _, c := range r.columns {
			var each []string
			for _, run := range runs {
				each = append(each, fmt.Sprintf("%.0f", c.figure(summarize(c.routes, run))))
			}
			line = append(line, fmt.Sprintf("%.1f (%s)", c.figure(summarize(c.routes, runs...)), strings.Join(each, ", ")))
		}
		all := summarize(nil, runs...)
		t.AppendRow(append(line, all.Requests, all.Refused, all.Failed, fmt.Sprintf("%.1f", all.LagP99)))
	}
	return t.RenderMarkdown()
}
