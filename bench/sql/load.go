package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
)

// warmUp is how long each side gets half load before the measurement.
const warmUp = time.Second

func reportLoad(ctx context.Context, url string, sides []side, o options) error {
	rate, lengths, err := capacity(ctx, url)
	if err != nil {
		return err
	}
	first, queries := plan(^o.seed, loads["half"], rate, warmUp), plan(o.seed, loads[o.row], rate, o.length)
	drawn := map[string]int{}
	for _, q := range queries {
		drawn[q.name]++
	}
	fmt.Printf("Lengths: %s. Capacity %.0f a second. Seed %d drew %v.\n\n", lengths, rate, o.seed, drawn)

	t := table.NewWriter()
	t.AppendHeader(table.Row{"Side", "Mean tardiness, ms", "Late", "Lookup p99, ms", "Search p99", "Worst report", "Connections", "Sender's lag p99"})
	for _, s := range sides {
		fmt.Fprintln(os.Stderr, "measuring", s.name)
		database := &target{url: url}
		r, err := measure(ctx, s, database, first, queries)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		whole := func(ms float64) string { return fmt.Sprintf("%.0f", ms) }
		t.AppendRow(table.Row{
			s.name, fmt.Sprintf("%.2f", r.MeanTardiness), fmt.Sprintf("%.1f%%", 100*r.LateShare),
			whole(r.Routes["lookup"].P99), whole(r.Routes["search"].P99), whole(r.Routes["report"].Worst),
			database.dials.Load(), whole(r.LagP99),
		})
	}
	fmt.Println(t.RenderMarkdown())
	return nil
}

func measure(ctx context.Context, s side, database *target, first, queries []query) (load.Report, error) {
	c, err := s.open(ctx, database)
	if err != nil {
		return load.Report{}, err
	}
	defer c.close()
	if _, err := send(ctx, c, first); err != nil {
		return load.Report{}, err
	}
	return send(ctx, c, queries)
}

// send starts each query at its time, however many are unanswered, and times it
// from then. Any that fails or is refused fails the run.
func send(ctx context.Context, c client, queries []query) (load.Report, error) {
	requests, outcomes := make([]load.Request, len(queries)), make([]load.Outcome, len(queries))
	var callers errgroup.Group
	start := time.Now()
	for i, q := range queries {
		requests[i] = load.Request{Route: q.name, Target: q.target}
		planned := start.Add(q.at)
		time.Sleep(time.Until(planned))
		callers.Go(func() error {
			outcomes[i].Lag = time.Since(planned)
			err := c.run(waggle.With(ctx, waggle.Work{Within: q.target}), q)
			outcomes[i].Latency = time.Since(planned)
			return err
		})
	}
	err := callers.Wait()
	return load.Summarize(requests, outcomes), err
}
