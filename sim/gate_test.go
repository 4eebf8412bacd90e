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
	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/sim"
)

type ending struct {
	at   time.Duration
	fate sim.Fate
}

// cores are a sharing back end for goroutines.
type cores struct {
	mu    sync.Mutex
	start time.Time
	jobs  event.Processor
	done  map[event.ID]chan struct{}
	timer *time.Timer
}

func newCores(n int) *cores {
	c := &cores{start: time.Now(), jobs: event.NewProcessor(n), done: map[event.ID]chan struct{}{}}
	c.timer = time.AfterFunc(time.Hour, func() {
		c.update(func(now time.Duration) {
			id := c.jobs.First()
			c.jobs.Remove(id, now)
			close(c.done[id])
		})
	})
	return c
}

func (c *cores) update(change func(now time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.start)
	if change(now); c.jobs.Len() > 0 {
		c.timer.Reset(c.jobs.Due() - now)
	} else {
		c.timer.Stop()
	}
}

func (c *cores) serve(ctx context.Context, id event.ID, work time.Duration) {
	done := make(chan struct{})
	c.update(func(now time.Duration) {
		c.done[id] = done
		c.jobs.Add(id, work, now)
	})
	select {
	case <-done:
	case <-ctx.Done():
		c.update(func(now time.Duration) { c.jobs.Remove(id, now) })
	}
}

// playForReal plays a scenario's requests through a real gate.
func playForReal(ctx context.Context, gate *waggle.Gate, s sim.Scenario, requests []sim.Request) []ending {
	backend := newCores(s.Backend.Capacity)
	endings := make([]ending, len(requests))
	start := time.Now()
	var all sync.WaitGroup
	for i, r := range requests {
		time.Sleep(r.Arrival - time.Since(start))
		all.Go(func() {
			work := waggle.Work{Class: s.Classes[r.Class], Tenant: s.Tenants[r.Tenant], Weight: float64(r.Weight), Within: r.Within}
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
				time.Sleep(r.Sleep)
				if r.Work > 0 {
					backend.serve(ctx, event.ID(i), r.Work)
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
	limits := map[string]int{"report": 2, "a": 3}
	for _, tt := range []struct {
		name    string
		finds   bool // the gate has no level, and the back end has a knee for it to find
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
		{name: "no settings", finds: true},
		{name: "no settings, default targets", finds: true, alter: func(r *sim.Request) { r.Unstated = true }},
		{name: "no settings, deadlines", finds: true, alter: func(r *sim.Request) { r.Timeout = r.Within }, expect: sim.Refused},
		{name: "no settings, sleepers", finds: true, alter: func(r *sim.Request) {
			if r.Class == 2 {
				r.Sleep, r.Work = r.Work, 0
			}
		}},
		{name: "no settings, tenants and weights", finds: true, alter: func(r *sim.Request) {
			r.Tenant, r.Weight = int32(r.Arrival%3), float32(r.Work%4)
		}},
		{
			name: "floor and limits", finds: true, config: waggle.Config{MinLevel: 12, ClassLimits: limits, TenantLimits: limits},
			adjust: func(g *sim.Gate) { g.MinLevel, g.ClassLimits, g.TenantLimits = 12, limits, limits },
			alter:  func(r *sim.Request) { r.Tenant = int32(r.Arrival % 3) },
		},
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

			backend := sim.Backend{Capacity: 2 * level, Cancels: true}
			if !tt.finds {
				tt.config.Level, backend.Capacity = level, sim.NoKnee
			}
			gate := sim.NewGate(sim.Order(tt.config.Order), tt.config.Level)
			if tt.adjust != nil {
				tt.adjust(gate)
			}
			simulated := make([]ending, len(requests))
			held := false
			scenario := sim.Scenario{
				Classes: traffic.Names(),
				Gates:   []*sim.Gate{gate},
				Tenants: []string{"", "a", "b"},
				Backend: backend,
				Observe: func(o sim.Outcome) {
					simulated[o.Index] = ending{o.Ended, o.Fate}
					held = held || o.Admitted > o.Arrival && o.Level < 100
				},
			}
			result := scenario.Run(slices.Values(requests))
			if !held || result.Late == 0 || !slices.ContainsFunc(simulated, func(e ending) bool { return e.fate == tt.expect }) {
				t.Fatalf("the traffic is too light to test anything: %+v", result.Tally)
			}

			synctest.Test(t, func(t *testing.T) {
				for i, got := range playForReal(t.Context(), waggle.NewGate(tt.config), scenario, requests) {
					if got != simulated[i] {
						t.Fatalf("request %d, %+v: real %+v, simulated %+v", i, requests[i], got, simulated[i])
					}
				}
			})
		})
	}
}
