// Package bees repeats the experiment of "Dynamic Thread Assignment in a Tandem
// of Threadpools Inspired by the Adaptation Mechanism in Honeybee Foraging"
// (Randić, Jednaković and Blašković): two stages, and a fixed number of workers
// to divide between them.
package bees

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/recruit"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// DanceConfig holds the dance's M, Tm, W and group size.
type DanceConfig = recruit.DanceConfig

// Config sets up the experiment. Begin with [Published].
type Config struct {
	Settings   []Setting
	P          []float64     // the second subtask's mean service time over the first's
	Flip       time.Duration // one more point has p flip between 1/4 and 4 this often; zero for none
	Gap        time.Duration // the mean time between arrivals
	Workers    int
	Processors int
	Dance      DanceConfig
	Requests   int // in each run
	Runs       int
	Seed       uint64
}

// A Setting is a kind of work, to be tried at every p.
type Setting struct {
	Load float64 `json:"load"` // how many workers it would keep busy, with processors to spare
	R    float64 `json:"r"`    // the share of service time that needs a processor
	CV   float64 `json:"cv"`   // of service times: 1 is exponential, and others are gamma
}

// Published returns the paper's parameters, with the settings of its Figures 2 and 3.
func Published() Config {
	return Config{
		Settings: []Setting{{Load: 4.4, R: 0, CV: 1}, {Load: 1.6, R: 0.5, CV: 6}},
		P:        []float64{0.1, 0.25, 0.5, 1, 2, 4, 10},
		Flip:     300 * time.Second,
		Gap:      300 * time.Millisecond,
		Workers:  10, Processors: 1,
		Dance:    recruit.PublishedDance(),
		Requests: 200_000, Runs: 5, Seed: 1,
	}
}

// Validate returns every fault in c, or nil. The bounds keep times from overflowing.
func (c Config) Validate() error {
	faults := []error{
		trial.Within("the number of settings", 1, 100, len(c.Settings)),
		trial.Within("p", 0.001, 1000, c.P...),
		trial.Within("flip", 0, 24*time.Hour, c.Flip),
		trial.Within("gap", time.Microsecond, 10*time.Second, c.Gap),
		trial.Within("workers", 2, 256, c.Workers),
		trial.Within("processors", 1, 256, c.Processors),
		trial.Within("requests", 1, 2_000_000, c.Requests),
		trial.Within("runs", 1, 1000, c.Runs),
		c.Dance.Validate(),
	}
	for _, s := range c.Settings {
		faults = append(faults, trial.Within("load", 0.001, 256, s.Load), trial.Within("r", 0, 1, s.R), trial.Within("cv", 0.01, 20, s.CV))
	}
	return errors.Join(faults...)
}

// An Allocation is a way to divide the workers.
type Allocation struct {
	Key  string // for programs
	Name string // for people
}

// The allocations. BestSplit is chosen in hindsight, for each point.
var (
	EvenSplit  = Allocation{"even_split", "even split"}
	BestSplit  = Allocation{"best_split", "best fixed split"}
	Dance      = Allocation{"dance", "dance"}
	SharedPool = Allocation{"shared_pool", "shared pool"}
	Default    = Allocation{"default", "Waggle's default"}
)

// A Point is the outcome at one p.
type Point struct {
	P       float64                     // zero where p flips
	Best    [2]int                      // the workers of each stage under BestSplit
	Sojourn map[Allocation]sim.Estimate // in seconds
}

// A Sweep is the points of one Setting.
type Sweep struct {
	Setting
	Points []Point
}

// A Result is an experiment's settings and outcome.
type Result struct {
	Config      Config
	Allocations []Allocation // the keys of each Point's Sojourn
	Sweeps      []Sweep
	Timeline    []Moment // under the first Setting
}

// Run makes the experiment. Within a run, every allocation and p sees the same
// draws, so that their differences are not noise.
func Run(ctx context.Context, c Config, progress sim.Progress) (*Result, error) {
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("bees: %w", err)
	}
	result := &Result{Config: c, Allocations: []Allocation{EvenSplit, BestSplit}}
	for _, r := range rivals {
		result.Allocations = append(result.Allocations, r.Allocation)
	}
	var schedules []schedule
	for _, p := range c.P {
		schedules = append(schedules, c.schedule(p))
	}
	if c.Flip > 0 {
		schedules = append(schedules, c.schedule(0))
	}

	perSweep := len(schedules) * c.Runs
	runs, err := trial.Map(ctx, len(c.Settings)*perSweep, progress, func(i int) sojourns {
		return c.compare(ctx, c.Settings[i/perSweep], schedules[i%perSweep/c.Runs], i%c.Runs)
	})
	if err != nil {
		return nil, err
	}
	for _, s := range c.Settings {
		sweep := Sweep{Setting: s}
		for _, p := range schedules {
			sweep.Points = append(sweep.Points, c.point(s, p, runs[:c.Runs]))
			runs = runs[c.Runs:]
		}
		result.Sweeps = append(result.Sweeps, sweep)
	}
	result.Timeline, err = c.timeline(ctx)
	return result, err
}

// sojourns are one run's means: for each of Config.splits, then for each rival.
type sojourns []float64

func (c Config) compare(ctx context.Context, s Setting, p schedule, run int) (means sojourns) {
	random := trial.Random(c.Seed, run)
	w := c.workload(s, p, draw(c.Requests, c.Gap, s.CV, random))
	var allocators []allocator
	for _, workers := range c.splits(s, p) {
		allocators = append(allocators, fixed{split: workers})
	}
	for _, r := range rivals {
		allocators = append(allocators, r.new(c, random))
	}
	for i := 0; i < len(allocators) && ctx.Err() == nil; i++ {
		means = append(means, newTandem(c, s, w, allocators[i]).meanSojourn())
	}
	return means
}

// splits returns the even split, and then the others that could be the best. One
// that gives a stage fewer workers than its load cannot be, unless they all do.
func (c Config) splits(s Setting, p schedule) []split {
	var first float64 // the upstream stage's load
	for _, ratio := range p.p {
		first += s.Load / (1 + ratio) / float64(len(p.p))
	}
	even := evenSplit(c.Workers)
	all, stable := []split{even}, []split{even}
	anyStable := false
	for n := 1; n < c.Workers; n++ {
		keepsUp := float64(n) > first && float64(c.Workers-n) > s.Load-first
		anyStable = anyStable || keepsUp
		if n == even[upstream] {
			continue
		}
		if all = append(all, split{n, c.Workers - n}); keepsUp {
			stable = append(stable, split{n, c.Workers - n})
		}
	}
	if anyStable {
		return stable
	}
	return all
}

func (c Config) point(s Setting, p schedule, runs []sojourns) Point {
	estimate := func(column int) sim.Estimate {
		samples := make([]float64, len(runs))
		for i, run := range runs {
			samples[i] = run[column]
		}
		return trial.Mean(samples)
	}
	point := Point{Sojourn: map[Allocation]sim.Estimate{EvenSplit: estimate(0)}}
	if len(p.p) == 1 {
		point.P = p.p[0]
	}
	splits := c.splits(s, p)
	for i, workers := range splits {
		if e := estimate(i); i == 0 || e.Mean < point.Sojourn[BestSplit].Mean {
			point.Best, point.Sojourn[BestSplit] = workers, e
		}
	}
	for i, r := range rivals {
		point.Sojourn[r.Allocation] = estimate(len(splits) + i)
	}
	return point
}
