package sim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

func TestTimelines(t *testing.T) {
	type endings = []ending
	oneCore, oneWorker := sim.Backend{Capacity: 1}, sim.Backend{Kind: sim.FirstCome, Capacity: 1}
	oneSlot := sim.NewGate(sim.FCFS, 1)
	for _, tt := range []struct {
		name     string
		backend  sim.Backend
		gates    []*sim.Gate
		requests []sim.Request
		want     endings
	}{
		{"cores are shared", oneCore, nil, []sim.Request{{Work: 30}, {Work: 10}}, endings{{at: 40}, {at: 20}}},
		{"workers take turns", oneWorker, nil, []sim.Request{{Work: 30}, {Work: 10}, {Work: 5}}, endings{{at: 30}, {at: 40}, {at: 45}}},
		{"sleep uses no capacity", oneWorker, nil, []sim.Request{{Sleep: 30}, {Work: 10}, {Sleep: 5, Work: 5}}, endings{{at: 30}, {at: 10}, {at: 15}}},
		{"sleep holds a slot", oneCore, []*sim.Gate{oneSlot}, []sim.Request{{Sleep: 30}, {Work: 10}}, endings{{at: 30}, {at: 40}}},
		{
			"replicas share the back end", oneCore, []*sim.Gate{oneSlot, nil},
			[]sim.Request{{Work: 10}, {Work: 10}, {Work: 10, Replica: 1}}, endings{{at: 20}, {at: 30}, {at: 20}},
		},
		{
			"cores go", sim.Backend{Capacity: 2, Changes: []sim.Change{{At: 10, Capacity: 1}, {At: 30, Capacity: 2}}}, nil,
			[]sim.Request{{Work: 30}, {Work: 30}}, endings{{at: 40}, {at: 40}},
		},
		{
			"workers come", sim.Backend{Kind: sim.FirstCome, Capacity: 1, Changes: []sim.Change{{At: 10, Capacity: 2}}}, nil,
			[]sim.Request{{Work: 30}, {Work: 5}}, endings{{at: 30}, {at: 15}},
		},
		{
			"work runs on past its deadline, but waiting ends", oneCore, []*sim.Gate{oneSlot},
			[]sim.Request{{Work: 30, Timeout: 10}, {Work: 5, Timeout: 30}, {Work: 5, Timeout: 50}},
			endings{{30, sim.TimedOut}, {30, sim.TimedOut}, {at: 35}},
		},
		{
			"a back end that cancels", sim.Backend{Kind: sim.FirstCome, Capacity: 1, Cancels: true}, nil,
			[]sim.Request{{Work: 30, Timeout: 10}, {Work: 5, Timeout: 7}, {Sleep: 50, Timeout: 3}, {Work: 5}},
			endings{{10, sim.TimedOut}, {7, sim.TimedOut}, {3, sim.TimedOut}, {at: 15}},
		},
		{"a full back end", sim.Backend{Capacity: 1, Room: 1}, nil, []sim.Request{{Work: 5}, {Work: 5}}, endings{{at: 5}, {0, sim.Refused}}},
	} {
		got := make(endings, len(tt.requests))
		sim.Scenario{
			Classes: []string{""}, Gates: tt.gates, Backend: tt.backend,
			Observe: func(o sim.Outcome) { got[o.Index] = ending{o.Ended, o.Fate} },
		}.Run(slices.Values(tt.requests))
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}

func TestTallies(t *testing.T) {
	r := sim.Scenario{
		Classes: []string{"a", "b"},
		Tenants: []string{"x", "y"},
		Gates:   []*sim.Gate{nil, nil},
		Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 1, Room: 2},
	}.Run(slices.Values([]sim.Request{
		{Work: 30, Within: 30, Replica: 1},
		{Work: 60, Within: 60, Weight: 2, Class: 1, Tenant: 1},
		{Work: 10, Within: 60, Class: 1},
	}))
	got := fmt.Sprint(r.Requests, r.Late, r.Refused, r.MeanResponse(), r.MeanTardiness(), r.MeanWeightedTardiness(),
		r.ServedWork(), r.OnTimeWork(), r.Classes[1].LateShare(), r.Tenants[0].LateShare(), r.Replicas[1].LateShare())
	if want := "3 2 1 40ns 10ns 20ns 90ns 30ns 1 0.5 0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTrafficHasItsLoad(t *testing.T) {
	sleeper := sim.Class{Name: "sleeper", Rate: 100, Steady: true, Sleep: time.Second}
	traffic := sim.Traffic{Classes: append(sim.Mix(8, sim.LogNormal(0.5)), sleeper), Phases: sim.Bursts(), Duration: 200 * time.Second, Replicas: 2}
	var calm, burst, sleepers, second, all float64
	for r := range traffic.Requests(1) {
		if r.Arrival%(5*time.Second) < 4*time.Second {
			calm += r.Work.Seconds()
		} else {
			burst += r.Work.Seconds()
		}
		sleepers += r.Sleep.Seconds()
		second += float64(r.Replica)
		all++
	}
	for name, ratio := range map[string]float64{
		"calm load": calm / (160 * 8) / 0.5, "burst load": burst / (40 * 8) / 2,
		"sleepers": sleepers / 200 / 100, "second replica's share": second / all / 0.5,
	} {
		if math.Abs(ratio-1) > 0.03 {
			t.Errorf("%s is %.3f times what was asked", name, ratio)
		}
	}
}

func Example() {
	const ms = time.Millisecond
	// A report arrives just before a lookup, and there is one worker.
	requests := []sim.Request{
		{Arrival: 0, Work: 5 * ms, Within: 20 * ms},
		{Arrival: 1 * ms, Work: 120 * ms, Within: time.Second, Class: 1},
		{Arrival: 2 * ms, Work: 5 * ms, Within: 20 * ms},
	}
	scenario := sim.Scenario{
		Classes: []string{"lookup", "report"},
		Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 1},
	}
	fmt.Println("late with no queue:", scenario.Run(slices.Values(requests)).Late)
	scenario.Gates = []*sim.Gate{sim.NewGate(sim.ASETS, 1)}
	fmt.Println("late with a gate:", scenario.Run(slices.Values(requests)).Late)
	// Output:
	// late with no queue: 1
	// late with a gate: 0
}
