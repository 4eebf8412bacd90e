package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// A bench is a calibrated application, ready for runs.
type bench struct {
	options
	lab         *lab
	site        *site
	calibration calibration
	runs        int
}

// compare gives every side the same traffic for each seed and load. With an
// error, it returns the runs that came before.
func (b *bench) compare(ctx context.Context, sides []side) ([]result, error) {
	var results []result
	for round, seed := range b.seeds {
		for _, load := range b.loads {
			for _, s := range alternate(sides, round) {
				r, err := b.run(ctx, s, load, seed)
				if err != nil {
					return results, fmt.Errorf("%s: %w", s.name, err)
				}
				results = append(results, r)
			}
		}
	}
	return results, nil
}

// alternate reverses every other round, and moves every pair of rounds on by one,
// so that a drift in the machine's speed or a growing database favours no side.
func alternate(sides []side, round int) []side {
	first := round / 2 % len(sides)
	order := slices.Concat(sides[first:], sides[:first])
	if round%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

var notInFileNames = regexp.MustCompile(`[^\w.]+`)

func (b *bench) run(ctx context.Context, s side, load shape, seed uint64) (r result, err error) {
	b.runs++
	name := notInFileNames.ReplaceAllString(fmt.Sprintf("%03d %s %v seed%d", b.runs, s.name, load, seed), "-")
	prefix, addr := filepath.Join(b.lab.dir, name), b.site.addr
	if s.command != nil {
		if addr, err = freeAddress(ctx); err != nil {
			return r, err
		}
		command, err := s.command(ctx, addr, prefix)
		if err != nil {
			return r, err
		}
		stop, err := b.lab.start(ctx, name, command, "tcp", addr)
		if err != nil {
			return r, err
		}
		defer stop()
	}
	if s.learns && b.warm > 0 {
		if _, err := play(ctx, addr, b.site.dice(seed, warming).traffic(b.calibration, load, b.warm)); err != nil {
			return r, err
		}
	}
	r, err = b.record(ctx, addr, prefix, load, seed)
	r.side = s.name
	return r, err
}

// record plays one run, once the application is idle. Its files' paths begin with prefix.
func (b *bench) record(ctx context.Context, addr, prefix string, load shape, seed uint64) (r result, err error) {
	if err := b.drain(ctx); err != nil {
		return r, err
	}
	r = result{load: load, requests: b.site.dice(seed, measuring).traffic(b.calibration, load, b.duration)}
	if r.outcomes, err = play(ctx, addr, r.requests); err != nil {
		return r, err
	}
	all := r.summary()
	log.Printf("%s: %.1f%% late, mean tardiness %.1f ms", filepath.Base(prefix), 100*all.LateShare, all.MeanTardiness)
	for _, o := range r.outcomes {
		if o.Fault != "" {
			log.Println("its first failure:", o.Fault)
			break
		}
	}
	if b.csv {
		err = r.writeCSV(prefix + ".csv")
	}
	return r, err
}

// drain waits until the application's first kind of page is on time again. A run
// awaits its answers, but timeouts and background jobs can leave work behind.
func (b *bench) drain(ctx context.Context) error {
	client := newClient()
	defer client.CloseIdleConnections()
	probe := b.site.dice(0, calibrating).request(b.app.kinds[0])
	for range 120 {
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
		if o := send(ctx, client, b.site.addr, probe, time.Now()); o.Fault == "" && o.Latency <= b.calibration.target(probe.Route) {
			return nil
		}
	}
	return errors.New("the application did not recover from the run before")
}
