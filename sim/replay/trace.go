package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

const (
	year = 365 * 24 * time.Hour
	// These keep a run's times from overflowing, at MinRate too.
	maxSpan    = 3 * year
	maxService = 50 * year

	// backendRoom is where a back end with no gate runs out of connections. It
	// is a gate's default room, so that neither has the advantage.
	backendRoom = 65_536
	// batches is how many stretches a run is cut into, for confidence intervals.
	batches = 20
)

// A trace is a log that is ready to play. Runs share it, and only read it.
type trace struct {
	Profile
	partition
	log     *Log
	means   []time.Duration // of the work, by group
	work    []time.Duration // by request
	backend sim.Backend
}

func newTrace(log *Log, c Config) (*trace, error) {
	for _, class := range slices.Sorted(maps.Keys(c.Targets)) {
		if !slices.Contains(log.Classes, class) {
			return nil, fmt.Errorf("a target names the class %q, which the log does not have; --format json lists those it has", class)
		}
	}
	t := &trace{log: log, backend: sim.Backend{Kind: c.Kind, Capacity: c.Capacity, Room: backendRoom}}
	var service float64
	for _, r := range log.Requests {
		service += float64(r.Duration)
	}
	switch n := len(log.Requests); {
	case n == 0:
		return nil, errors.New("the log has no requests")
	case service > float64(maxService):
		return nil, fmt.Errorf("the durations add up to over %d years: name their unit with --unit", maxService/year)
	case log.Requests[n-1].Start > maxSpan:
		return nil, fmt.Errorf("the log spans over %d years: replay a part of it, or check --time-field", maxSpan/year)
	}
	u := uncrowd(log, t.backend)
	t.work, t.Profile = u.work, newProfile(log, u, c)
	t.partition, t.means = u.partition, u.means()
	return t, nil
}

// means returns the mean work of each group.
func (u *uncrowded) means() []time.Duration {
	means, requests := make([]time.Duration, len(u.parts)), make([]int, len(u.parts))
	for i, work := range u.work {
		means[u.group(i)] += work
		requests[u.group(i)]++
	}
	for i, n := range requests {
		means[i] /= time.Duration(max(n, 1))
	}
	return means
}

// A Run is the outcome of one policy at one rate.
type Run struct {
	sim.Result
	// LateShares and Tardiness, in seconds, have intervals from batch means.
	LateShares, Tardiness sim.Estimate

	late [batches]float64
}

// play runs the trace at a rate. It stops early once more than giveUp are late.
func (t *trace) play(ctx context.Context, gate *sim.Gate, rate float64, giveUp int) (run Run) {
	var (
		late      int
		tardiness [batches]float64
	)
	run.Result = sim.Scenario{
		Classes: t.log.Classes,
		Gates:   []*sim.Gate{gate},
		Backend: t.backend,
		Observe: func(o sim.Outcome) {
			if o.Late() {
				late++
				run.late[t.batchOf(o.Index)]++
				tardiness[t.batchOf(o.Index)] += o.Tardiness().Seconds()
			}
		},
	}.Run(func(yield func(sim.Request) bool) {
		pace := 1 / rate
		for i, r := range t.log.Requests {
			within, stated := t.target(i)
			request := sim.Request{
				Arrival: time.Duration(float64(r.Start) * pace),
				Work:    t.work[i], Within: within, Unstated: !stated, Class: r.Class,
				Features: t.parts[t.of[i]].features,
			}
			if late > giveUp || i%(1<<16) == 0 && ctx.Err() != nil || !yield(request) {
				return
			}
		}
	})
	run.LateShares, run.Tardiness = t.perRequest(run.late), t.perRequest(tardiness)
	return run
}

// target returns what a request is judged by, and whether its gate is told.
func (t *trace) target(request int) (within time.Duration, stated bool) {
	given := t.Classes[t.log.Requests[request].Class].Target
	return cmp.Or(given, policy.Allowance(max(t.work[request], t.means[t.group(request)]))), given != 0
}

func (p *Profile) batchOf(request int) int { return request * batches / p.Requests }

// perRequest estimates a mean over requests from its sum in each batch.
// Lateness comes in bursts, so requests are not independent, but long stretches
// of them nearly are.
func (p *Profile) perRequest(sums [batches]float64) sim.Estimate {
	for i := range sums {
		sums[i] *= batches / float64(p.Requests)
	}
	return trial.Mean(sums[:])
}
