// Soak runs Waggle for a long time under changing load and faults, and fails
// unless the counts add up and memory levels off.
//
//	go run ./cmd/waggle/internal/soak proxy    # waggle proxy before two upstreams
//	go run ./cmd/waggle/internal/soak stages   # a graph of five stages
//
// Capacity comes from workers that sleep, so a soak needs little of a processor.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

var scenarios = map[string]func(context.Context, *slog.Logger) (scenario, error){
	"proxy":  newProxyScenario,
	"stages": newStageScenario,
}

var bodyDir = flag.String("tmpdir", "", "proxy: hold large bodies in this `directory`, such as one that is full")

func main() {
	var s soak
	flag.IntVar(&s.cycles, "cycles", 10, "how often the load goes through its phases")
	flag.DurationVar(&s.cycle, "cycle", time.Minute, "how long that takes")
	flag.Uint64Var(&s.seed, "seed", 1, "of arrivals and faults")
	flag.StringVar(&s.profiles, "profiles", "", "write a heap profile to this `directory` after each cycle")
	flag.Float64Var(&s.load, "load", 0, "keep the load at this multiple of capacity, in place of the phases")
	verbose := flag.Bool("v", false, "log phases, outages and Waggle's events")
	flag.Parse()
	if s.log = slog.New(slog.DiscardHandler); *verbose {
		s.log = slog.Default()
	}
	if s.profiles != "" {
		runtime.MemProfileRate = 4 << 10
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errors.New("want proxy or stages, after any flags")
	if s.cycles < 1 || s.cycle < time.Second {
		err = errors.New("want at least one cycle, of at least 1s")
	} else if start, ok := scenarios[flag.Arg(0)]; ok {
		err = s.run(ctx, start, os.Stdout)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}
