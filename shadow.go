package waggle

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/internal/policy"
)

// A forecast is kept for keptTimes as long as it took to make, which bounds their cost, but within these times.
const keptTimes, keptAtLeast, keptAtMost = 100, time.Second, 2 * time.Minute

// A shadow is what a gate keeps while it is in shadow mode.
type shadow struct {
	recent forecast.Recent // under the gate's lock
	seed   maphash.Seed

	mu      sync.Mutex // held while a forecast is made, and taken before the gate's
	latest  Forecast
	staleAt time.Duration
}

// SetShadow turns [Config.Shadow] on or off. What the gate has learned is kept.
func (g *Gate) SetShadow(on bool) {
	g.lock()
	defer g.mu.Unlock()
	if on == g.admitter.Shadow() {
		return
	}
	g.setShadowLocked(on)
	g.dispatchLocked()
	text := "shadow mode off: work above the level waits"
	if on {
		text = "shadow mode on: only the limits hold work back"
	}
	g.journal.Add(g.clock.Time(g.now), "", text)
}

func (g *Gate) setShadowLocked(on bool) {
	g.admitter.SetShadow(on)
	if g.shadow = nil; on {
		g.shadow = &shadow{seed: maphash.MakeSeed()}
	}
}

// add takes in the first holder of a job as it leaves. Work that gave its slot back for a
// while is taken to have come that much later, so that it ends when it did.
func (s *shadow) add(p *Permit, now time.Duration) {
	if p.outcome == policy.Void { // a stream, or work that was not timed
		return
	}
	j := p.job
	r := forecast.Record{Duration: j.Owner.ran + now - j.Arrived, Wait: forecast.ToMicros(p.waited), Class: j.Class.ID()}
	if r.Start = now - r.Duration - p.waited; j.Owner.targeted {
		r.Target = forecast.ToMicros(max(j.Target-r.Start, 1))
	}
	if _, split := j.Class.Key(); split {
		r.Part = maphash.Comparable(s.seed, j.Class)
	}
	s.recent.Add(r)
}

// Forecast says what would change if the gate left shadow mode. It reports false if the
// gate is not in it.
//
// It fits a back end to the last 32,768 pieces of work, and plays them through a simulated
// gate with the same settings. That happens on the caller's goroutine, and can take about a
// second. The answer is then kept for a hundred times as long, so polling costs little.
func (g *Gate) Forecast() (_ Forecast, ok bool) {
	g.mu.Lock()
	s := g.shadow
	g.mu.Unlock()
	if s == nil {
		return Forecast{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := g.Stats()
	if began := g.clock.Now(); began >= s.staleAt {
		g.mu.Lock()
		records, settings := s.recent.Records(), g.admitter.Settings()
		g.mu.Unlock()
		s.latest = g.forecast(records, settings, &stats)
		now := g.clock.Now()
		s.staleAt = now + min(max(keptTimes*(now-began), keptAtLeast), keptAtMost)
	}
	return s.latest.showing(&stats), true // a name may have been masked since
}

func (g *Gate) forecast(records []forecast.Record, settings admit.Config, stats *Stats) Forecast {
	names := map[uint64]string{}
	for _, c := range stats.Classes {
		names[c.ID] = c.Name
	}
	t, from := forecast.NewTrace(forecast.NewLog(records, names), forecast.Config{}), stats.Time
	if len(records) > 0 {
		from = g.clock.Time(records[0].Start)
	}
	ctx := context.Background()
	return newForecast(t, new(t.Predict(ctx, &settings, t.AsLogged(ctx))), from)
}
