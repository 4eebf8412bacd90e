package main

import (
	"context"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/waggle/waggle"
)

// A contender is one limiter at one setting. Its do calls serve, or refuses to.
type contender struct {
	name, setting string
	do            func(ctx context.Context, class string, serve func())
}

// A tuning is how a peer adapts. All but the first are told the true capacity.
type tuning struct {
	name   string
	start  int // zero for the library's
	window time.Duration
}

// A queue is what a peer does when it is full.
type queue struct {
	name  string
	order limiter.QueueOrdering
	size  int // in multiples of the capacity or, for failsafe-go, of its limit
}

func contenders(capacity int) []contender {
	gate := waggle.NewGate(waggle.Config{})
	all := []contender{{"Waggle", "", func(ctx context.Context, class string, serve func()) {
		// A refusal shows as work that was never served.
		_ = gate.Do(waggle.With(ctx, waggle.Work{Class: class}), func(ctx context.Context) error {
			serve()
			return ctx.Err()
		})
	}}}
	tunings := []tuning{{"defaults", 0, time.Second}, {"start at capacity", capacity, time.Second}, {"start at capacity, 100 ms windows", capacity, 100 * time.Millisecond}}
	for _, q := range []queue{{name: "no queue"}, {"short queue", limiter.OrderingFIFO, 1}, {"long queue", limiter.OrderingLIFO, 4}} {
		for _, t := range tunings {
			all = append(all, failsafe(t, q))
			vegas, gradient, aimd := limit.NewDefaultVegasLimit("", nil, nil), limit.NewDefaultGradient2Limit("", nil, nil), limit.NewDefaultAIMDLimit("", nil)
			if t.start > 0 {
				vegas, aimd = limit.NewDefaultVegasLimitWithLimit("", t.start, nil, nil), limit.NewAIMDLimit("", t.start, 0.9, 1, nil)
				gradient = must(limit.NewGradient2Limit("", t.start, 200, t.start, func(int) int { return 1 }, 0.2, 600, nil, nil))
			}
			all = append(all, netflix("Vegas", vegas, t, q, capacity), netflix("Gradient2", gradient, t, q, capacity), netflix("AIMD", aimd, t, q, capacity))
		}
		all = append(all, netflix("fixed limit", limit.NewFixedLimit("", capacity, nil), tuning{"the capacity", capacity, time.Second}, q, capacity))
	}
	return all
}

func failsafe(t tuning, q queue) contender {
	builder := adaptivelimiter.NewBuilder[struct{}]()
	if t.start > 0 {
		builder.WithLimits(uint(t.start), 200, uint(t.start))
	}
	if t.window < time.Second {
		builder.WithRecentWindow(t.window, 30*t.window, 10)
	}
	if q.size > 0 {
		builder.WithQueueing(float64(q.size+1)/2, float64(q.size))
	}
	l := builder.Build()
	acquire := func(ctx context.Context) (adaptivelimiter.Permit, bool) {
		if q.size == 0 {
			return l.TryAcquirePermit()
		}
		permit, err := l.AcquirePermit(ctx)
		return permit, err == nil
	}
	return contender{"failsafe-go", t.name + ", " + q.name, func(ctx context.Context, _ string, serve func()) {
		if permit, ok := acquire(ctx); ok {
			serve()
			permit.Record() // a timeout too, as it has no other sign of overload
		}
	}}
}

// netflix returns a limiter of go-concurrency-limits.
func netflix(name string, algorithm core.Limit, t tuning, q queue, capacity int) contender {
	fewestSamples := int(t.window / (10 * time.Millisecond)) // the library's 100 in 1 s
	var l core.Limiter = must(limiter.NewDefaultLimiter(algorithm, int64(t.window), int64(t.window), int64(100*time.Microsecond), fewestSamples,
		strategy.NewSimpleStrategy(algorithm.EstimatedLimit()), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance))
	if q.size > 0 {
		l = limiter.NewQueueBlockingLimiterFromConfig(l, limiter.QueueLimiterConfig{Ordering: q.order, MaxBacklogSize: q.size * capacity, BacklogEvictDoneCtx: true})
	}
	return contender{name, t.name + ", " + q.name, func(ctx context.Context, _ string, serve func()) {
		listener, ok := l.Acquire(ctx)
		switch {
		case !ok:
		case ctx.Err() != nil:
			listener.OnIgnore()
		default:
			if serve(); ctx.Err() != nil {
				listener.OnDropped()
			} else {
				listener.OnSuccess()
			}
		}
	}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
