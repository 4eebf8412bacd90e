//go:build !race

package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// These tests upset a back end whose level has been found.

// withDeadlines returns the mix, with each target a deadline.
func withDeadlines(capacity int) []sim.Class {
	classes := sim.Mix(capacity, sim.LogNormal(0.5))
	for i := range classes {
		classes[i].Timeout = classes[i].Within
	}
	return classes
}

// To let go after a freeze would drown a back end that is overloaded already.
func TestAFreezeUnderOverloadIsSoonForgotten(t *testing.T) {
	const freezes, thaws, end = 20 * second, 23 * second, 33 * second
	patient := busy("only", 8, 20*ms)
	patient.Timeout = 2 * second
	for name, classes := range map[string][]sim.Class{"mix": withDeadlines(8), "patient": {patient}, "no deadline": {busy("only", 8, 20*ms)}} {
		for _, cancels := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, cancels=%v", name, cancels), func(t *testing.T) {
				onBothKinds(t, 8, func(t *testing.T, b sim.Backend) {
					b.Cancels, b.Changes = cancels, []sim.Change{{At: freezes}, {At: thaws, Capacity: 8}}
					traffic := sim.Traffic{Classes: classes, Phases: []sim.Phase{{For: 10 * second, Load: 0.5}, {For: end, Load: 2}}, Duration: end}
					for seed := range uint64(2) {
						after := play(b, &sim.Gate{}, traffic, traffic.Requests(seed)).between(end-5*second, end)
						if cores := after.served().Seconds() / 5; cores < 0.85*8 {
							t.Errorf("seed %d: 5 s after the thaw, %.1f of 8 do work that is on time", seed, cores)
						}
						if level := after.mean(func(o sim.Outcome) float64 { return float64(o.Level) }); level > 32 {
							t.Errorf("seed %d: 5 s after the thaw, the mean level is %.0f", seed, level)
						}
					}
				})
			})
		}
	}
}

// A level that cannot help must not go on refusing work, though a few deadlines are missed with none.
func TestLatencyThatTriplesRefusesNothingForLong(t *testing.T) {
	const triples, settled, end = 20 * second, 45 * second, minute
	classes := []sim.Class{busy("short", 1.5, 4*ms), busy("long", 5, 130*ms)}
	for i := range classes {
		classes[i].Timeout = 750 * ms
	}
	traffic := sim.Traffic{Classes: classes, Duration: end}
	for seed := range uint64(4) {
		r := play(sim.Backend{Capacity: sim.NoKnee, Cancels: true}, &sim.Gate{}, traffic, edited(traffic, seed, func(r *sim.Request) bool {
			if r.Arrival > triples {
				r.Work *= 3
			}
			return true
		}))
		if refused := r.between(settled, end).share(func(o sim.Outcome) bool { return o.Fate == sim.Refused }); refused > 0 {
			t.Errorf("seed %d: %.3f were refused", seed, refused)
		}
	}
}

// Short work that is served first shows nothing of the crowd, and long work must.
func TestLongWorkIsHeldThoughShortWorkIsNeverSlow(t *testing.T) {
	classes := []sim.Class{busy("short", 0.01, 100*time.Microsecond), busy("long", 4, 200*ms)}
	classes[1].Spread = sim.LogNormal(0.1)
	traffic := sim.Traffic{Classes: classes, Phases: sim.Bursts(), Duration: minute}
	slowest := func(g *sim.Gate) (most time.Duration) {
		for _, o := range play(sim.Backend{Capacity: 4, Favours: ms}, g, traffic, traffic.Requests(1)).between(10*second, minute) {
			most = max(most, o.Ended-o.Admitted)
		}
		return most
	}
	if gated, ungated := slowest(&sim.Gate{}), slowest(nil); gated > ungated/2 {
		t.Errorf("the slowest ran for %v, and for %v with no queue", gated, ungated)
	}
}

// The long jobs that fill their level wait for those that it holds back.
func TestHungLongWorkDoesNotHoldItsKindForLong(t *testing.T) {
	const hangs = 19*second + 500*ms // in mid-burst
	classes := sim.Mix(2, sim.LogNormal(0.2))
	traffic := sim.Traffic{Classes: classes, Phases: sim.Bursts(), Duration: 40 * second}
	hung := 0
	r := play(sim.Backend{Capacity: 2, Favours: 20 * ms}, &sim.Gate{}, traffic, edited(traffic, 1, func(r *sim.Request) bool {
		if r.Class == 2 && r.Arrival > hangs && hung < 8 {
			hung, r.Sleep = hung+1, time.Hour
		}
		return true
	}))
	for _, o := range r.between(hangs, minute) {
		if wait := o.Admitted - o.Arrival; o.Fate != sim.Served || wait > 10*second {
			t.Fatalf("a request of %v waited for %v, with fate %d", o.Arrival, wait, o.Fate)
		}
	}
}

// A trial that the returning capacity happens to meet seems to have brought it back.
func TestABriefLossOfCapacityIsNotBlamedOnOthers(t *testing.T) {
	onBothKinds(t, 8, func(t *testing.T, b sim.Backend) {
		traffic := sim.Traffic{Classes: sim.Mix(8, sim.LogNormal(0.5)), Phases: []sim.Phase{{For: 7 * second, Load: 0.9}, {For: 2 * second, Load: 2}}, Duration: 9 * second}
		for lost := 100 * ms; lost <= second; lost += 50 * ms {
			b.Changes = []sim.Change{{At: 5 * second, Capacity: 2}, {At: 5*second + lost, Capacity: 8}}
			if last := play(b, &sim.Gate{}, traffic, traffic.Requests(1)).between(8*second, 9*second)[0]; last.Level > 64 {
				t.Errorf("after a loss of %v, the level is %d in the next burst", lost, last.Level)
			}
		}
	})
}

// Work with no deadline passes a found level in the end, but a flood must not.
func TestALastingFloodStaysBehindTheOtherTenant(t *testing.T) {
	modest, flood := busy("page", 1, 20*ms), busy("page", 12, 20*ms)
	flood.Tenant, flood.Name = 1, "flood"
	traffic := sim.Traffic{Classes: []sim.Class{modest, flood}, Duration: 70 * second}
	requests := edited(traffic, 1, func(r *sim.Request) bool { return r.Class == 0 || r.Arrival > 10*second })
	s := sim.Scenario{Classes: traffic.Names(), Tenants: []string{"modest", "flood"}, Gates: []*sim.Gate{{}}, Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 4}}
	if got := s.Run(requests).Tenants[0]; got.LateShare() > 0.05 || got.Refused > 0 {
		t.Errorf("of the modest tenant's requests, %.2f are late and %d refused", got.LateShare(), got.Refused)
	}
}
