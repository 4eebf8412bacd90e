//go:build !race

package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// These tests are of which work a found level holds.

func held(o sim.Outcome) bool { return o.Admitted > o.Arrival }

// A queue would only put short requests behind long ones, which nothing tells apart.
func TestEqualTenantsMakeNothingWait(t *testing.T) {
	only := busy("only", 2, 10*ms)
	only.Spread = sim.LogNormal(1.2)
	traffic := sim.Traffic{Classes: []sim.Class{only}, Phases: sim.Bursts(), Duration: minute, Tenants: 5}
	var r record
	sim.Scenario{
		Classes: traffic.Names(), Tenants: []string{"a", "b", "c", "d", "e"}, Gates: []*sim.Gate{{}},
		Backend: sim.Backend{Capacity: 2}, Observe: func(o sim.Outcome) { r = append(r, o) },
	}.Run(traffic.Requests(1))
	if after := r.between(10*second, minute); after.share(held) > 0 || after[0].Level > 10 {
		t.Errorf("%.3f of the requests waited, at a level of %d", after.share(held), after[0].Level)
	}
}

// Each hand-over costs a real gate some time, and so small a crowd makes nothing late.
func TestACrowdOfBriefWorkIsNotHeld(t *testing.T) {
	only := sim.Class{Name: "only", Rate: 1, Pool: &sim.Pool{Clients: 32}, Work: ms / 5, Spread: sim.LogNormal(0.2), Within: 10 * ms}
	traffic := sim.Traffic{Classes: []sim.Class{only}, Duration: 4 * second}
	r := play(sim.Backend{Capacity: 2}, &sim.Gate{}, traffic, traffic.Requests(1)).between(2*second, 4*second)
	if r.share(held) > 0 || r[0].Level > 10 {
		t.Errorf("%.3f of the requests waited, at a level of %d", r.share(held), r[0].Level)
	}
}

// As where every file of a repository has a path of its own.
func TestAStreamOfNewClassesDoesNotPassTheLevel(t *testing.T) {
	traffic := sim.Traffic{Classes: []sim.Class{busy("page", 0.5, 5*ms), busy("new", 1.5, 50*ms)}, Phases: sim.Bursts(), Duration: 30 * second}
	names := traffic.Names()
	var requests []sim.Request
	for r := range traffic.Requests(1) {
		if r.Class == 1 {
			r.Class, names = int32(len(names)), append(names, fmt.Sprint("new ", len(names)))
		}
		requests = append(requests, r)
	}
	latency := func(gate *sim.Gate) time.Duration {
		s := sim.Scenario{Classes: names, Gates: []*sim.Gate{gate}, Backend: sim.Backend{Capacity: 2}}
		return s.Run(slices.Values(requests)).Classes[0].MeanResponse()
	}
	if got, base := latency(&sim.Gate{}), latency(nil); got > base/2 {
		t.Errorf("a page takes %v, and %v with no queue", got, base)
	}
}
