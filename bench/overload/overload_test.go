package main

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle/sim"
)

// With no limiter, the model must do as much on time as the simulator's back end.
func TestTheBackendIsTheSimulators(t *testing.T) {
	for _, b := range backends {
		b.Capacity = 2
		r := race{backend: b.Backend, classes: workloads(2)[1].classes, calm: time.Second, length: 2 * time.Second, seed: 1}
		traffic := sim.Traffic{Classes: r.classes, Phases: []sim.Phase{{For: r.calm, Load: 0.5}, {For: r.length, Load: 2}}, Duration: r.calm + r.length}
		traffic.Classes[0].Timeout = traffic.Classes[0].Within
		var want float64
		sim.Scenario{Classes: traffic.Names(), Backend: b.Backend, Observe: func(o sim.Outcome) {
			if !o.Late() && o.Ended >= r.calm && o.Ended < traffic.Duration {
				want += o.Work.Seconds() / r.length.Seconds() / 2
			}
		}}.Run(traffic.Requests(r.seed))
		synctest.Test(t, func(t *testing.T) {
			got := r.run(t.Context(), []contender{{do: func(_ context.Context, _ string, serve func()) { serve() }}})[0]
			if math.Abs(got-want) > 1e-6 || want == 0 {
				t.Errorf("%s: %v of capacity was on time, want %v", b.name, got, want)
			}
		})
	}
}

func TestEveryContenderServesWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := contenders(4)
		r := race{backend: sim.Backend{Kind: sim.FirstCome, Capacity: 4, Cancels: true}, classes: workloads(4)[1].classes, calm: 2 * time.Second, length: 3 * time.Second}
		for i, share := range r.run(t.Context(), all) {
			if share < 0.3 || share > 1.05 {
				t.Errorf("%s (%s): %.2f of capacity was on time", all[i].name, all[i].setting, share)
			}
		}
	})
}
