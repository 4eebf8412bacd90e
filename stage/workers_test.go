package stage_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

func TestALoneOperationWaitsForNoTimer(t *testing.T) {
	for style, h := range styles(func(_ context.Context, n int) (int, error) { return n, nil }) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				f := stage.Then(stage.Then(shared(rt, "a", h), byTens(rt, "b", h, stage.Config{})), exclusive(rt, "c", h))
				for range 2 {
					call(t.Context(), t, f, 1).is(1).by(0)
					send(t.Context(), t, f, 2).is(2).by(0)
					warm(t, f)
				}
			})
		})
	}
}

func TestWaitersCostNoGoroutineEach(t *testing.T) {
	const waiters = 100_000
	bubble(t, stage.RuntimeConfig{Room: waiters}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		f := exclusive(rt, "blocked", l.holding(0))
		ctx, before := expiring(t, time.Hour), runtime.NumGoroutine()
		for n := range waiters {
			wantOK(t, f.Send(ctx, n, nil))
		}
		pass(soon)
		wantEqual(t, "waiting", rt.Stats().Stages[0].Waiting, waiters-1)
		if added := runtime.NumGoroutine() - before; added > 10 {
			t.Errorf("%d goroutines were added", added)
		}
	})
}

func TestSlowHandlersRunAsAPoolWithinItsBounds(t *testing.T) {
	for _, c := range []struct{ workers, limit, want int }{{0, 0, 1024}, {5, 0, 5}, {5, 3, 3}, {2, 3, 2}} {
		t.Run(fmt.Sprintf("Workers=%d,Limit=%d", c.workers, c.limit), func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Workers: c.workers, Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
				var running gauge
				f := stage.Shared(rt, "slow", do(func(int) { running.stay(time.Second) }), stage.Config{Limit: c.limit})
				for _, o := range sendAll(t, f, upTo(2*c.want)...) {
					o.is(o.in).by(2*time.Second + soon)
				}
				wantEqual(t, "most at once", running.most(), c.want)
			})
		})
	}
}

func TestWorkersEndAfterABurst(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Processors: 2}, func(t *testing.T, rt *stage.Runtime) {
		wantEchoes(sendAll(t, shared(rt, "slow", sleep(time.Second)), upTo(500)...)...)
		if pass(time.Minute); rt.Stats().Workers > 32 {
			t.Errorf("%d idle workers are left", rt.Stats().Workers)
		}
	})
}

func TestAFastOperationThatBlocksHoldsUpNoOther(t *testing.T) {
	for _, blocked := range [][]int{{0}, {50}, {99}, {10, 11, 12, 60}} {
		t.Run(fmt.Sprint(blocked), func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
				l := newLatch(t)
				f := stage.Then(stage.Then(shared(rt, "before", echo()), shared(rt, "blocks", l.holding(blocked...))), shared(rt, "after", echo()))
				unrelated := exclusive(rt, "unrelated", echo())
				warm(t, f)
				warm(t, unrelated)
				all := append(sendAll(t, f, upTo(100)...), send(bg, t, unrelated, 100))
				pass(10 * ms)
				done := 0
				for _, o := range all {
					done += int(o.count.Load())
				}
				wantEqual(t, "outcomes", done, len(all)-len(blocked))
				l.open()
				wantEchoes(all...)
			})
		})
	}
}

func TestABlockedPartitionHoldsUpNoOther(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		f := byTens(rt, "keyed", l.holding(11), stage.Config{})
		warm(t, f)
		all := sendAll(t, f, 10, 11, 12, 20)
		all[0].is(10).by(10 * ms)
		all[3].is(20).by(10 * ms)
		all[2].stillWaits()
		l.open()
		wantEchoes(all...)
	})
}

func TestABlockedCallbackHoldsUpNoOther(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		f, l := exclusive(rt, "work", echo()), newLatch(t)
		warm(t, f)
		wantOK(t, f.Send(bg, 0, func(int, error) { l.wait() }))
		for _, o := range sendAll(t, f, upTo(50)...) {
			o.is(o.in).by(10 * ms)
		}
	})
}

// In each case the event is the last, so no later arrival can hide a lost wake-up.
func TestWaitingWorkStartsAsSoonAsItMay(t *testing.T) {
	for event, finish := range map[string]func(ctx context.Context, rt *stage.Runtime){
		"a return":       func(context.Context, *stage.Runtime) {},
		"a panic":        func(context.Context, *stage.Runtime) { panic(errBoom) },
		"a Goexit":       func(context.Context, *stage.Runtime) { runtime.Goexit() },
		"a cancellation": func(ctx context.Context, _ *stage.Runtime) { <-ctx.Done() },
		"a nested Call": func(ctx context.Context, rt *stage.Runtime) {
			_, _ = shared(rt, "inner", echo()).Call(ctx, 0)
		},
	} {
		for scarce, c := range map[string]stage.RuntimeConfig{"turn": {}, "worker": {Workers: 1}, "place": {Room: 1}} {
			t.Run(event+" frees a "+scarce, func(t *testing.T) {
				bubble(t, c, func(t *testing.T, rt *stage.Runtime) {
					f := exclusive(rt, "work", stage.Each(func(ctx context.Context, n int) (int, error) {
						if n == 0 {
							time.Sleep(time.Second)
							finish(ctx, rt)
						}
						return n, nil
					}))
					call(expiring(t, time.Second), t, f, 0)
					call(expiring(t, time.Second-ms), t, f, 1) // a dead head
					if scarce == "worker" {
						f = shared(rt, "other", echo())
					}
					call(bg, t, f, 2).is(2).by(time.Second)
				})
			})
		}
	}
}

// cohorts sends n operations while the only worker is held, and returns how many cohorts they made.
func cohorts(t *testing.T, rt *stage.Runtime, f flow, n int) uint64 {
	l := newLatch(t)
	call(bg, t, shared(rt, "holds the worker", l.holding(0)), 0)
	before := rt.Stats().Stages[0].Cohorts
	all := sendAll(t, f, upTo(n)...)
	pass(0)
	l.open()
	wantEchoes(all...)
	return rt.Stats().Stages[0].Cohorts - before
}

func TestACohortIsWhatWaitsUpToMaxCohort(t *testing.T) {
	for maxCohort, want := range map[int]uint64{0: 1, 1: 40, 16: 3} {
		bubble(t, stage.RuntimeConfig{Workers: 1, Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
			f := stage.Shared(rt, "fast", echo(), stage.Config{MaxCohort: maxCohort})
			warm(t, f)
			wantEqual(t, fmt.Sprint("cohorts with MaxCohort ", maxCohort), cohorts(t, rt, f, 40), want)
		})
	}
}

func TestACohortIsCutToATimeBudget(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "middling", sleep(25*time.Microsecond))
		warm(t, f)
		if n := cohorts(t, rt, f, 400); n < 10 || n > 100 { // 10 ms of work
			t.Errorf("%d cohorts", n)
		}
	})
}

func TestProcessorsBoundFastWork(t *testing.T) {
	for name, c := range map[string]struct {
		config stage.Config
		keys   []int
		want   int
	}{
		"all by default":                   {stage.Config{}, upTo(64), 4},
		"those listed":                     {stage.Config{Processors: []int{1, 3}}, upTo(64), 2},
		"idle ones take partitions":        {stage.Config{}, dealtToFirstOf(4), 4},
		"unless balancing is turned off":   {stage.Config{NoBalance: true}, dealtToFirstOf(4), 1},
		"which still deals partitions out": {stage.Config{NoBalance: true}, upTo(64), 4},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Processors: 4}, func(t *testing.T, rt *stage.Runtime) {
				var running gauge
				f := byTens(rt, "fast", do(func(int) {
					running.stay(10 * time.Microsecond)
				}), c.config)
				warm(t, f)
				var all []*outcome
				for _, key := range c.keys {
					all = append(all, sendAll(t, f, 10*key, 10*key+1)...)
				}
				wantEchoes(all...)
				wantEqual(t, "most at once", running.most(), c.want)
			})
		})
	}
}

// dealtToFirstOf returns keys of many partitions, all of which start on the first processor.
func dealtToFirstOf(processors int) (keys []int) {
	for key, p := range partitions(64, upTo(200)...) {
		if p%processors == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// partitions returns the partition of each key.
func partitions[K stage.Key](count int, keys ...K) []int {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(bg)
	f := stage.Partitioned(rt, "where", func(k K) K { return k }, func(p stage.Partition) stage.Handler[K, int] {
		return stage.Each(func(context.Context, K) (int, error) { return p.Index, nil })
	}, stage.Config{Partitions: count})
	found := make([]int, len(keys))
	for i, k := range keys {
		found[i], _ = f.Call(bg, k)
	}
	return found
}

// The clock stands still until every goroutine has blocked, so no timer can have helped.
func TestAHandlerThatIsKnownToBlockHoldsUpNoOtherForAnyTime(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "cache", do(func(n int) {
			if n%25 == 24 {
				time.Sleep(200 * time.Microsecond)
			}
		}))
		warm(t, f)
		send(bg, t, f, 24).is(24)
		for _, o := range sendAll(t, f, upTo(500)...) {
			if o.is(o.in); o.in%25 != 24 {
				o.by(0)
			}
		}
	})
}

func TestStagesMayBeDeclaredWhileOthersRun(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		common := exclusive(rt, "common", echo())
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for n := range 20 {
					got, err := stage.Then(shared(rt, "new", echo()), common).Call(bg, n)
					wantOK(t, errors.Join(err, rt.Check()))
					wantEqual(t, "result", got, n)
				}
			})
		}
		wg.Wait()
		wantEqual(t, "stages", len(rt.Stats().Stages), 161)
	})
}
