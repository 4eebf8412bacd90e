// Command commands times the waggle command itself: how soon it starts, and how
// long the simulator takes on small and large input. It prints Markdown tables.
//
//	go run -C bench ./commands
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

var repeats = flag.Int("repeats", 3, "runs of each simulation, of which the median counts")

// A lab is a scratch directory, with the waggle program in it.
type lab struct{ dir, waggle string }

func main() {
	flag.Parse()
	if flag.Arg(0) == "peer" {
		bePeer(flag.Args()[1:])
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "commands:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *repeats < 1 {
		return errors.New("-repeats must be positive")
	}
	dir, err := os.MkdirTemp("", "waggle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := lab{dir, filepath.Join(dir, "waggle")}
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", l.waggle, "./cmd/waggle").CombinedOutput(); err != nil {
		return fmt.Errorf("building waggle (run this in bench/): %w\n%s", err, out)
	}
	if err := l.reportStarts(ctx); err != nil {
		return err
	}
	return l.reportRuns(ctx)
}

func median(n int, measure func() (time.Duration, error)) (time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		var err error
		if times[i], err = measure(); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[n/2], nil
}

// finish runs a program to its end, and returns how long that took and its peak memory in MB.
func finish(ctx context.Context, program string, args ...string) (took time.Duration, peak int64, _ error) {
	cmd, start := exec.CommandContext(ctx, program, args...), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, 0, fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6, nil // as Linux counts it
}
