//go:build !race

package sim_test

import (
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// These tests are of the level that a gate with no settings finds.

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

func onBothKinds(t *testing.T, capacity int, test func(*testing.T, sim.Backend)) {
	for _, kind := range []sim.Kind{sim.Sharing, sim.FirstCome} {
		b := sim.Backend{Kind: kind, Capacity: capacity}
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

// busy returns a class that keeps so many cores busy at load 1, with a target of ten lengths.
func busy(name string, cores float64, length time.Duration) sim.Class {
	return sim.Class{Name: name, Rate: cores / length.Seconds(), Work: length, Spread: sim.LogNormal(0.5), Within: 10 * length}
}

// edited returns the traffic's requests that edit keeps, as it leaves them.
func edited(traffic sim.Traffic, seed uint64, edit func(*sim.Request) bool) iter.Seq[sim.Request] {
	return func(yield func(sim.Request) bool) {
		for r := range traffic.Requests(seed) {
			if edit(&r) && !yield(r) {
				return
			}
		}
	}
}

// A record is every outcome of a run.
type record []sim.Outcome

func play(b sim.Backend, gate *sim.Gate, traffic sim.Traffic, requests iter.Seq[sim.Request]) (r record) {
	observe := func(o sim.Outcome) { r = append(r, o) }
	sim.Scenario{Classes: traffic.Names(), Gates: []*sim.Gate{gate}, Backend: b, Observe: observe}.Run(requests)
	return r
}

// between returns the requests that ended from one time up to another.
func (r record) between(from, to time.Duration) record {
	at := func(t time.Duration) int {
		i, _ := slices.BinarySearchFunc(r, t, func(o sim.Outcome, t time.Duration) int { return int(o.Ended - t) })
		return i
	}
	return r[at(from):at(to)]
}

func (r record) mean(of func(sim.Outcome) float64) (mean float64) {
	for _, o := range r {
		mean += of(o) / float64(len(r))
	}
	return mean
}

func (r record) share(is func(sim.Outcome) bool) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(r), func(o sim.Outcome) bool { return !is(o) }))) / float64(len(r))
}

func (r record) served() (work time.Duration) {
	for _, o := range r {
		if o.Fate == sim.Served {
			work += o.Work
		}
	}
	return work
}

func wantNoHarm(t *testing.T, gated, ungated record, negligible time.Duration) {
	t.Helper()
	tardiness := func(o sim.Outcome) float64 { return float64(o.Tardiness()) }
	got, base := gated.mean(tardiness), ungated.mean(tardiness)
	t.Logf("mean tardiness is %v, and %v with no queue", time.Duration(got), time.Duration(base))
	if got > 1.1*base+float64(negligible) || len(gated) == 0 {
		t.Errorf("that is over 1.1 times as much, plus %v", negligible)
	}
	late := func(o sim.Outcome) bool { return o.Late() }
	if got, base := gated.share(late), ungated.share(late); got > base+0.02 {
		t.Errorf("%.3f are late, and %.3f with no queue", got, base)
	}
	if refused := gated.share(func(o sim.Outcome) bool { return o.Fate == sim.Refused }); refused > 0 {
		t.Errorf("%.5f were refused", refused)
	}
}

// The mean latency swings a hundredfold, which a limiter that watches it takes for overload.
func TestAChangeOfMixIsNotOverload(t *testing.T) {
	onBothKinds(t, 16, func(t *testing.T, b sim.Backend) {
		traffic := sim.Traffic{Classes: []sim.Class{busy("short", 8, ms), busy("long", 8, 200*ms)}, Duration: 40 * second}
		requests := edited(traffic, 1, func(r *sim.Request) bool {
			r.Timeout = 2 * second
			common := r.Class == int32(r.Arrival/(10*second))%2
			return common != (r.Arrival%100 == 0) // 99 in 100 of one class, and 1 of the other
		})
		wantNoHarm(t, play(b, &sim.Gate{}, traffic, requests), play(b, nil, traffic, requests), ms/2)
	})
}

func TestThroughputFollowsTenfoldCapacity(t *testing.T) {
	onBothKinds(t, 4, func(t *testing.T, b sim.Backend) {
		const grows = 20 * second
		b.Changes = []sim.Change{{At: grows, Capacity: 40}}
		traffic := sim.Traffic{
			Classes:  []sim.Class{busy("only", 4, 10*ms)},
			Phases:   []sim.Phase{{For: grows / 2, Load: 0.5}, {For: grows / 2, Load: 1.5}, {For: minute, Load: 12}},
			Duration: grows + 4*second,
		}
		r := play(b, &sim.Gate{}, traffic, traffic.Requests(1))
		if level := r.between(grows-second, grows)[0].Level; level > 12 {
			t.Fatalf("the level was %d before the change, and had no need to rise", level)
		}
		if cores := r.between(grows+3*second, grows+4*second).served().Seconds(); cores < 0.9*40 {
			t.Errorf("3 s after the change, %.1f of 40 are in use", cores)
		}
	})
}

func TestTheLevelDoesNotDriftUpInAnHourOfOverload(t *testing.T) {
	for name, tt := range map[string]struct {
		calm    time.Duration
		timeout time.Duration // from the end of the calm
	}{
		"after a calm":            {calm: minute},
		"from the start":          {},
		"every request times out": {calm: minute, timeout: 5 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, 4, func(t *testing.T, b sim.Backend) {
				traffic := sim.Traffic{Classes: []sim.Class{busy("only", 4, 100*ms)}, Phases: []sim.Phase{{For: time.Hour, Load: 1.2}}, Duration: time.Hour}
				if tt.calm > 0 {
					traffic.Phases = slices.Insert(traffic.Phases, 0, sim.Phase{For: tt.calm, Load: 0.5})
				}
				// Without MaxWait nothing is shed, and all work soon passes the level.
				r := play(b, &sim.Gate{MaxWait: 30 * second}, traffic, edited(traffic, 1, func(r *sim.Request) bool {
					if r.Arrival > tt.calm {
						r.Timeout = tt.timeout
					}
					return true
				}))
				level := func(o sim.Outcome) float64 { return float64(o.Level) }
				highest := slices.MaxFunc(r.between(5*minute, 15*minute), func(a, b sim.Outcome) int { return a.Level - b.Level }).Level
				early, last := r.between(5*minute, 15*minute).mean(level), r.between(50*minute, 60*minute).mean(level)
				// A level that was never found cannot drift, and holds nothing back.
				if int(last+0.5) > highest || last > 1.1*early || last > 10*float64(b.Capacity) {
					t.Errorf("the mean level is %.1f in minutes 50 to 60; in minutes 5 to 15 it was %.1f, and at most %d", last, early, highest)
				}
			})
		})
	}
}

// The back end has moved further away, or its data has grown. Holding work back cannot mend that.
func TestLatencyThatTriplesForGoodDoesNoLastingHarm(t *testing.T) {
	const triples, settled, end = 20 * second, 30 * second, minute
	for name, slow := range map[string]func(*sim.Request) bool{
		"by waiting": func(r *sim.Request) bool { r.Sleep = 2 * r.Work; return true },
		// A third of the requests stay, so that the load is still a half.
		"by working": func(r *sim.Request) bool { r.Work *= 3; return r.Arrival%3 == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, 8, func(t *testing.T, b sim.Backend) {
				traffic := sim.Traffic{Classes: sim.Mix(8, sim.LogNormal(0.5)), Phases: []sim.Phase{{For: end, Load: 0.5}}, Duration: end}
				for seed := range uint64(3) {
					requests := edited(traffic, seed, func(r *sim.Request) bool { return r.Arrival < triples || slow(r) })
					wantNoHarm(t, play(b, &sim.Gate{}, traffic, requests).between(settled, end), play(b, nil, traffic, requests).between(settled, end), ms/2)
				}
			})
		})
	}
}

func TestMinLevelIsAFloor(t *testing.T) {
	onBothKinds(t, 4, func(t *testing.T, b sim.Backend) {
		traffic := sim.Traffic{Classes: sim.Mix(4, sim.LogNormal(0.5)), Phases: sim.Bursts(), Duration: 10 * second}
		lowest := func(g *sim.Gate) int {
			return slices.MinFunc(play(b, g, traffic, traffic.Requests(1)), func(a, b sim.Outcome) int { return a.Level - b.Level }).Level
		}
		if free, floored := lowest(&sim.Gate{}), lowest(&sim.Gate{MinLevel: 20}); free >= 20 || floored != 20 {
			t.Errorf("the level fell to %d with a floor of 20, and to %d with none", floored, free)
		}
	})
}

func TestALongJobStartsUnderEndlessShortWork(t *testing.T) {
	onBothKinds(t, 4, func(t *testing.T, b sim.Backend) {
		long := busy("long", 0.02, 200*ms)
		long.Steady, long.Spread = true, nil // the bound goes by its length
		traffic := sim.Traffic{
			Classes:  []sim.Class{busy("short", 4, 5*ms), long},
			Phases:   []sim.Phase{{For: 10 * second, Load: 0.5}, {For: time.Hour, Load: 1.2}},
			Duration: 2 * minute,
		}
		longJobs := slices.DeleteFunc(play(b, &sim.Gate{}, traffic, traffic.Requests(1)), func(o sim.Outcome) bool { return o.Class != 1 })
		if len(longJobs) < 5 {
			t.Fatalf("only %d long jobs came", len(longJobs))
		}
		// Its target, a second more, and the time for 7% of four cores to cover its length, with room for three in line.
		const bound = 2*second + second + 3*(200*ms*14/4)
		for _, o := range longJobs {
			if o.Fate != sim.Served || o.Admitted-o.Arrival > bound {
				t.Errorf("the long job of %v ended at %v with fate %d, and was admitted at %v", o.Arrival, o.Ended, o.Fate, o.Admitted)
			}
		}
	})
}
