package sim_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/sim"
)

type ending struct {
	at   time.Duration
	fate sim.Fate
}

// playForReal sleeps through each request behind a real gate.
func playForReal(ctx context.Context, gate *waggle.Gate, classes []string, requests []sim.Request) []ending {
	endings := make([]ending, len(requests))
	start := time.Now()
	var all sync.WaitGroup
	for i, r := range requests {
		time.Sleep(r.Arrival - time.Since(start))
		all.Go(func() {
			work := waggle.Work{Class: classes[r.Class], Within: r.Within}
			if r.Unstated {
				work.Within = 0
			}
			ctx := waggle.With(ctx, work)
			if r.Timeout != 0 {
				var cancel func()
				ctx, cancel = context.WithTimeout(ctx, r.Timeout)
				defer cancel()
			}
			err := gate.Do(ctx, func(ctx context.Context) error {
				select {
				case <-time.After(r.Work):
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			endings[i].at = time.Since(start)
			if errors.Is(err, waggle.ErrOverloaded) {
				endings[i].fate = sim.Refused
			} else if err != nil {
				endings[i].fate = sim.TimedOut
			}
		})
	}
	all.Wait()
	return endings
}

// In fake time, every request must end at the same nanosecond in both.
func TestSimulatedGateIsTheRealGate(t *testing.T) {
	const level = 3
	for _, tt := range []struct {
		name    string
		config  waggle.Config
		adjust  func(*sim.Gate)
		classes []sim.Class
		alter   func(*sim.Request)
		expect  sim.Fate // some request must end so, or the case shows nothing
	}{
		{name: "overtaking"},
		{name: "default targets", alter: func(r *sim.Request) { r.Unstated = true }},
		{name: "EDF", config: waggle.Config{Order: waggle.EDF}},
		{name: "SRPT", config: waggle.Config{Order: waggle.SRPT}},
		{
			name: "kept slot", config: waggle.Config{Limit: level}, adjust: func(g *sim.Gate) { g.Limit = level },
			// Short work is so rare that often only the alarm frees the slot.
			classes: []sim.Class{
				{Name: "short", Rate: 5, Work: time.Millisecond, Within: time.Second},
				{Name: "long", Rate: 30, Work: 100 * time.Millisecond, Spread: sim.LogNormal(1), Within: time.Second / 2},
			},
		},
		{name: "full room", config: waggle.Config{Room: 20}, adjust: func(g *sim.Gate) { g.Room = 20 }, expect: sim.Refused},
		{
			name: "long wait", config: waggle.Config{MaxWait: time.Second / 3},
			adjust: func(g *sim.Gate) { g.MaxWait = time.Second / 3 }, expect: sim.Refused,
		},
		{name: "default wait", alter: func(r *sim.Request) { r.Work *= 40 }, expect: sim.Refused},
		{name: "deadlines", alter: func(r *sim.Request) { r.Timeout = r.Within / 2 }, expect: sim.TimedOut},
	} {
		t.Run(tt.name, func(t *testing.T) {
			traffic := sim.Traffic{Classes: sim.Mix(2*level, sim.LogNormal(0.5)), Phases: sim.Bursts(), Duration: 6 * time.Second}
			if tt.classes != nil {
				traffic.Classes, traffic.Duration = tt.classes, time.Minute
			}
			requests := slices.Collect(traffic.Requests(1))
			for i := 0; i < len(requests) && tt.alter != nil; i++ {
				tt.alter(&requests[i])
			}

			gate := sim.NewGate(sim.Order(tt.config.Order), level)
			if tt.adjust != nil {
				tt.adjust(gate)
			}
			simulated := make([]ending, len(requests))
			result := sim.Scenario{
				Classes: traffic.Names(),
				Gates:   []*sim.Gate{gate},
				Backend: sim.Backend{Capacity: sim.NoKnee, Cancels: true},
				Observe: func(o sim.Outcome) { simulated[o.Index] = ending{o.Ended, o.Fate} },
			}.Run(slices.Values(requests))
			if result.Late == 0 || !slices.ContainsFunc(simulated, func(e ending) bool { return e.fate == tt.expect }) {
				t.Fatalf("the traffic is too light to test anything: %+v", result.Tally)
			}

			synctest.Test(t, func(t *testing.T) {
				tt.config.Level = level
				for i, got := range playForReal(t.Context(), waggle.NewGate(tt.config), traffic.Names(), requests) {
					if got != simulated[i] {
						t.Fatalf("request %d, %+v: real %+v, simulated %+v", i, requests[i], got, simulated[i])
					}
				}
			})
		})
	}
}
