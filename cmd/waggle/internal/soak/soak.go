package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waggle/waggle"
)

// A scenario is a system under test, with its back ends and its clients.
type scenario interface {
	waggle.Source
	// do makes one request, and returns once its caller has an outcome.
	do(ctx context.Context, r request) outcome
	// disturb causes the nth outage, and returns once it is over.
	disturb(ctx context.Context, n int) error
	// audit compares what callers were told with what was done, since the last
	// audit. Nothing is in progress.
	audit(told tally, counts waggle.Counts) error
	close(ctx context.Context) error
}

// A request is drawn beforehand, so that a seed gives the same ones.
type request struct {
	id     int
	class  string
	length time.Duration
	fault  fault
	dice   int // for a scenario's own choices
}

type fault uint8

const (
	none fault = iota
	panics
	stalls // until it is given up on
)

type outcome uint8

const (
	served outcome = iota
	refused
	failed
	abandoned // the caller cancelled, or ran out of patience
	wrong     // which no load or fault excuses
	outcomes
)

type tally [outcomes]uint64

const (
	workers    = 8
	meanLength = 48 * time.Millisecond
	patience   = 5 * time.Second
	stallBound = 2 * time.Second // the timeout of a call to a back end
)

// loads are the phases of a cycle, as shares of capacity.
var loads = [...]float64{0.5, 1, 3, 0.3, 2, 0.7}

func draw(id int, random *rand.Rand) request {
	r := request{id: id, class: "short", length: 20 * time.Millisecond, dice: random.IntN(1 << 30)}
	switch n := random.IntN(100); {
	case n < 1:
		r.class, r.length = "long", 1200*time.Millisecond
	case n < 10:
		r.class, r.length = "medium", 200*time.Millisecond
	}
	switch n := random.IntN(1000); {
	case n < 2:
		r.fault = stalls
	case n < 12:
		r.fault = panics
	}
	return r
}

type soak struct {
	cycles   int
	cycle    time.Duration
	seed     uint64
	load     float64 // zero for the phases
	profiles string  // a directory, or none
	log      *slog.Logger

	sent, outages int
}

func (s *soak) run(ctx context.Context, start func(context.Context, *slog.Logger) (scenario, error), out io.Writer) (err error) {
	reserveGoroutines()
	before := measure()
	sc, err := start(ctx, s.log)
	if err != nil {
		return err
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*patience)
		defer cancel()
		err = errors.Join(err, sc.close(closing))
		if !eventually(closing, func() bool { return measure().goroutines <= before.goroutines }) {
			err = errors.Join(err, errors.New("goroutines outlived the scenario"))
		}
	}()
	random := rand.New(rand.NewPCG(s.seed, 0))
	var rests []usage
	fmt.Fprintln(out, "| Cycle | Sent | Served | Refused | Failed | Abandoned | Heap, KiB | Goroutines | Files |\n| --- | --- | --- | --- | --- | --- | --- | --- | --- |")
	for cycle := 1; cycle <= s.cycles; cycle++ {
		earlier, first := sc.Stats(), s.sent
		told, err := s.drive(ctx, sc, random)
		if err = errors.Join(err, settle(ctx, sc, told, earlier)); err != nil {
			return fmt.Errorf("cycle %d: %w", cycle, err)
		}
		u := measure()
		u.heap -= before.heap
		rests = append(rests, u)
		if err := writeHeapProfile(s.profiles, cycle); err != nil {
			return err
		}
		fmt.Fprintf(out, "| %d | %d | %d | %d | %d | %d | %d | %d | %d |\n",
			cycle, s.sent-first, told[served], told[refused], told[failed], told[abandoned], u.heap>>10, u.goroutines, u.files)
	}
	return levelsOff(rests)
}

// drive sends one cycle's requests, open-loop, with an outage in each phase.
func (s *soak) drive(ctx context.Context, sc scenario, random *rand.Rand) (told tally, err error) {
	var (
		mu      sync.Mutex
		running sync.WaitGroup
	)
	note := func(fault error) {
		mu.Lock()
		defer mu.Unlock()
		err = errors.Join(err, fault)
	}
	phase, next := s.cycle/time.Duration(len(loads)), time.Now()
	for _, load := range loads {
		load, now := cmp.Or(s.load, load), sc.Stats()
		s.log.Info("phase", "load", load, "level", now.Level, "running", now.Running, "waiting", now.Waiting, "finished", now.Finished)
		s.outages++
		n, after := s.outages, time.Duration(random.Int64N(int64(phase)))
		running.Go(func() {
			if sleep(ctx, after) {
				s.log.Info("outage", "n", n)
				note(addsUp(sc.Stats()))
				note(sc.disturb(ctx, n))
			}
		})
		gap := float64(meanLength) / workers / load
		for end := next.Add(phase); next.Before(end) && sleep(ctx, time.Until(next)); next = next.Add(time.Duration(random.ExpFloat64() * gap)) {
			s.sent++
			r, cancelAfter := draw(s.sent, random), 2*patience
			if random.IntN(10) == 0 {
				cancelAfter = time.Duration(random.Int64N(int64(2 * meanLength)))
			}
			running.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				defer time.AfterFunc(cancelAfter, cancel).Stop()
				o := sc.do(ctx, r)
				mu.Lock()
				defer mu.Unlock()
				told[o]++
			})
		}
	}
	running.Wait()
	return told, errors.Join(err, ctx.Err())
}

// settle waits for the work that callers left behind, and checks the counts.
func settle(ctx context.Context, sc scenario, told tally, earlier waggle.Stats) error {
	waiting, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	if !eventually(waiting, func() bool { s := sc.Stats(); return s.InProgress+s.Running+s.Waiting == 0 }) {
		s := sc.Stats()
		return fmt.Errorf("with no callers left, %d are in progress, %d run and %d wait", s.InProgress, s.Running, s.Waiting)
	}
	sleep(ctx, idleTimeout+1500*time.Millisecond) // for idle connections to go
	now := sc.Stats()
	switch {
	case told[wrong] > 0:
		return fmt.Errorf("%d callers got a wrong answer", told[wrong])
	case told[served] == 0:
		return errors.New("nothing was served")
	}
	return errors.Join(addsUp(now), sc.audit(told, now.Since(earlier).Counts))
}

func addsUp(s waggle.Stats) error {
	if s.Accepted != s.Finished+s.Failed+s.Cancelled+uint64(s.InProgress) {
		return fmt.Errorf("the counts do not add up: %+v, with %d in progress", s.Counts, s.InProgress)
	}
	return nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func eventually(ctx context.Context, done func() bool) bool {
	for !done() {
		if !sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
