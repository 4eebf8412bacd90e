// Package demo sends the same traffic to the shop as plain Go, as plain Go at its
// best and with Waggle, and compares how late the answers are.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
)

// Config is a run's settings.
type Config struct {
	Shop        shop.Size
	Seed        uint64
	Runs        int           // each with new servers and the next seed
	Duration    time.Duration // of each side's traffic in a run
	Steady      bool          // no bursts
	Level       int           // of the gate before Waggle's shop; zero to have it found
	MaxBatch    int           // orders in one of Waggle's commits; zero for the stage's default
	Procs       int           // GOMAXPROCS of plain Go at its best; zero for procsPerCore a core
	Connections int           // the most that each side reads with; zero for the default
	Database    string        // a PostgreSQL URL; empty for SQLite

	LoadCommand []string  // starts a process that calls load.Serve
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

	maxRuns        = 100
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
		checkRange("runs", c.Runs, 1, maxRuns),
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

// Run runs the demo in a temporary folder or schemas, which it removes even if
// ctx ends. It changes GOMAXPROCS while it runs.
func Run(ctx context.Context, c Config) (result Result, err error) {
	err = withSetup(ctx, c, func(c Config, dir string) (err error) {
		fmt.Fprintln(c.Progress, "Stocking two shops")
		plain, err := openDatabase(ctx, c, dir, "plain Go", nil)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plain.store.Close()) }()
		gated, err := openGatedDatabase(ctx, c, dir)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, gated.store.Close()) }()
		result, err = compare(ctx, c, plain, gated)
		return err
	})
	return result, err
}

// withSetup calls run with c's defaults filled in, and a temporary folder.
func withSetup(ctx context.Context, c Config, run func(c Config, dir string) error) (err error) {
	if err := c.Validate(); err != nil {
		return err
	}
	if c.Connections, err = connections(ctx, c); err != nil {
		return err
	}
	c.Procs = cmp.Or(c.Procs, min(procsPerCore*waggle.Cores(), maxProcs))

	dir, err := os.MkdirTemp("", "waggle-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return run(c, dir)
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
