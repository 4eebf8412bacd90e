// Package replay answers what Waggle would have done for the traffic in a log.
//
// It makes the same forecast as a gate in shadow mode. It then plays the requests faster
// and faster under each policy, and finds how much traffic each takes before too many are
// late. Gates learn lengths as they go: none is told what a request will take.
package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

const (
	// LateLimit is the share of requests that may be late at a rate that a policy
	// takes, besides those that are late on an idle back end.
	LateLimit = 0.01
	// MinRequests is how many a search for limits takes. It puts ten in that share.
	MinRequests = 1000

	year = 365 * 24 * time.Hour
	// These keep a run's times from overflowing, at MinRate too.
	maxSpan    = 3 * year
	maxService = 50 * year
)

// Validate returns every fault in c, or nil.
func Validate(c Config) error {
	const longest = 24 * time.Hour
	faults := []error{
		trial.Within("the number of cores", 0, 65_536, c.Cores),
		trial.Within("the number of workers", 0, 65_536, c.Workers),
		trial.Within("the target", 0, longest, c.Target),
	}
	for _, class := range slices.Sorted(maps.Keys(c.Targets)) {
		faults = append(faults, trial.Within(fmt.Sprintf("the target of %q", class), 1, longest, c.Targets[class]))
	}
	return errors.Join(faults...)
}

func check(log *Log, c Config) error {
	for _, class := range slices.Sorted(maps.Keys(c.Targets)) {
		if !slices.Contains(log.Classes, class) {
			return fmt.Errorf("a target names the class %q, which the log does not have; --format json lists those it has", class)
		}
	}
	var service float64
	for _, r := range log.Requests {
		service += float64(r.Duration)
	}
	switch n := len(log.Requests); {
	case n == 0:
		return errors.New("the log has no requests")
	case service > float64(maxService):
		return fmt.Errorf("the durations add up to over %d years: name their unit with --unit", maxService/year)
	case log.Requests[n-1].Start > maxSpan:
		return fmt.Errorf("the log spans over %d years: replay a part of it, or check --time-field", maxSpan/year)
	}
	return Validate(c)
}

// A Result is what a replay found.
type Result struct {
	Config Config
	// The Trace has the back end that was fitted, and what the log says by itself.
	*forecast.Trace
	// The Prediction has the verdict, which is on the log's own traffic.
	forecast.Prediction
	// Without is the run that the Prediction starts from. It is as logged, unless Gated.
	Without Run
	// Gated says that a gate held work back while the log was written.
	Gated bool
	// Hand is the gate that is told the back end's size, and ByHand its run. Both
	// are zero if that size is not known, or there is no verdict.
	Hand   *sim.Gate
	ByHand Run
	// Rungs has the outcomes by rising rate. It is nil, and the Limits are zero, if there
	// is no Hand or the log has under MinRequests.
	Rungs  []Rung
	Limits [Policies]Limit
}

// A Rung is the outcome of every policy at one rate.
type Rung struct {
	Rate float64 // as a multiple of the log's
	Runs [Policies]Run
}

// Play replays a log.
func Play(ctx context.Context, log *Log, c Config, progress sim.Progress) (_ *Result, err error) {
	if err := check(log, c); err != nil {
		return nil, fmt.Errorf("replay: %w", err)
	}
	r := &Result{Config: c, Trace: forecast.NewTrace(log, c)}
	if r.Gated = float64(r.Held) > LateLimit*float64(r.Requests) && r.Backend.Size() > 0; r.Gated {
		r.Without = r.Play(ctx, nil, 1)
	} else {
		r.Without = r.AsLogged(ctx)
	}
	if r.Prediction = r.Predict(ctx, new(sim.Gate), r.Without); r.Verdict == forecast.CannotTell || r.Load == 0 {
		return r, ctx.Err()
	}
	r.Hand = gateByHand(r.Backend)
	if r.ByHand = r.Play(ctx, r.Hand, 1); r.Requests < MinRequests {
		return r, ctx.Err()
	}
	if r.Limits, err = findLimits(ctx, r.Trace, progress.Part(0.2, 0.7)); err != nil {
		return nil, err
	}
	return r, r.climb(ctx, progress.Part(0.7, 1))
}

// climb plays every policy at each of the rates.
func (r *Result) climb(ctx context.Context, progress sim.Progress) error {
	rates, played := r.rates(), map[Policy]Run{NoQueue: r.Without, ByHand: r.ByHand, Waggle: r.With}
	runs, err := trial.Map(ctx, len(rates)*int(Policies), progress, func(i int) Run {
		p, rate := Policy(i)%Policies, rates[i/int(Policies)]
		if run, ok := played[p]; ok && rate == 1 {
			return run
		}
		return r.PlayUntil(ctx, r.Limits[p].Gate, rate, math.MaxInt)
	})
	for i, rate := range rates {
		r.Rungs = append(r.Rungs, Rung{rate, [Policies]Run(runs[i*int(Policies):])})
	}
	return err
}

// rates returns the powers of two that enclose 1 and every limit.
func (r *Result) rates() (rates []float64) {
	low, high := 1.0, 1.0
	for _, l := range r.Limits {
		for l.Rate > 0 && low > l.Rate {
			low /= 2
		}
		for high <= l.Rate {
			high *= 2
		}
	}
	for rate := low; rate <= high; rate *= 2 {
		rates = append(rates, rate)
	}
	return rates
}
