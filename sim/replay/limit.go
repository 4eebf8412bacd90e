package replay

import (
	"context"
	"math"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// A Limit is the most traffic that a policy takes with no more than LateLimit late.
type Limit struct {
	Rate float64   // as a multiple of the log's, to within 2.2%; zero if even MinRate is too much
	Gate *sim.Gate // the best of those tried; nil for NoQueue
	// Full says that the search ended because the back end had no idle time
	// left. A policy can pass beyond that, but only by starving a few long requests.
	Full bool
}

// MinRate is the slowest that a log is played.
const MinRate = 1.0 / 64

// Rates are searched in steps, with every power of two among them.
const stepsPerDoubling = 32

func rateAt(step int) float64 { return math.Exp2(float64(step) / stepsPerDoubling) }
func stepAt(rate float64) int { return int(math.Floor(stepsPerDoubling * math.Log2(rate))) }

// A search bisects for one policy's limit, with all its gates at once. A gate
// drops out when it fails at a rate that another takes.
type search struct {
	takes, fails int // steps
	gates        []*sim.Gate
	best         *sim.Gate // the one with the fewest late at the step it takes
}

// probe halves the gap in rate, not in steps, since most limits lie near the top.
func (s *search) probe() int {
	return min(max(stepAt((rateAt(s.takes)+rateAt(s.fails))/2), s.takes+1), s.fails-1)
}

// narrow takes in how many were late with each gate, at the probe.
func (s *search) narrow(late []int, allowed int) {
	var passed []*sim.Gate
	fewest := allowed + 1
	for i, n := range late {
		if n <= allowed {
			passed = append(passed, s.gates[i])
		}
		if n < fewest {
			fewest, s.best = n, s.gates[i]
		}
	}
	if passed == nil {
		s.fails = s.probe()
	} else {
		s.takes, s.gates = s.probe(), passed
	}
}

func findLimits(ctx context.Context, t *forecast.Trace, progress sim.Progress) (limits [Policies]Limit, err error) {
	none, full := stepAt(MinRate)-1, stepAt(1/t.Load)
	var searches [Policies]search
	for p := range Policies {
		gates := p.gates(t.Backend)
		searches[p] = search{takes: none, fails: full + 1, gates: gates, best: gates[0]}
	}
	allowed := t.Hopeless + int(LateLimit*float64(t.Requests))
	type attempt struct {
		gate *sim.Gate
		rate float64
	}
	for left := 1.0; ; left *= 0.7 { // the number of rounds is not known beforehand
		var attempts []attempt
		for _, s := range searches {
			for i := 0; i < len(s.gates) && s.takes+1 < s.fails; i++ {
				attempts = append(attempts, attempt{s.gates[i], rateAt(s.probe())})
			}
		}
		if attempts == nil {
			break
		}
		late, err := trial.Map(ctx, len(attempts), progress.Part(1-left, 1-0.7*left), func(i int) int {
			return t.PlayUntil(ctx, attempts[i].gate, attempts[i].rate, allowed).Late
		})
		if err != nil {
			return limits, err
		}
		for p := range searches {
			if s := &searches[p]; s.takes+1 < s.fails {
				n := len(s.gates)
				s.narrow(late[:n], allowed)
				late = late[n:]
			}
		}
	}
	for p, s := range searches {
		if limits[p].Gate = s.best; s.takes != none {
			limits[p].Rate, limits[p].Full = rateAt(s.takes), s.takes == full
		}
	}
	return limits, nil
}
