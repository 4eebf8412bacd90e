// Package asets repeats the experiment of "ASETS: A Self-Managing Transaction
// Scheduler" (Sharaf, Guirguis, Labrinidis, Pruhs and Chrysanthis).
//
// It is the experiment as published: one preemptive server, lengths that are
// known, and nothing of Waggle's but the queue that gates use.
package asets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// A Policy is one of the paper's five.
type Policy int

// The policies, in the order of a [Point]'s results.
const (
	FCFS Policy = iota
	LS
	EDF
	SRPT
	ASETS
	Policies // how many there are
)

var orders = [Policies]sim.Order{sim.FCFS, sim.LeastSlack, sim.EDF, sim.SRPT, sim.ASETS}

func (p Policy) String() string { return [...]string{"FCFS", "LS", "EDF", "SRPT", "ASETS"}[p] }

// Config holds the paper's Table 1, and its future work. Begin with [Published].
type Config struct {
	MinLength    int       `json:"min_length"` // in the paper's time units
	MaxLength    int       `json:"max_length"`
	Alpha        float64   `json:"alpha"` // the skew of the Zipf lengths
	KMax         []float64 `json:"kmax"`  // slack is length times a factor from 0 to this
	Utilization  []float64 `json:"utilization"`
	Transactions int       `json:"transactions"` // in each run
	Runs         int       `json:"runs"`
	Seed         uint64    `json:"seed"`

	// Hard drops a transaction once it cannot meet its deadline. Results are then
	// the share dropped, and not tardiness.
	Hard bool `json:"hard"`
	// Updates is the share of transactions that write. Each transaction locks one
	// of Items items, and aborts any preempted one whose lock conflicts.
	Updates float64 `json:"updates"`
	Items   int     `json:"items"`
}

// Published returns the paper's settings, but for Runs: the paper's 5 leave
// intervals wider than the differences between policies.
func Published() Config {
	return Config{
		MinLength: 1, MaxLength: 50, Alpha: 0.5,
		KMax:         []float64{1, 2, 3, 4},
		Utilization:  []float64{0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1},
		Transactions: 1000, Runs: 100, Seed: 1, Items: 10,
	}
}

// Validate returns every fault in c, or nil. The bounds keep times from
// overflowing, and memory under a gigabyte.
func (c Config) Validate() error {
	return errors.Join(
		trial.Within("min-length", 1, c.MaxLength, c.MinLength),
		trial.Within("max-length", 1, 10_000, c.MaxLength),
		trial.Within("alpha", 0, 10, c.Alpha),
		trial.Within("kmax", 0, 1000, c.KMax...),
		trial.Within("utilization", 0.01, 100, c.Utilization...),
		trial.Within("transactions", 1, 1_000_000, c.Transactions),
		trial.Within("runs", 1, 10_000_000/max(len(c.KMax)*len(c.Utilization), 1), c.Runs),
		trial.Within("updates", 0, 1, c.Updates),
		trial.Within("items", 1, 1_000_000, c.Items),
	)
}

// A Point is the outcome at one setting of kmax and utilization.
type Point struct {
	KMax        float64
	Utilization float64
	// Cost is each policy's average tardiness or, with hard deadlines, share dropped.
	Cost [Policies]sim.Estimate
	// OverEDF and OverSRPT are the cost of ASETS as a fraction of theirs.
	OverEDF, OverSRPT sim.Estimate
}

// Gain returns the fraction by which ASETS is under the better of EDF and SRPT.
func (p Point) Gain() float64 { return 1 - max(p.OverEDF.Mean, p.OverSRPT.Mean) }

// A Sweep is the points of one kmax, by rising utilization.
type Sweep []Point

// Crossover returns the utilization at which SRPT overtakes EDF for good, by
// interpolating their ratio. It returns false if the sweep has no such point.
func (s Sweep) Crossover() (float64, bool) {
	ratio := func(p Point) float64 { return p.Cost[EDF].Mean / p.Cost[SRPT].Mean }
	for i := len(s) - 1; i > 0 && ratio(s[i]) > 1; i-- {
		if a, b := s[i-1], s[i]; ratio(a) <= 1 {
			return a.Utilization + (b.Utilization-a.Utilization)*(1-ratio(a))/(ratio(b)-ratio(a)), true
		}
	}
	return 0, false
}

// A Result is an experiment's settings, and a Sweep for each kmax.
type Result struct {
	Config Config
	Sweeps []Sweep
}

// Run makes the experiment. Within a run, every policy and setting sees the
// same draws, so that their differences are not noise.
func Run(ctx context.Context, c Config, progress sim.Progress) (*Result, error) {
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("asets: %w", err)
	}
	c.Utilization = slices.Compact(slices.Sorted(slices.Values(c.Utilization)))
	lengths := newZipf(c)
	runs, err := trial.Map(ctx, c.Runs, progress, func(run int) (costs [][Policies]float64) {
		s := newServer(c, draw(c, lengths, trial.Random(c.Seed, run)))
		for _, kmax := range c.KMax {
			for _, utilization := range c.Utilization {
				var cost [Policies]float64
				for p := 0; p < len(cost) && ctx.Err() == nil; p++ {
					cost[p] = s.serve(orders[p], kmax, lengths.mean/utilization)
				}
				costs = append(costs, cost)
			}
		}
		return costs
	})
	if err != nil {
		return nil, err
	}

	result := &Result{Config: c, Sweeps: make([]Sweep, len(c.KMax))}
	for k, kmax := range c.KMax {
		for u, utilization := range c.Utilization {
			point := Point{KMax: kmax, Utilization: utilization}
			var samples [Policies][]float64
			for p := range Policies {
				for _, costs := range runs {
					samples[p] = append(samples[p], costs[k*len(c.Utilization)+u][p])
				}
				point.Cost[p] = trial.Mean(samples[p])
			}
			point.OverEDF = trial.Ratio(samples[ASETS], samples[EDF])
			point.OverSRPT = trial.Ratio(samples[ASETS], samples[SRPT])
			result.Sweeps[k] = append(result.Sweeps[k], point)
		}
	}
	return result, nil
}
