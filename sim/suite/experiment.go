package suite

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/waggle/waggle/sim"
)

// An experiment is some runs of traffic on a back end, to be played behind any gate.
type experiment struct {
	backend    sim.Backend
	traffic    sim.Traffic
	tenants    []string
	alone      bool                    // only the first replica has a gate, and only its requests count
	edit       func(*sim.Request) bool // may change a request, and says whether to send it
	bystanders []string                // the classes that share nothing with the trouble
	observe    func(sim.Outcome)

	runs    int
	seed    uint64
	stopped <-chan struct{}
}

// unset is the gate under test.
var unset = &sim.Gate{}

// playRun plays one run behind a gate, or behind none if that is nil.
func (e experiment) playRun(gate *sim.Gate, run int) sim.Result {
	s := sim.Scenario{Classes: e.traffic.Names(), Tenants: e.tenants, Backend: e.backend, Observe: e.observe}
	s.Gates = slices.Repeat([]*sim.Gate{gate}, max(e.traffic.Replicas, 1))
	if e.alone {
		clear(s.Gates[1:])
	}
	return s.Run(e.requests(run))
}

// play pools the runs.
func (e experiment) play(gate *sim.Gate) sim.Result {
	pooled := sim.Result{Classes: make([]sim.Tally, len(e.traffic.Classes)), Tenants: make([]sim.Tally, len(e.tenants))}
	for run := range e.runs {
		if e.isStopped() {
			break
		}
		r := e.playRun(gate, run)
		if e.alone {
			r.Tally = r.Replicas[0]
		}
		pooled.Merge(r.Tally)
		for i, t := range r.Classes {
			pooled.Classes[i].Merge(t)
		}
		for i, t := range r.Tenants {
			pooled.Tenants[i].Merge(t)
		}
	}
	return pooled
}

func (e experiment) isStopped() bool {
	select {
	case <-e.stopped:
		return true
	default:
		return false
	}
}

func (e experiment) requests(run int) iter.Seq[sim.Request] {
	all := e.traffic.Requests(e.seed<<20 + uint64(run))
	if e.edit == nil {
		return all
	}
	return func(yield func(sim.Request) bool) {
		var r sim.Request // one for all, as it escapes
		for r = range all {
			if e.edit(&r) && !yield(r) {
				return
			}
		}
	}
}

// A setting is a gate as an expert might set it, for a back end of any size.
type setting struct {
	multiple float64 // the level, over the capacity
	ceiling  float64 // the limit, likewise; zero for none
}

func (s setting) level(capacity int) int {
	return max(int(math.Round(s.multiple*float64(capacity))), 1)
}

func (s setting) limit(capacity int) int {
	return int(math.Round(s.ceiling * float64(capacity)))
}

func settingsFor(kind sim.Kind) []setting {
	if kind == sim.FirstCome {
		// Work above the workers only joins the back end's own queue.
		return []setting{{1, 1}, {0.75, 1}, {0.875, 1}, {0.75, 0}, {1, 0}}
	}
	return []setting{{1, 0}, {0.75, 0}, {1.25, 0}, {1.5, 0}, {2, 0}, {4, 0}}
}

// nearHand allows factor times the tardiness of the best setting in hindsight.
// Where the capacity changes, the setting follows it at the same instant.
func (e experiment) nearHand(got sim.Tally, factor float64) Check {
	return e.nearBestOf(settingsFor(e.backend.Kind), got, factor)
}

func (e experiment) nearBestOf(settings []setting, got sim.Tally, factor float64) Check {
	best := Check{Against: math.Inf(1)}
	e.observe, e.backend.Changes = nil, slices.Clone(e.backend.Changes)
	tried := map[string]bool{}
	for _, s := range settings {
		gate := &sim.Gate{Level: s.level(e.backend.Capacity), Limit: s.limit(e.backend.Capacity)}
		name := fmt.Sprint("level ", gate.Level)
		if gate.Limit > 0 {
			name += fmt.Sprint(", limit ", gate.Limit)
		}
		if tried[name] {
			continue
		}
		tried[name] = true
		for i := range e.backend.Changes {
			c := &e.backend.Changes[i]
			c.Level, c.Limit = s.level(c.Capacity), s.limit(c.Capacity)
		}
		if c := tardiness(got, factor, ByHand, e.play(gate).Tally); c.Against < best.Against {
			best, best.Setting = c, name
		}
	}
	return best
}
