package stage_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// about returns a log-normal time with the given mean, in nanoseconds.
func about(r *rand.Rand, mean time.Duration) int {
	return int(float64(mean) * math.Exp(0.5*r.NormFloat64()-0.125))
}

// withWorkers returns a handler that calls a back end with a first-come queue.
// Its input is how long the call takes once it has a worker.
func withWorkers(n int) handler {
	workers := make(chan struct{}, n)
	return do(func(length int) {
		workers <- struct{}{}
		time.Sleep(time.Duration(length))
		<-workers
	})
}

func TestASharedStageFindsItsBackEndsWorkers(t *testing.T) {
	const workers = 5
	tardiness := func(c stage.Config) (mean time.Duration, level int) {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			f, r := stage.Shared(rt, "call", withWorkers(workers), c), rand.New(rand.NewPCG(1, 1))
			var late, sent atomic.Int64
			arrive := func(int) {
				w, length := waggle.Work{Class: "short", Within: 50 * ms}, 2*ms
				if r.IntN(20) == 0 {
					w, length = waggle.Work{Class: "long", Within: 2 * time.Second}, 62*ms
				}
				target := time.Now().Add(w.Within)
				sent.Add(1)
				wantOK(t, f.Send(waggle.With(bg, w), about(r, length), func(int, error) { late.Add(int64(max(time.Since(target), 0))) }))
			}
			for range 2 { // the back end can take one every millisecond
				poisson(r.Uint64(), 1000, 2*ms, arrive)
				poisson(r.Uint64(), 1000, ms/2, arrive)
			}
			level = rt.Stats().Stages[0].Level
			pass(time.Minute)
			mean = time.Duration(late.Load() / sent.Load())
		})
		return mean, level
	}
	found, level := tardiness(stage.Config{})
	unheld, _ := tardiness(stage.Config{Level: 1024})
	// The most seen to be served at once is a lower bound, which can be one short.
	if level < workers-1 || level > 2*workers || found*10 > unheld {
		t.Errorf("level %d for %d workers; tardiness %v, and %v with no level", level, workers, found, unheld)
	}
}

func TestAnOverloadedFlowRefusesAtItsEntrance(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		const each, total = 10 * ms, 10 * time.Second
		var begun, onTime, refused atomic.Int64
		limited := func(name string, limit int, h handler) flow {
			return stage.Shared(rt, name, h, stage.Config{Limit: limit})
		}
		work := do(func(length int) { time.Sleep(time.Duration(length)) })
		first := do(func(length int) { begun.Add(1); time.Sleep(time.Duration(length)) })
		f := stage.Then(stage.Then(limited("a", 12, first), limited("b", 4, work)), limited("c", 8, work))

		r := rand.New(rand.NewPCG(2, 2))
		var all sync.WaitGroup
		poisson(3, int(8*total/each), each/8, func(int) { // twice what b can take
			length := about(r, each)
			all.Go(func() {
				ctx, cancel := context.WithTimeout(bg, 200*ms)
				defer cancel()
				if _, err := f.Call(ctx, length); err == nil {
					onTime.Add(1)
				} else if errors.Is(err, waggle.ErrTooLate) && errors.Is(err, waggle.ErrOverloaded) {
					refused.Add(1)
				}
			})
		})
		all.Wait()
		capacity := int64(4 * total / each)
		if onTime.Load() < capacity*9/10 || onTime.Load() < begun.Load()*19/20 || refused.Load() < capacity*8/10 {
			t.Errorf("capacity %d: %d begun, %d on time, %d refused", capacity, begun.Load(), onTime.Load(), refused.Load())
		}
	})
}

func TestOverloadInChildrenIsShedAtTheEntranceIfAllNeedThem(t *testing.T) {
	for name, hits := range map[string]bool{"all need them": false, "some do not": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				disk := exclusive(rt, "disk", sleep(time.Second))
				cache := shared(rt, "cache", stepping(func(op *stage.Op[int], n int) stage.Next {
					if hits && n%2 == 0 {
						return op.Done(n, nil)
					}
					return joinOne(op, disk, n)
				}))
				for n := range 70 {
					call(bg, t, cache, n).is(n)
				}
				sendAll(t, cache, upTo(20)...)
				pass(soon)
				if o := call(expiring(t, 5*time.Second), t, cache, 0); hits {
					o.is(0)
				} else {
					o.fails(waggle.ErrTooLate).by(0)
				}
			})
		})
	}
}

func TestItsChildrensWaitIsNoPartOfAParentsLength(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		disk := stage.Exclusive(rt, "disk", sleep(10*ms), stage.Config{Unordered: true})
		cache := shared(rt, "cache", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, disk, n) }))
		wantEchoes(sendAll(t, cache, upTo(500)...)...)
		for n := range 5 {
			send(waggle.With(bg, waggle.Work{Within: ms}), t, cache, n)
		}
		pass(ms)
		call(expiring(t, time.Second), t, cache, 1).is(1)
	})
}

func TestAStageHoldsWorkBackWhenACrowdMakesItsCallsTimeOut(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		workers, random := make(chan struct{}, 8), rand.New(rand.NewPCG(1, 2))
		var timedOut atomic.Int64
		f := stage.Shared(rt, "query", stage.Each(func(ctx context.Context, length int) (int, error) {
			select {
			case workers <- struct{}{}:
				time.Sleep(time.Duration(length))
				<-workers
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				timedOut.Add(1)
			}
			return length, ctx.Err()
		}), stage.Config{Timeout: time.Second})
		const calm, crowded = 1000, 36_000 // at half its capacity, and then at twice
		for n := range calm + crowded {
			gap := 5 * ms
			if n >= calm {
				gap /= 4
			}
			wantOK(t, f.Send(bg, int(20*float64(ms)*math.Exp(1.2*random.NormFloat64()-0.72)), nil))
			time.Sleep(time.Duration(random.ExpFloat64() * float64(gap)))
		}
		wantOK(t, rt.Close(bg))
		if n := timedOut.Load(); n > crowded/20 {
			t.Errorf("%d of %d calls timed out", n, crowded)
		}
	})
}

func TestChildrenAreOrderedByTheirClasses(t *testing.T) {
	for name, given := range map[string]bool{"their parents'": false, "their own": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				s := newContest(rt, stage.Config{})
				parent := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
					if given {
						stage.SpawnAs(op, strconv.Itoa(n), s.flow, n)
					} else {
						stage.Spawn(op, s.flow, n)
					}
					return op.Done(n, nil)
				}))
				callAll := func() {
					for _, n := range []int{20, 5, 10} {
						w := waggle.Work{Within: ms}
						if !given {
							w.Class = strconv.Itoa(n)
						}
						call(waggle.With(bg, w), t, parent, n)
					}
				}
				s.order(t, callAll)
				s.order(t, callAll).want(t, 5, 10, 20)
			})
		})
	}
}

func TestATenantThatFloodsAStageTakesOnlyItsShare(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Shared(rt, "a", sleep(10*ms), stage.Config{Limit: 2})
		flood := waggle.With(bg, waggle.Work{Tenant: "flood", Within: ms})
		for range 2000 {
			wantOK(t, f.Send(flood, 0, nil))
		}
		for range 5 {
			pass(time.Second)
			start := time.Now()
			_, err := f.Call(waggle.With(bg, waggle.Work{Tenant: "modest", Within: time.Minute}), 0)
			if took := time.Since(start); err != nil || took > 30*ms {
				t.Errorf("the modest tenant's call took %v: %v", took, err)
			}
		}
	})
}

func TestWeightOrdersLateWorkInAStage(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		var ran trace[int]
		f := exclusive(rt, "a", do(func(n int) { l.wait(); ran.add(n); time.Sleep(ms) }))
		call(bg, t, f, 0)
		for _, weight := range []int{1, 9, 3} {
			call(waggle.With(bg, waggle.Work{Weight: float64(weight), Within: ms, Length: 5 * ms}), t, f, weight)
		}
		l.open()
		pass(time.Second)
		ran.want(t, 0, 9, 3, 1)
	})
}

func TestWorkSentUnderATimeoutOutlivesItsHandler(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		later := stage.Then(shared(rt, "wait", sleep(ms)), shared(rt, "then", echo()))
		var sent *outcome
		f := stage.Shared(rt, "sender", stage.Each(func(ctx context.Context, n int) (int, error) {
			sent = newOutcome(t, n)
			return n, later.Send(ctx, n, sent.set)
		}), stage.Config{Timeout: time.Second})
		call(bg, t, f, 7).is(7)
		sent.is(7)
	})
}

func TestAPanicInAnOrderedCallbackStopsTheFlow(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		f := stage.Ordered(shared(rt, "a", l.holding(0)))
		wantOK(t, f.Send(bg, 0, func(int, error) { panic("the commit failed") }))
		next := send(bg, t, f, 1)
		next.stillWaits() // it has run, and its callback waits for its turn
		l.open()
		next.fails(stage.ErrStopped, stage.ErrOutcomeUnknown)
	})
}

// A lane is ready because something in it could start. By the time that a worker
// comes, the guard may be looking at other tenants, or the level have moved.
func TestALaneThatWasReadyStillRunsSomething(t *testing.T) {
	for seed := uint64(64); seed < 80; seed++ {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			f := stage.Shared(rt, "call", withWorkers(4), stage.Config{Level: 4})
			r := rand.New(rand.NewPCG(seed, 1))
			var done sync.WaitGroup
			for i := range 3000 {
				w, length := waggle.Work{Class: "short"}, 4*ms
				if r.IntN(10) == 0 {
					w.Class, length = "long", 100*ms
				}
				if r.IntN(8) < 5 {
					w.Tenant = strconv.Itoa(i % 20)
				}
				done.Add(1)
				err := f.Send(waggle.With(bg, w), about(r, length), func(_ int, err error) {
					if err != nil {
						t.Error(err)
					}
					done.Done()
				})
				if err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Duration(r.ExpFloat64() * float64(ms)))
			}
			done.Wait()
		})
	}
}

func TestEndlessUrgentWorkStarvesNothing(t *testing.T) {
	for _, sameStage := range []bool{true, false} {
		bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
			work := do(func(n int) { time.Sleep(time.Duration(n) * ms) })
			short, long := stage.Shared(rt, "short", work, stage.Config{Level: 8}), shared(rt, "long", work)
			if sameStage {
				long = short
			}
			flood, stop := context.WithCancel(bg)
			defer stop()
			for range 8 {
				go func() {
					for flood.Err() == nil {
						_, _ = short.Call(waggle.With(flood, waggle.Work{Class: "short", Length: 10 * ms, Within: ms}), 10)
					}
				}()
			}
			pass(soon)
			send(waggle.With(bg, waggle.Work{Class: "long", Length: 100 * ms, Within: ms}), t, long, 100).is(100).by(5 * time.Second)
		})
	}
}
