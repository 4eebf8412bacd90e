package sim_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

func TestTimelinesOfRealServices(t *testing.T) {
	type (
		endings  = []ending
		requests = []sim.Request
	)
	oneCore, oneSlot := sim.Backend{Capacity: 1}, []*sim.Gate{{Order: sim.FCFS, Level: 1, Limit: 1, MaxWait: 100}}
	cancelling := sim.Backend{Capacity: 1, Cancels: true}
	pause := []sim.Change{{At: 5, Capacity: 1, Paused: true}, {At: 25, Capacity: 1}}
	locked := &sim.Script{Locked: 10}
	calls := &sim.Script{Call: &sim.Request{Work: 20}}
	retries := &sim.Script{Retries: 2, Backoff: 10}
	for _, tt := range []struct {
		name     string
		backend  sim.Backend
		gates    []*sim.Gate
		requests requests
		want     endings
	}{
		{"workers share cores", sim.Backend{Kind: sim.FirstCome, Capacity: 2, Cores: 1}, nil, requests{{Work: 30}, {Work: 10}, {Work: 5}}, endings{{at: 45}, {at: 20}, {at: 30}}},
		{
			"a batch ends together", sim.Backend{Kind: sim.Batching, Capacity: 2, Overhead: 10}, nil,
			requests{{Work: 1}, {Work: 2}, {Work: 3}, {Work: 4}}, endings{{at: 11}, {at: 26}, {at: 26}, {at: 40}},
		},
		{"a pause stops a busy worker", sim.Backend{Kind: sim.FirstCome, Capacity: 1, Changes: pause}, nil, requests{{Work: 10}}, endings{{at: 30}}},
		{"a pause stops a batch", sim.Backend{Kind: sim.Batching, Capacity: 1, Overhead: 5, Changes: pause}, nil, requests{{Work: 5}}, endings{{at: 30}}},
		{"a lock delays only its users", oneCore, nil, requests{{Script: locked}, {Script: locked, Work: 5}, {Work: 3}}, endings{{at: 10}, {at: 25}, {at: 3}}},
		{"cancelling frees the lock", cancelling, nil, requests{{Script: locked, Timeout: 4}, {Script: locked}}, endings{{4, sim.TimedOut}, {at: 14}}},
		{"a caller waits for its call", oneCore, nil, requests{{Script: calls, Work: 5}}, endings{{at: 25}, {at: 20}}},
		{"a call waits for its caller's slot", oneCore, oneSlot, requests{{Script: calls, Work: 5}}, endings{{100, sim.Refused}, {100, sim.Refused}}},
		{"a call outlives its caller", cancelling, nil, requests{{Script: calls, Work: 5, Timeout: 8}}, endings{{8, sim.TimedOut}, {at: 20}}},
		{
			"a refused client backs off", sim.Backend{Capacity: 1, Room: 1}, nil,
			requests{{Work: 25}, {Work: 5, Script: retries}}, endings{{at: 25}, {at: 35}},
		},
		{"retries run out", cancelling, nil, requests{{Work: 50, Timeout: 5, Script: retries}}, endings{{45, sim.TimedOut}}},
		{
			"a retry queues behind its own first attempt", sim.Backend{Kind: sim.FirstCome, Capacity: 1}, nil,
			requests{{Work: 30}, {Work: 10, Timeout: 25, Script: retries}}, endings{{at: 30}, {at: 50}},
		},
	} {
		got := make(endings, len(tt.want))
		result := sim.Scenario{
			Classes: []string{""}, Gates: tt.gates, Backend: tt.backend,
			Observe: func(o sim.Outcome) { got[o.Index] = ending{o.Ended, o.Fate} },
		}.Run(slices.Values(tt.requests))
		var response time.Duration
		for _, e := range tt.want {
			response += e.at
		}
		if n := len(tt.want); !slices.Equal(got, tt.want) || result.Requests != n || result.MeanResponse() != response/time.Duration(n) {
			t.Errorf("%s: got %v and %+v, want %v", tt.name, got, result.Tally, tt.want)
		}
	}
}

func near(t *testing.T, name string, got, want float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= 0.03) {
		t.Errorf("%s is %.4g, not %.4g", name, got, want)
	}
}

func TestClosedFormsOfRealServices(t *testing.T) {
	const ms = time.Millisecond
	play := func(b sim.Backend, lasting time.Duration, class sim.Class) sim.Result {
		traffic := sim.Traffic{Classes: []sim.Class{class}, Duration: lasting}
		return sim.Scenario{Classes: traffic.Names(), Backend: b}.Run(traffic.Requests(1))
	}
	response := func(b sim.Backend, class sim.Class) float64 {
		return play(b, 2000*time.Second, class).MeanResponse().Seconds()
	}
	// With exponential lengths, only the cores decide the mean.
	near(t, "8 workers on 2 cores", response(sim.Backend{Kind: sim.FirstCome, Capacity: 8, Cores: 2}, sim.Class{Rate: 120, Work: 10 * ms, Spread: sim.Exponential}), 0.01*mmcResponse(2, 0.6))
	near(t, "a lock, as M/D/1", response(sim.Backend{Capacity: 8}, sim.Class{Rate: 60, Locked: 10 * ms}), 0.01*(1+0.6/(2*0.4)))

	// Batches that never rest take overhead/(1-load). A request waits for half of one, and is in the next.
	batches := sim.Backend{Kind: sim.Batching, Capacity: 10_000, Overhead: 500 * ms}
	near(t, "batches at load 0.2", response(batches, sim.Class{Rate: 40, Work: 5 * ms}), 1.5*0.5/0.8)
	near(t, "batches at load 0.5", response(batches, sim.Class{Rate: 100, Work: 5 * ms}), 1.5*0.5/0.5)

	// The interactive response time law: clients = throughput × (response + think).
	closed := play(sim.Backend{Kind: sim.FirstCome, Capacity: 4}, 200*time.Second, sim.Class{Rate: 1, Work: 10 * ms, Spread: sim.Exponential, Pool: &sim.Pool{Clients: 200, Think: 100 * ms}})
	near(t, "a closed loop's throughput", float64(closed.Requests)/200, 400)
	near(t, "a closed loop's response", closed.MeanResponse().Seconds(), 200.0/400-0.1)
}

func TestAutoscalerAddsWorkersOnePeriodLate(t *testing.T) {
	var ends []time.Duration
	sim.Scenario{
		Classes: []string{""},
		Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 1, Autoscaler: sim.Autoscaler{Every: 10, Target: 0.5, Min: 1, Max: 3}},
		Observe: func(o sim.Outcome) { ends = append(ends, o.Ended) },
	}.Run(slices.Values([]sim.Request{{Work: 100}, {Work: 100}, {Work: 100}, {Work: 100}, {Arrival: 1000, Work: 5}, {Arrival: 1000, Work: 5}}))
	// There are 2 workers from 20, the most from 40, and 1 again once it is idle.
	if want := []time.Duration{100, 120, 140, 200, 1005, 1010}; !slices.Equal(ends, want) {
		t.Errorf("got %v, want %v", ends, want)
	}
}

func TestEpisodesChangeLengths(t *testing.T) {
	const s = time.Second
	traffic := sim.Traffic{Duration: 40 * s, Classes: []sim.Class{{Rate: 5000, Work: s, Episodes: []sim.Episode{
		{For: 10 * s, Slowdown: 5, Fades: true},
		{From: 20 * s, For: 10 * s, Sleep: 8 * s, Spared: 0.75},
	}}}}
	var lengths [4]float64
	for r := range traffic.Requests(1) {
		lengths[r.Arrival/(10*s)] += (r.Sleep + r.Work).Seconds() / 50_000
	}
	for i, want := range []float64{3, 1, 3, 1} {
		near(t, "the mean length", lengths[i], want)
	}
}

func TestTenantsAreEqualAndChangeNothingElse(t *testing.T) {
	traffic := sim.Traffic{Classes: sim.Mix(8, sim.Exponential), Duration: 30 * time.Second}
	plain := slices.Collect(traffic.Requests(1))
	traffic.Tenants = 5
	var shares [5]float64
	for i, r := range slices.Collect(traffic.Requests(1)) {
		shares[r.Tenant] += 1 / float64(len(plain))
		if r.Tenant = 0; r != plain[i] {
			t.Fatalf("got %+v, want %+v", r, plain[i])
		}
	}
	for _, share := range shares {
		near(t, "a tenant's share", share, 0.2)
	}
}
