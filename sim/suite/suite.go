// Package suite holds a gate with no settings to its promises, in simulated time.
//
// Its rows compare that gate with no queue and with the best level set by hand.
// Its search draws services at random, and looks for those that the gate harms.
package suite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// Config says how much to run.
type Config struct {
	Only       *regexp.Regexp // of the names of rows, and of SearchName; nil for all
	Capacities []int          // cores or workers, for the rows that have no size of their own
	Duration   time.Duration  // of a run of those rows
	// Runs is how many seeds a row pools. A back end under 16 gets more in
	// proportion, as its runs have fewer requests.
	Runs  int
	Cases int // how many services the search draws
	Seed  uint64
}

// SearchName is what Config.Only must match for the search to run.
const SearchName = "search"

// Published returns the settings of the figures in the docs.
func Published() Config {
	return Config{Capacities: []int{2, 5, 8, 64}, Duration: time.Minute, Runs: 3, Cases: 1000, Seed: 1}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	faults := []error{
		trial.Within("the capacity", 1, 1024, c.Capacities...),
		trial.Within("the duration", 20*time.Second, time.Hour, c.Duration),
		trial.Within("runs", 1, 1000, c.Runs),
		trial.Within("cases", 0, maxCases, c.Cases),
	}
	if !c.selects(SearchName) && len(c.scenarios()) == 0 {
		faults = append(faults, fmt.Errorf("%q matches neither %q nor the name of a row, such as %q", c.Only, SearchName, scenarios()[0].name))
	}
	return errors.Join(faults...)
}

func (c Config) selects(name string) bool { return c.Only == nil || c.Only.MatchString(name) }

func (c Config) scenarios() []scenario {
	return slices.DeleteFunc(scenarios(), func(s scenario) bool { return !c.selects(s.name) })
}

// A Result is what the suite found.
type Result struct {
	Config Config
	Rows   []Row // by scenario, and then by capacity
	Cases  []Case
}

// A Row is one scenario on a back end of one size.
type Row struct {
	Promise  Promise `json:"promise"`
	Scenario string  `json:"scenario"`
	Capacity int     `json:"capacity"`
	Checks   []Check `json:"checks"`
}

// Run plays the rows and the search that c selects.
func Run(ctx context.Context, c Config, progress sim.Progress) (*Result, error) {
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("suite: %w", err)
	}
	var all []scenario
	for _, s := range c.scenarios() {
		if s.backend.Capacity > 0 {
			all = append(all, s)
			continue
		}
		for _, s.backend.Capacity = range c.Capacities {
			all = append(all, s)
		}
	}
	rows, cases := len(all), 0
	if c.selects(SearchName) {
		cases = c.Cases
	}
	const casesPerRow = 10 // in the time that they take
	split := float64(casesPerRow*rows) / float64(max(casesPerRow*rows+cases, 1))

	r := &Result{Config: c}
	var err error
	r.Rows, err = trial.Map(ctx, rows, progress.Part(0, split), func(i int) Row {
		s, capacity := all[i], all[i].backend.Capacity
		e := experiment{
			backend: s.backend,
			traffic: sim.Traffic{Phases: sim.Bursts(), Duration: c.Duration},
			runs:    c.Runs * max(16/capacity, 1),
			seed:    c.Seed,
			stopped: ctx.Done(),
		}
		if s.promise == Services || s.promise == Fit { // long runs, whatever the size
			e.runs = c.Runs
		}
		return Row{s.promise, s.name, capacity, s.play(e)}
	})
	if err != nil {
		return nil, err
	}
	r.Cases, err = trial.Map(ctx, cases, progress.Part(split, 1), func(i int) Case { return playCase(c.Seed, i+1) })
	return r, err
}
