// Command scheduler sends bursts over sockets to handlers that only compute, as
// plain Go at several GOMAXPROCS and behind a gate. It prints a Markdown table.
//
//	go run -C bench ./scheduler
//	go run -C bench ./scheduler -only Yield -rounds 2 -seed 7
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/sched"
)

// sendLoad, as the only argument, makes this the process that sends the traffic.
const sendLoad = "load"

type config struct {
	rounds int
	length time.Duration // of a round
	seed   uint64
	gate   waggle.Config
	only   *regexp.Regexp
}

func main() {
	if err := start(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "scheduler:", err)
		os.Exit(1)
	}
}

func start(ctx context.Context) error {
	if slices.Equal(os.Args[1:], []string{sendLoad}) {
		return load.Serve(ctx, os.Stdin, os.Stdout)
	}
	c := config{length: roundLength, only: regexp.MustCompile("")}
	flag.IntVar(&c.rounds, "rounds", 5, "bursts that each side gets")
	flag.Uint64Var(&c.seed, "seed", 1, "of the traffic")
	flag.IntVar(&c.gate.Level, "level", 0, "set the gates' level by hand")
	flag.Func("only", "run the sides whose names match this `regexp`", func(s string) (err error) {
		c.only, err = regexp.Compile(s)
		return err
	})
	verbose := flag.Bool("v", false, "log the gates' decisions on standard error")
	if flag.Parse(); *verbose {
		c.gate.Logger = slog.Default()
	}
	if c.rounds < 1 || c.gate.Level < 0 {
		return errors.New("-rounds must be positive, and -level not negative")
	}
	sched.StopWatching() // a gate would warn of the other sides' waits
	return run(ctx, c, os.Stdout)
}

func run(ctx context.Context, c config, out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var w workload
	sides := slices.DeleteFunc(newSides(&w, c.gate), func(s *side) bool { return !c.only.MatchString(s.Name) })
	if len(sides) == 0 {
		return fmt.Errorf("no side matches %q", c.only)
	}
	for round := range c.rounds {
		requests := traffic(c.seed, round, c.length)
		for i := range sides {
			s := sides[(round+i)%len(sides)]
			w.calibrate()
			// A burst leaves at most about a second's capacity unanswered.
			outcomes, err := s.Turn(ctx, []string{self, sendLoad}, load.Plan{Requests: requests, Connections: int(capacity())})
			if err != nil {
				return err
			}
			s.record.Add(requests, outcomes)
			s.rounds = append(s.rounds, load.Summarize(requests, outcomes).Summary)
		}
	}
	_, err = fmt.Fprintln(out, report(sides))
	return err
}
