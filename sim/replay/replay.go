// Package replay answers what Waggle would have done for the traffic in a log.
//
// It takes the log's own crowding out of the durations, plays the requests
// faster and faster under each policy, and finds how much traffic each takes
// before too many are late. Gates learn lengths as they go: none is told what a
// request will take.
package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// LateLimit is the share of requests that may be late at a rate that a policy takes.
const LateLimit = 0.01

// Config says what a log cannot.
type Config struct {
	// Kind and Capacity describe the back end that wrote the log.
	Kind     sim.Kind
	Capacity int
	// Target is how soon every request should be answered, and Targets overrides
	// it by class. Gates are told these. A request with neither is late after
	// four times its own length or the mean of its class, or of its part of a class
	// that features split, and no less than 10 ms. Gates are not told that, since it
	// would give the length away.
	Target  time.Duration
	Targets map[string]time.Duration
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	const longest = 24 * time.Hour
	faults := []error{
		trial.Within("the number of cores or workers", 1, 65_536, c.Capacity),
		trial.Within("the target", 0, longest, c.Target),
	}
	for _, class := range slices.Sorted(maps.Keys(c.Targets)) {
		faults = append(faults, trial.Within(fmt.Sprintf("the target of %q", class), 1, longest, c.Targets[class]))
	}
	return errors.Join(faults...)
}

// A Result is what a replay found.
type Result struct {
	Config  Config
	Backend sim.Backend
	Profile
	Limits  [Policies]Limit
	Rungs   []Rung // by rising rate
	Compare Rung   // the rung at which the better of NoQueue and Waggle reaches its limit
	Verdict Verdict
	Reasons []Reason // why it is not Helps
}

// A Rung is the outcome of every policy at one rate.
type Rung struct {
	Rate float64 // as a multiple of the log's
	Runs [Policies]Run
}

// Play replays a log.
func Play(ctx context.Context, log *Log, c Config, progress sim.Progress) (*Result, error) {
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("replay: %w", err)
	}
	t, err := newTrace(log, c)
	if err != nil {
		return nil, fmt.Errorf("replay: %w", err)
	}
	r := &Result{Config: c, Backend: t.backend, Profile: t.Profile}
	if r.Limits, err = t.findLimits(ctx, progress.Part(0, 0.7)); err != nil {
		return nil, err
	}

	rates := r.rates()
	runs, err := trial.Map(ctx, len(rates)*int(Policies), progress.Part(0.7, 1), func(i int) Run {
		return t.play(ctx, r.Limits[i%int(Policies)].Gate, rates[i/int(Policies)], math.MaxInt)
	})
	if err != nil {
		return nil, err
	}
	for i, rate := range rates {
		r.Rungs = append(r.Rungs, Rung{rate, [Policies]Run(runs[i*int(Policies):])})
		if rate == r.compareRate() {
			r.Compare = r.Rungs[i]
		}
	}
	r.judge()
	return r, nil
}

func (r *Result) compareRate() float64 {
	if rate := max(r.Limits[NoQueue].Rate, r.Limits[Waggle].Rate); rate > 0 {
		return rate
	}
	return 1
}

// rates returns the powers of two that enclose 1 and every limit, and the rate
// to compare at.
func (r *Result) rates() []float64 {
	low, high := 1.0, 1.0
	for _, l := range r.Limits {
		for l.Rate > 0 && low > l.Rate {
			low /= 2
		}
		for high <= l.Rate {
			high *= 2
		}
	}
	rates := []float64{r.compareRate()}
	for rate := low; rate <= high; rate *= 2 {
		rates = append(rates, rate)
	}
	slices.Sort(rates)
	return slices.Compact(rates)
}
