package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

const fewWorkers, manyWorkers = 2, 8

func measureUnequal(ctx context.Context, l lab) error {
	small, stopSmall, err := l.gunicorn(ctx, fewWorkers)
	if err != nil {
		return err
	}
	defer stopSmall()
	large, stopLarge, err := l.gunicorn(ctx, manyWorkers)
	if err != nil {
		return err
	}
	defer stopLarge()
	time.Sleep(time.Second) // gunicorn starts its workers up to 100 ms apart

	contenders := []server{l.waggleProxy("waggle", "--to", small)}
	for extra := range 2 { // one more than the workers saves them waiting for the next request
		limit := func(workers int) string { return fmt.Sprintf("weight %d maxconn %d", workers, workers+extra) }
		rules := fmt.Sprintf("\tbalance leastconn\n\tserver small %s %s\n", small, limit(fewWorkers))
		name := fmt.Sprintf("maxconn %d and %d", fewWorkers+extra, manyWorkers+extra)
		contenders = append(contenders,
			haproxy("HAProxy "+name, rules, limit(manyWorkers)),
			haproxy("HAProxy priorities "+name, priorities()+rules, limit(manyWorkers)))
	}
	return l.compareInBursts(ctx, l.chosen(contenders...), large, fewWorkers+manyWorkers)
}

// measureBroken has one of two upstreams answer 500 at once, from the start until it heals.
func measureBroken(ctx context.Context, l lab) error {
	const first, broken, healed = 10 * time.Second, 16 * time.Second, 10 * time.Second
	work := func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Millisecond) }
	good := httptest.NewServer(http.HandlerFunc(work))
	defer good.Close()
	var rows []table.Row
	for _, rate := range []float64{20, 100, 1000} {
		var (
			healsAt = time.Now().Add(broken)
			back    atomic.Int64 // how long after that it served its tenth request
			served  atomic.Int64
		)
		bad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if time.Now().Before(healsAt) {
				w.WriteHeader(http.StatusInternalServerError)
			} else if work(w, r); served.Add(1) == 10 {
				back.Store(int64(time.Since(healsAt)))
			}
		}))
		defer bad.Close()
		addr, stop, err := l.start(ctx, l.waggleProxy("waggle", "--to", bad.URL), good.URL)
		if err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(*seed, 0))
		var requests []load.Request
		early := 0
		for _, at := range load.Arrivals(random, []load.Phase{{Duration: time.Second, Rate: rate}}, broken+healed) {
			path := fmt.Sprint(routes[random.IntN(len(routes))].path, random.IntN(10_000))
			if requests = append(requests, load.Request{At: at, Method: "GET", Path: path}); at < first {
				early++
			}
		}
		outcomes, err := load.Run(ctx, load.Plan{Address: addr, Requests: requests})
		if stop(); err != nil {
			return err
		}
		failed, again := load.Summarize(requests[:early], outcomes[:early]).Failed, "never"
		if d := time.Duration(back.Load()); d > 0 {
			again = fmt.Sprintf("%.1f", d.Seconds())
		}
		rows = append(rows, table.Row{rate, fmt.Sprintf("%d of %d (%.1f%%)", failed, early, 100*float64(failed)/float64(early)), again})
	}
	printTable(table.Row{"Requests a second", "Failed in the first 10 s", "From healing to its tenth answer, s"}, rows)
	return nil
}
