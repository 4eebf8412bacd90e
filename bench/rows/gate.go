package rows

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"golang.org/x/sync/semaphore"

	"github.com/waggle/waggle"
)

func gateRows() []Row {
	var all []Row
	for _, v := range variants {
		all = append(all, enterRow(v.name("gate-enter"), v, 1, 2))
	}
	return append(all,
		enterRow(cancellable.name("gate-contended"), cancellable, runtime.GOMAXPROCS(0), 0),
		queueRow(targets.name("gate-queue"), targets),
		policyRow("few-classes", fewClasses),
		policyRow("random", randomWork),
		Row{Name: "gate-waiters/bytes", MaxBytes: 256, Waggle: Setting{"limit=1,room=100000", weighWaiters}},
	)
}

// enterRow enters and leaves with a slot always free.
func enterRow(name string, v variant, callers int, target float64) Row {
	type limiter = adaptivelimiter.AdaptiveLimiter[struct{}]
	failsafe := func(acquire func(context.Context, limiter) adaptivelimiter.Permit) func(*testing.B) {
		return func(b *testing.B) {
			ctxs, limit := v.contexts(b), uint(max(callers, 20))
			l := adaptivelimiter.NewBuilder[struct{}]().WithLimits(limit, 10*limit, limit).Build()
			timeCalls(b, callers, func(i int) { acquire(ctxs.of(i), l).Record() })
		}
	}
	return Row{
		Name:   name,
		Allocs: slices.Contains(variants, v),
		Waggle: defaults(func(b *testing.B) {
			gate, ctxs := waggle.NewGate(waggle.Config{}), v.contexts(b)
			timeCalls(b, callers, func(i int) {
				permit, err := gate.Enter(ctxs.of(i))
				must(err)
				permit.Leave()
			})
		}),
		Peers: []Peer{{"failsafe-go", target, []Setting{
			{"AcquirePermit", failsafe(func(ctx context.Context, l limiter) adaptivelimiter.Permit {
				permit, err := l.AcquirePermit(ctx)
				must(err)
				return permit
			})},
			{"TryAcquirePermit", failsafe(func(ctx context.Context, l limiter) adaptivelimiter.Permit {
				must(ctx.Err())
				permit, _ := l.TryAcquirePermit()
				return permit
			})},
		}}},
	}
}

// queueRow has 1,024 callers share four slots. Each yields while it holds one, so nearly all must wait.
func queueRow(name string, v variant) Row {
	const callers, slots = 1024, 4
	return Row{
		Name: name,
		Waggle: Setting{"limit=4", func(b *testing.B) {
			gate, ctxs := waggle.NewGate(waggle.Config{Limit: slots, Room: callers}), v.contexts(b)
			timeCalls(b, callers, func(i int) {
				permit, err := gate.Enter(ctxs.of(i))
				must(err)
				runtime.Gosched()
				permit.Leave()
			})
		}},
		Peers: []Peer{{"semaphore", 0, []Setting{{"x/sync", func(b *testing.B) {
			held, ctxs := semaphore.NewWeighted(slots), v.contexts(b)
			timeCalls(b, callers, func(i int) {
				must(held.Acquire(ctxs.of(i), 1))
				runtime.Gosched()
				held.Release(1)
			})
		}}, {"channel", func(b *testing.B) {
			held, ctxs := make(chan struct{}, slots), v.contexts(b)
			timeCalls(b, callers, func(i int) {
				select {
				case held <- struct{}{}:
				case <-ctxs.of(i).Done():
					panic("a context ended")
				}
				runtime.Gosched()
				<-held
			})
		}}}}},
	}
}

const manyWaiters = 100_000

// weighWaiters reports what a waiter at a gate holds beyond a goroutine that
// waits on a shared channel or its context.
func weighWaiters(b *testing.B) {
	for range b.N {
		gate := waggle.NewGate(waggle.Config{Limit: 1, Room: manyWaiters})
		holder, err := gate.Enter(context.Background())
		must(err)
		var parked atomic.Int64
		never := make(chan struct{})
		park := func(ctx context.Context) {
			parked.Add(1)
			select {
			case <-never:
			case <-ctx.Done():
			}
		}
		allParked := func() bool { return parked.Load() == manyWaiters }

		weighGoroutines(park, allParked) // the runtime keeps its goroutine records, so make them first
		parked.Store(0)
		plain := weighGoroutines(park, allParked)
		gated := weighGoroutines(func(ctx context.Context) {
			if _, err := gate.Enter(ctx); err == nil {
				panic("a waiter passed the limit")
			}
		}, func() bool { return gate.Stats().Waiting == manyWaiters })
		holder.Leave()
		gated.minus(plain).report(b, manyWaiters)
	}
}

// weighGoroutines returns the memory that many goroutines hold while in wait.
func weighGoroutines(wait func(context.Context), allWaiting func() bool) weight {
	var all sync.WaitGroup
	defer all.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	before := weigh()
	for range manyWaiters {
		all.Go(func() { wait(ctx) })
	}
	await(allWaiting)
	return weigh().minus(before)
}
