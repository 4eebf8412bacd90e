package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
)

// The sides' places in a run.
const (
	plainSide = iota
	bestSide
	waggleSide
	sideCount
)

// compare makes all the runs, and audits the databases.
func compare(ctx context.Context, c Config, plain, gated *database) (Result, error) {
	r := Result{Seed: c.Seed, Steady: c.Steady, Connections: c.Connections, Database: "SQLite", Cores: waggle.Cores(), Procs: c.Procs}
	if c.Database != "" {
		r.Database = "PostgreSQL"
	}
	var totals [sideCount]load.Record
	for i := range c.Runs {
		if c.Runs > 1 {
			fmt.Fprintf(c.Progress, "Run %d of %d\n", i+1, c.Runs)
		}
		c.Seed = r.Seed + uint64(i)
		sides := [...]*side{plainSide: asPlainGo(plain), bestSide: atItsBest(c, plain), waggleSide: withWaggle(c, gated)}
		run, err := runOnce(ctx, c, sides, &totals)
		if err := errors.Join(err, sides[waggleSide].close()); err != nil {
			return Result{}, err
		}
		r.Runs = append(r.Runs, run)
	}

	r.Plain = Figures{totals[plainSide].Report(), plain.receipts}
	r.PlainBest = Figures{totals[bestSide].Report(), plain.receipts}
	r.Waggle = Figures{totals[waggleSide].Report(), gated.receipts}
	r.Capacity = load.SpreadOf(r.Runs, func(run RunResult) float64 { return run.Capacity }).Median
	r.TimesLower = load.SpreadOf(r.Runs, RunResult.timesLower)
	r.TimesLowerThanBest = load.SpreadOf(r.Runs, RunResult.timesLowerThanBest)
	return r, errors.Join(plain.audit(ctx), gated.audit(ctx))
}

// runOnce sends each side the same rounds, and adds what became of them to its total.
func runOnce(ctx context.Context, c Config, sides [sideCount]*side, totals *[sideCount]load.Record) (RunResult, error) {
	fmt.Fprintln(c.Progress, "Measuring plain Go's capacity")
	capacity, err := measureCapacity(ctx, c, sides[waggleSide], sides[plainSide], sides[bestSide])
	if err != nil {
		return RunResult{}, err
	}
	fmt.Fprintf(c.Progress, "  %.0f requests a second\n", capacity)

	var records [sideCount]load.Record
	rounds := int((c.Duration-1)/roundLength + 1)
	for round := range rounds {
		requests := traffic(c, round, capacity)
		for turn := range sideCount {
			i := (int(c.Seed%sideCount) + round + turn) % sideCount // no side is always nearest to the measurement
			fmt.Fprintf(c.Progress, "Round %d of %d, %s\n", round+1, rounds, sides[i].Name)
			// A burst leaves at most about a second's capacity unanswered.
			outcomes, err := sides[i].send(ctx, c, load.Plan{Requests: requests, Connections: int(capacity)})
			if err != nil {
				return RunResult{}, err
			}
			records[i].Add(requests, outcomes)
			totals[i].Add(requests, outcomes)
			fmt.Fprintf(c.Progress, "  %s of %d requests late\n", percent(load.Summarize(requests, outcomes).LateShare), len(requests))
		}
	}
	return RunResult{
		Seed: c.Seed, Capacity: capacity,
		Plain: records[plainSide].Report().Summary, PlainBest: records[bestSide].Report().Summary, Waggle: records[waggleSide].Report().Summary,
	}, nil
}

// measureCapacity warms up the sides alike, and returns how many requests a
// second the last of them answers when it always has more to do.
func measureCapacity(ctx context.Context, c Config, sides ...*side) (estimate float64, err error) {
	random := rand.New(rand.NewPCG(c.Seed, 1<<63)) // a stream apart from every round's
	warmUp := load.Plan{Requests: drawRequests(random, c.Shop, waggle.Cores()*blockSize), Callers: 8 * waggle.Cores()}
	for _, s := range sides {
		if estimate, err = s.throughput(ctx, c, warmUp); err != nil {
			return 0, err
		}
	}
	seconds := min(c.Duration/2, 4*time.Second).Seconds()
	blocks := max(int(estimate*seconds)/blockSize, 1)
	return sides[len(sides)-1].throughput(ctx, c, load.Plan{Requests: drawRequests(random, c.Shop, blocks*blockSize), Callers: warmUp.Callers})
}
