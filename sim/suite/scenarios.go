package suite

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
)

// A Promise is what a group of rows shows.
type Promise string

// The promises, in the order of the rows.
const (
	NoTuning Promise = "No tuning"
	NoHarm   Promise = "No harm"
	Change   Promise = "Changing capacity"
	Overload Promise = "Overload"
	Fairness Promise = "Fairness"
	Services Promise = "No harm to real services"
	Workers  Promise = "Workers in bursts"
	NearHand Promise = "Every kind of back end"
	Fit      Promise = "A steady back end"
	Lengths  Promise = "Learning lengths"
)

type scenario struct {
	promise Promise
	name    string
	backend sim.Backend // with no Capacity, it is played at each of the Config's
	play    play
}

// A play fills in an experiment's classes, changes what else it needs, and runs it.
type play func(experiment) []Check

// classes returns traffic that just fills a capacity at load 1.
type classes func(capacity int) []sim.Class

const ms = time.Millisecond

func scenarios() (all []scenario) {
	on := func(kind sim.Kind, promise Promise, name string, p play) {
		all = append(all, scenario{promise, name + [...]string{sim.Sharing: ", sharing", sim.FirstCome: ", first come"}[kind], sim.Backend{Kind: kind}, p})
	}
	both := func(promise Promise, name string, p play) {
		on(sim.Sharing, promise, name, p)
		on(sim.FirstCome, promise, name, p)
	}
	on(sim.Sharing, NoTuning, "mix", likeAnExpert(mix(0.5), 1.5, 3))
	on(sim.Sharing, NoTuning, "mix at sigma 1", likeAnExpert(mix(1), 1.5, 2))
	on(sim.Sharing, NoTuning, "mix, short work favoured", favouring)
	on(sim.FirstCome, NoTuning, "mix", likeAnExpert(mix(0.5), 2, 10))
	on(sim.FirstCome, NoTuning, "mix at sigma 1", likeAnExpert(mix(1), 2, 10))
	both(NoTuning, "twelve gates", twelveGates)

	both(NoHarm, "half load", noHarm(mix(0.5), func(e *experiment) { e.traffic.Phases = steady(0.5) }))
	both(NoHarm, "one class at sigma 1.5", noHarm(oneClass(1.5)))
	both(NoHarm, "mix at sigma 1.5", noHarm(mix(1.5)))
	on(sim.Sharing, NoHarm, "no knee", noHarm(mix(0.5), func(e *experiment) { e.backend.Capacity = sim.NoKnee }))
	for _, rate := range []float64{20, 200, 1000} {
		both(NoHarm, fmt.Sprint(rate, " sleepers a second"), noHarm(withSleepers(rate)))
	}
	both(NoHarm, "one gate in twelve", noHarm(mix(0.5), func(e *experiment) { e.traffic.Replicas, e.alone = 12, true }))
	both(NoHarm, "cold start", noHarm(mix(0.5), startInBurst))

	both(Change, "dip under traffic", dipUnderTraffic)
	both(Change, "dip with traffic", dipWithTraffic)

	both(Overload, "load 2, mix", overload(mix(0.5), false))
	both(Overload, "load 2, mix, cancelled", overload(mix(0.5), true))
	both(Overload, "load 2, one class", overload(oneClass(0.5), false))
	both(Overload, "load 2, one class, cancelled", overload(oneClass(0.5), true))

	both(Fairness, "endless short work", endlessShortWork)
	both(Fairness, "the guard in bursts", guardInBursts)
	both(Fairness, "flood at half load", flood(steady(0.5)))
	both(Fairness, "flood in bursts", flood(sim.Bursts()))
	return slices.Concat(all, serviceScenarios(), backendScenarios(), lengthScenarios())
}

func steady(load float64) []sim.Phase { return []sim.Phase{{For: time.Hour, Load: load}} }

func mix(sigma float64) classes {
	return func(capacity int) []sim.Class { return sim.Mix(capacity, sim.LogNormal(sigma)) }
}

func oneClass(sigma float64) classes {
	return func(capacity int) []sim.Class {
		return []sim.Class{{Name: "only", Rate: 100 * float64(capacity), Work: 10 * ms, Spread: sim.LogNormal(sigma), Within: 100 * ms}}
	}
}

func withSleepers(rate float64) classes {
	return func(capacity int) []sim.Class {
		sleeper := sim.Class{Name: "sleeper", Rate: rate, Steady: true, Sleep: 500 * ms, Spread: sim.LogNormal(0.5), Within: 2 * time.Second}
		return append(mix(0.5)(capacity), sleeper)
	}
}

func likeAnExpert(c classes, ofHand, underNoQueue float64) play {
	return func(e experiment) []Check {
		e.traffic.Classes = c(e.backend.Capacity)
		got := e.play(unset).Tally
		return []Check{e.nearHand(got, ofHand), tardiness(got, 1/underNoQueue, NoQueue, e.play(nil).Tally)}
	}
}

// favouring is a back end whose short work shows nothing of how crowded it is.
func favouring(e experiment) []Check {
	e.backend.Favours, e.traffic.Classes = 20*ms, mix(0.2)(e.backend.Capacity)
	return []Check{e.nearHand(e.play(unset).Tally, 1.5)}
}

func twelveGates(e experiment) []Check {
	e.traffic.Classes, e.traffic.Replicas = mix(0.5)(e.backend.Capacity), 12
	return []Check{tardiness(e.play(unset).Tally, 1/1.5, NoQueue, e.play(nil).Tally)}
}

func noHarm(c classes, changes ...func(*experiment)) play {
	return func(e experiment) []Check {
		e.traffic.Classes = c(e.backend.Capacity)
		for _, change := range changes {
			change(&e)
		}
		return harmless(e.play(unset).Tally, e.play(nil).Tally)
	}
}

// startInBurst ends before the second burst, whose gains would hide the first's harm.
func startInBurst(e *experiment) {
	slices.Reverse(e.traffic.Phases)
	e.traffic.Duration, e.runs = 5*time.Second, 4*e.runs
}

// dip cuts the capacity to a quarter, or to 1, from a third of the way through a run.
func (e *experiment) dip(lasting time.Duration) (down, up sim.Change) {
	full := e.backend.Capacity
	down = sim.Change{At: e.traffic.Duration / 3, Capacity: max(int(math.Round(float64(full)/4)), 1)}
	up = sim.Change{At: down.At + lasting, Capacity: full}
	e.traffic.Classes, e.backend.Changes = mix(0.5)(full), []sim.Change{down, up}
	return down, up
}

// dipUnderTraffic keeps the traffic coming, so capacity returns to a backlog.
func dipUnderTraffic(e experiment) []Check {
	const window = 500 * ms
	_, up := e.dip(10 * time.Second)
	done := make([]time.Duration, time.Minute/window)
	e.observe = func(o sim.Outcome) {
		if i := int((o.Ended - up.At) / window); o.Fate == sim.Served && o.Ended >= up.At && i < len(done) {
			done[i] += o.Work
		}
	}
	got := e.play(unset).Tally
	windows := len(done) // which stands for never
	if i := slices.IndexFunc(done, func(work time.Duration) bool { return e.shareOfCapacity(work, window) >= 0.9 }); i >= 0 {
		windows = i + 1
	}
	return []Check{e.nearHand(got, 1.5), {Measure: Recovery, Got: float64(windows) * window.Seconds(), Bound: 5}}
}

// dipWithTraffic thins the traffic in step, so that the level decides the
// tardiness, and no backlog does.
func dipWithTraffic(e experiment) []Check {
	down, up := e.dip(e.traffic.Duration / 3)
	e.edit = func(r *sim.Request) bool {
		// The nanoseconds of an arrival are as good as random.
		return r.Arrival < down.At || r.Arrival >= up.At || int(r.Arrival%time.Duration(up.Capacity)) < down.Capacity
	}
	return []Check{e.nearHand(e.play(unset).Tally, 1.5)}
}

func (e experiment) shareOfCapacity(work, within time.Duration) float64 {
	return work.Seconds() / (within.Seconds() * float64(e.backend.Capacity*e.runs))
}

// servedByClass returns the work served while traffic still arrived.
func (e experiment) servedByClass() []time.Duration {
	served := make([]time.Duration, len(e.traffic.Classes))
	e.observe = func(o sim.Outcome) {
		if o.Fate == sim.Served && o.Ended <= e.traffic.Duration {
			served[o.Class] += o.Work
		}
	}
	e.play(unset)
	return served
}

// overload makes every target a deadline. The gate starts cold, at load 2.
func overload(c classes, cancels bool) play {
	return func(e experiment) []Check {
		e.traffic.Classes, e.traffic.Phases, e.backend.Cancels = c(e.backend.Capacity), steady(2), cancels
		for i, class := range e.traffic.Classes {
			e.traffic.Classes[i].Timeout = class.Within
		}
		var onTime time.Duration
		for _, work := range e.servedByClass() {
			onTime += work
		}
		return []Check{{Measure: OnTimeWork, Got: e.shareOfCapacity(onTime, e.traffic.Duration), Bound: 0.9}}
	}
}

func endlessShortWork(e experiment) []Check {
	size, spread := float64(e.backend.Capacity), sim.LogNormal(0.5)
	e.traffic.Phases, e.traffic.Classes = nil, []sim.Class{
		{Name: "short", Rate: 1.2 * size / 0.002, Work: 2 * ms, Spread: spread, Within: 20 * ms},
		{Name: "long", Rate: 0.2 * size / 0.120, Work: 120 * ms, Spread: spread, Within: time.Second},
	}
	served := e.servedByClass()
	return []Check{{Measure: LongShare, Got: served[1].Seconds() / max(served[0]+served[1], 1).Seconds(), Bound: 0.05}}
}

func guardInBursts(e experiment) []Check {
	e.traffic.Classes = mix(0.5)(e.backend.Capacity)
	return []Check{tardiness(e.play(unset).Tally, 1.25, Unguarded, e.play(&sim.Gate{Unguarded: true}).Tally)}
}

// flood has four tenants send the mix, each at a quarter of the load. A sixth of
// the way in, the first adds ten times its share, with targets a quarter as long.
func flood(phases []sim.Phase) play {
	return func(e experiment) []Check {
		e.tenants, e.traffic.Phases = []string{"flooder", "a", "b", "c"}, phases
		share := mix(0.5)(e.backend.Capacity)
		for i := range share {
			share[i].Rate /= float64(len(e.tenants))
			for tenant := range e.tenants {
				share[i].Tenant = int32(tenant)
				e.traffic.Classes = append(e.traffic.Classes, share[i])
			}
		}
		usual := int32(len(e.traffic.Classes))
		for _, c := range share {
			c.Tenant, c.Rate, c.Steady, c.Within = 0, 10*c.Rate, true, c.Within/4
			e.traffic.Classes = append(e.traffic.Classes, c)
		}
		others := func(floodAt time.Duration) (t sim.Tally) {
			e.edit = func(r *sim.Request) bool { return r.Class < usual || r.Arrival >= floodAt }
			for _, tenant := range e.play(unset).Tenants[1:] {
				t.Merge(tenant)
			}
			return t
		}
		return []Check{lateShare(others(e.traffic.Duration/6), NoFlood, others(e.traffic.Duration))}
	}
}
