// Package demo sends the same traffic to the shop as plain Go and as Waggle,
// and compares how late the answers are.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
)

// Config is a run's settings.
type Config struct {
	Shop        shop.Size
	Seed        uint64
	Duration    time.Duration // of each side's traffic
	Steady      bool          // no bursts
	Level       int           // of the gate before Waggle's shop; zero to have it found
	MaxBatch    int           // orders in one of Waggle's commits; zero for the stage's default
	Procs       int           // GOMAXPROCS for both sides; zero for procsPerCore a core
	Connections int           // the most that each side reads with; zero for the default
	Database    string        // a PostgreSQL URL; empty for SQLite

	LoadCommand []string  // starts a process that calls [load.Serve]
	Progress    io.Writer // gets a line for each step
}

const (
	// procsPerCore sets GOMAXPROCS where plain Go does best. With the usual value,
	// long requests occupy all of the Go scheduler's processors, and a new request
	// waits 10 ms or more just to be read. With a processor for each request, the
	// kernel shares the cores between them instead.
	procsPerCore = 32

	// bestConnections is where plain Go does best, if the database allows that many.
	bestConnections = 256
	// maxGatedConnections is the most connections that a gate uses by default.
	maxGatedConnections = 32

	maxDuration    = 10 * time.Minute
	maxProcs       = 1024
	maxConnections = 1024
	maxLevel       = 65_536
	maxBatch       = 65_536
)

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	return errors.Join(
		checkRange("duration", c.Duration, 100*time.Millisecond, maxDuration),
		checkRange("level", c.Level, 0, maxLevel),
		checkRange("batch", c.MaxBatch, 0, maxBatch),
		checkRange("procs", c.Procs, 0, maxProcs),
		checkRange("connections", c.Connections, 0, maxConnections),
	)
}

func checkRange[T int | time.Duration](name string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %v to %v, not %v", name, least, most, value)
	}
	return nil
}

// A Result is what a run measured.
type Result struct {
	Plain  Figures `json:"plain"`
	Waggle Figures `json:"waggle"`

	Seed        uint64  `json:"seed"`
	Steady      bool    `json:"steady"`
	Capacity    float64 `json:"capacity_per_s"` // of plain Go
	Cores       int     `json:"cores"`
	Procs       int     `json:"gomaxprocs"`
	Connections int     `json:"connections"`
	Database    string  `json:"database"` // SQLite or PostgreSQL
}

// Run runs the demo in a temporary folder or schemas, which it removes even if
// ctx ends. It changes GOMAXPROCS while it runs.
func Run(ctx context.Context, c Config) (result Result, err error) {
	err = withSetup(ctx, c, func(c Config, dir string, cores int) (err error) {
		result = Result{Seed: c.Seed, Steady: c.Steady, Connections: c.Connections, Database: "SQLite", Cores: cores, Procs: c.Procs}
		if c.Database != "" {
			result.Database = "PostgreSQL"
		}
		fmt.Fprintln(c.Progress, "Stocking two shops")
		plain, err := openPlain(ctx, c, dir)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plain.close()) }()
		gated, err := openWaggle(ctx, c, dir)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, gated.close()) }()
		return compare(ctx, c, plain, gated, &result)
	})
	return result, err
}

// withSetup calls run with c's defaults filled in, GOMAXPROCS set, a temporary
// folder, and the number of cores.
func withSetup(ctx context.Context, c Config, run func(c Config, dir string, cores int) error) (err error) {
	if err := c.Validate(); err != nil {
		return err
	}
	if c.Connections, err = connections(ctx, c); err != nil {
		return err
	}
	cores := runtime.GOMAXPROCS(0)
	c.Procs = cmp.Or(c.Procs, min(procsPerCore*cores, maxProcs))
	runtime.GOMAXPROCS(c.Procs)
	defer runtime.GOMAXPROCS(cores)

	dir, err := os.MkdirTemp("", "waggle-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return run(c, dir, cores)
}

// connections returns the size of each side's pool. On PostgreSQL the default
// leaves a third of the free connections to the server's other users.
func connections(ctx context.Context, c Config) (int, error) {
	if c.Database == "" {
		return cmp.Or(c.Connections, bestConnections), nil
	}
	free, err := shop.FreeConnections(ctx, c.Database)
	if err != nil {
		return 0, err
	}
	n := cmp.Or(c.Connections, min(max(free/3, 1), bestConnections))
	if need := n + min(n, maxGatedConnections); need > free {
		return 0, fmt.Errorf("the two shops need %d connections, and PostgreSQL has %d free", need, free)
	}
	return n, nil
}

func compare(ctx context.Context, c Config, plain, gated *side, result *Result) (err error) {
	fmt.Fprintln(c.Progress, "Measuring plain Go's capacity")
	if result.Capacity, err = measureCapacity(ctx, c, result.Cores, gated, plain); err != nil {
		return err
	}
	fmt.Fprintf(c.Progress, "  %.0f requests a second\n", result.Capacity)

	// The sides take turns, so that a machine whose speed drifts favours neither.
	rounds := int((c.Duration-1)/roundLength + 1)
	for round := range rounds {
		requests := traffic(c, round, result.Capacity)
		for _, s := range []*side{plain, gated} {
			fmt.Fprintf(c.Progress, "Round %d of %d, %s\n", round+1, rounds, s.name)
			// A burst leaves at most about a second's capacity unanswered.
			summary, err := s.measure(ctx, load.Plan{Requests: requests, Connections: int(result.Capacity)})
			if err != nil {
				return err
			}
			fmt.Fprintf(c.Progress, "  %s of %d requests late\n", percent(summary.LateShare), summary.Requests)
		}
	}

	if result.Plain, err = plain.figures(ctx); err != nil {
		return err
	}
	result.Waggle, err = gated.figures(ctx)
	return err
}

// measureCapacity warms up the sides alike, and returns how many requests a
// second the last of them answers when it always has more to do.
func measureCapacity(ctx context.Context, c Config, cores int, sides ...*side) (estimate float64, err error) {
	random := rand.New(rand.NewPCG(c.Seed, 1<<63)) // a stream apart from every round's
	warmUp := load.Plan{Requests: drawRequests(random, c.Shop, cores*blockSize), Callers: 8 * cores}
	for _, s := range sides {
		if estimate, err = s.throughput(ctx, warmUp); err != nil {
			return 0, err
		}
	}
	seconds := min(c.Duration/2, 4*time.Second).Seconds()
	blocks := max(int(estimate*seconds)/blockSize, 1)
	return sides[len(sides)-1].throughput(ctx, load.Plan{Requests: drawRequests(random, c.Shop, blocks*blockSize), Callers: warmUp.Callers})
}
