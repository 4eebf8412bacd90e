// Command sql measures the SQL adapters beside their peers, on a PostgreSQL of
// its own, and prints a Markdown table.
//
//	go run -C bench ./sql -row burst
//	go run -C bench ./sql -row half -sides 'waggle|256' -seed 2
//	go run -C bench ./sql -row cost
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/pgtest"
)

type options struct {
	row    string
	sides  string
	seed   uint64
	length time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.row, "row", "burst", "what to measure: burst, half or cost")
	flag.StringVar(&o.sides, "sides", "", "in burst and half, run only the sides that match this `regexp`")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the traffic")
	flag.DurationVar(&o.length, "time", 10*time.Second, "how long each side gets traffic, or all of cost takes")
	flag.Parse()
	if err := run(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "sql:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	pattern, err := regexp.Compile(o.sides)
	if err != nil {
		return fmt.Errorf("-sides: %w", err)
	}
	chosen := slices.DeleteFunc(sides(), func(s side) bool { return !pattern.MatchString(s.name) })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("-sides %q matches no side", o.sides)
	case o.row != "cost" && loads[o.row] == nil:
		return fmt.Errorf("-row is %q, not burst, half or cost", o.row)
	case o.length <= 0:
		return errors.New("-time must be positive")
	}

	// One query uses one core, so that capacity is the cores over the mean length.
	server, err := pgtest.Start(ctx, "max_connections = 600", "max_parallel_workers_per_gather = 0", "jit = off", "autovacuum = off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if err := fill(ctx, server.URL()); err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if o.row == "cost" {
		return reportCost(ctx, server.URL(), o)
	}
	return reportLoad(ctx, server.URL(), chosen, o)
}
