package sim_test

import (
	"math"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// mmcResponse is the mean response time of an M/M/c queue, in service times.
func mmcResponse(c int, load float64) float64 {
	offered, blocked := load*float64(c), 1.0
	for k := 1; k <= c; k++ {
		blocked = offered * blocked / (float64(k) + offered*blocked) // Erlang B
	}
	waits := blocked / (1 - load*(1-blocked)) // Erlang C
	return 1 + waits/(float64(c)-offered)
}

func TestClosedForms(t *testing.T) {
	const load, service, requests = 0.7, 10 * time.Millisecond, 1_000_000
	sharing := func(n int) sim.Backend { return sim.Backend{Capacity: n} }
	workers := func(n int) sim.Backend { return sim.Backend{Kind: sim.FirstCome, Capacity: n} }
	for _, tt := range []struct {
		name    string
		servers int
		backend sim.Backend
		gate    *sim.Gate
		spread  sim.Spread
		want    float64
	}{
		{"M/M/1", 1, workers(1), nil, sim.Exponential, 1 / (1 - load)},
		{"M/D/1", 1, workers(1), nil, nil, 1 + load/(2*(1-load))},
		{"M/M/4", 4, workers(4), nil, sim.Exponential, mmcResponse(4, load)},
		{"M/M/4 at a gate", 4, sharing(sim.NoKnee), sim.NewGate(sim.FCFS, 4), sim.Exponential, mmcResponse(4, load)},
		// Under processor sharing, the mean does not depend on the spread.
		{"M/M/1-PS", 1, sharing(1), nil, sim.Exponential, 1 / (1 - load)},
		{"M/G/1-PS", 1, sharing(1), nil, sim.LogNormal(1), 1 / (1 - load)},
		{"M/D/4-PS", 4, sharing(4), nil, nil, mmcResponse(4, load)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			rate := load * float64(tt.servers) / service.Seconds()
			traffic := sim.Traffic{
				Classes:  []sim.Class{{Rate: rate, Work: service, Spread: tt.spread}},
				Duration: time.Duration(requests/rate) * time.Second,
			}
			scenario := sim.Scenario{Classes: traffic.Names(), Gates: []*sim.Gate{tt.gate}, Backend: tt.backend}
			got := float64(scenario.Run(traffic.Requests(1)).MeanResponse()) / float64(service)
			t.Logf("%.4f service times, against %.4f: %+.2f%%", got, tt.want, 100*(got/tt.want-1))
			if math.Abs(got/tt.want-1) > 0.02 {
				t.Error("more than 2% off")
			}
		})
	}
}
