package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

// The application keeps a worker for as long as the query says, as one that waits
// on a database does. So every contender gets the same work, request for request.
const application = `import time

def app(environ, start_response):
    time.sleep(float(environ["QUERY_STRING"]))
    start_response("200 OK", [("Content-Type", "text/plain"), ("Content-Length", "2")])
    return [b"ok"]
`

var routes = []struct {
	path           string
	share          float64
	length, target time.Duration
}{
	{"/items/", 0.90, time.Millisecond, 20 * time.Millisecond},
	{"/search/", 0.09, 10 * time.Millisecond, 100 * time.Millisecond},
	{"/reports/", 0.01, 120 * time.Millisecond, time.Second},
}

const (
	sigma = 0.5 // of the logarithm of a route's lengths
	cycle = 5 * time.Second
	// overhead is about what gunicorn adds to a request. It sets only the rate.
	overhead = 400 * time.Microsecond
)

// traffic is load 0.5 for so many workers, and 2 for one second of each cycle. More workers
// get longer requests with later targets, so that the rate stays within what two cores can send.
func traffic(seed uint64, workers int) []load.Request {
	scale := max(float64(workers)/4, 1)
	mean := overhead.Seconds()
	for _, r := range routes {
		mean += r.share * scale * r.length.Seconds()
	}
	capacity := float64(workers) / mean
	random := rand.New(rand.NewPCG(seed, 0))
	phases := []load.Phase{{Duration: time.Second, Rate: capacity / 2}, {Duration: time.Second, Rate: capacity * 2}, {Duration: 3 * time.Second, Rate: capacity / 2}}
	var requests []load.Request
	for _, at := range load.Arrivals(random, phases, time.Duration(*cycles)*cycle) {
		i := 0
		for draw := random.Float64(); i < len(routes)-1 && draw >= routes[i].share; i++ {
			draw -= routes[i].share
		}
		r := routes[i]
		seconds := scale * r.length.Seconds() * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)
		path := fmt.Sprintf("%s%d?%.6f", r.path, random.IntN(10_000), seconds)
		requests = append(requests, load.Request{At: at, Route: r.path, Target: time.Duration(scale * float64(r.target)), Method: "GET", Path: path})
	}
	return requests
}

// priorities are HAProxy's rules for serving the shortest route first.
func priorities() string {
	var rules strings.Builder
	for i, r := range routes {
		fmt.Fprintf(&rules, "\thttp-request set-priority-class int(%d) if { path_beg %s }\n", i, r.path)
	}
	return rules.String()
}

func (l lab) burstContenders() []server {
	all := []server{
		l.waggleProxy("waggle"),
		l.waggleProxy(fmt.Sprint("waggle --limit ", *workers), "--limit", fmt.Sprint(*workers)),
		{name: "direct"},
		nginxProxy,
	}
	for _, n := range []int{*workers, *workers + 1, 2 * *workers} {
		limit := fmt.Sprint("maxconn ", n)
		all = append(all, haproxy("HAProxy "+limit, "", limit), haproxy("HAProxy priorities "+limit, priorities(), limit))
	}
	return l.chosen(all...)
}

func (l lab) gunicorn(ctx context.Context, workers int) (addr string, stop func(), _ error) {
	if err := os.WriteFile(filepath.Join(l.dir, "app.py"), []byte(application), 0o600); err != nil {
		return "", nil, err
	}
	return l.start(ctx, server{name: "gunicorn", command: []string{
		"gunicorn", "--chdir", "DIR", "--bind", "ADDR", "--workers", fmt.Sprint(workers), "--backlog", "4096", "--preload", "app:app",
	}}, "")
}

func measureBursts(ctx context.Context, l lab) error {
	upstream, stop, err := l.gunicorn(ctx, *workers)
	if err != nil {
		return err
	}
	defer stop()
	return l.compareInBursts(ctx, l.burstContenders(), upstream, *workers)
}

// compareInBursts sends each contender the same traffic, which is for so many workers in all.
func (l lab) compareInBursts(ctx context.Context, contenders []server, upstream string, workers int) error {
	var rows []table.Row
	for round := range uint64(*rounds) {
		requests := traffic(*seed+round, workers)
		warm := slices.IndexFunc(requests, func(r load.Request) bool { return r.At >= cycle })
		for _, s := range contenders {
			addr, stop, err := l.start(ctx, s, upstream)
			if err != nil {
				return err
			}
			outcomes, err := load.Run(ctx, load.Plan{Address: addr, Requests: requests})
			if stop(); err != nil {
				return err
			}
			all, later := load.Summarize(requests, outcomes), "-"
			if warm >= 0 {
				later = fmt.Sprintf("%.1f", load.Summarize(requests[warm:], outcomes[warm:]).MeanTardiness)
			}
			rows = append(rows, table.Row{
				s.name, *seed + round, fmt.Sprintf("%.1f", all.MeanTardiness), later, fmt.Sprintf("%.0f%%", 100*all.LateShare),
				fmt.Sprintf("%.0f", all.Worst), all.Refused + all.Failed, fmt.Sprintf("%.1f", all.LagP99),
			})
		}
	}
	printTable(table.Row{"In front", "Seed", "Mean tardiness, ms", "After the first cycle", "Late", "Slowest, ms", "Unanswered", "Sender's lag p99, ms"}, rows)
	return nil
}
