package stage_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

var recruitSeeds = flag.Int("seeds", 3, "how many seeds to try each failure with")

// poisson calls arrive n times, at random, gap apart on average.
func poisson(seed uint64, n int, gap time.Duration, arrive func(i int)) {
	r := rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		time.Sleep(time.Duration(r.ExpFloat64() * float64(gap)))
		arrive(i)
	}
}

// exponential returns a length that depends only on its arguments.
func exponential(seed uint64, n int, mean time.Duration) time.Duration {
	return time.Duration(rand.New(rand.NewPCG(seed, uint64(n))).ExpFloat64() * float64(mean))
}

func statsOf(rt *stage.Runtime, name string) (found waggle.StageStats) {
	for _, s := range rt.Stats().Stages {
		if s.Name == name {
			found = s
		}
	}
	return found
}

// A failure is what becomes of operation n at a stage whose back end has failed.
// It reports false for an operation that is spared.
type failure func(n int, l latch) (struck bool, err error)

var failures = map[string]failure{
	"hangs":        func(_ int, l latch) (bool, error) { l.wait(); return true, nil },
	"times out":    func(int, latch) (bool, error) { time.Sleep(time.Second); return true, errBoom },
	"hangs in 5%":  hangsIn(0.05),
	"hangs in 25%": hangsIn(0.25),
	"hangs in 50%": hangsIn(0.5),
	"hangs in 75%": hangsIn(0.75),
}

func hangsIn(share float64) failure {
	return func(n int, l latch) (bool, error) {
		if rand.New(rand.NewPCG(uint64(n), 1)).Float64() >= share {
			return false, nil
		}
		l.wait()
		return true, nil
	}
}

// keptThroughput runs two flows that each need 4 of 32 workers, and makes one
// fail. It returns the share of its work that the other still does. If oneStage,
// the flows are the same stage, and so one shared pool.
func keptThroughput(t *testing.T, seed uint64, fail failure, oneStage bool) (share float64) {
	const length, before, after = 100 * ms, 200, 1200 // 5 s, and then 30 s
	bubble(t, stage.RuntimeConfig{Workers: 32}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		h := stage.Each(func(_ context.Context, n int) (int, error) {
			if n <= -before {
				if struck, err := fail(-n, l); struck {
					return n, err
				}
			}
			time.Sleep(exponential(seed, n, length))
			return n, nil
		})
		healthy := shared(rt, "healthy", h)
		failing := healthy
		if !oneStage {
			failing = shared(rt, "failing", h)
		}
		var done atomic.Int32
		var load sync.WaitGroup
		load.Go(func() {
			poisson(seed+100, before+after, length/4, func(i int) { wantOK(t, failing.Send(expiring(t, time.Minute), -i, nil)) })
		})
		poisson(seed, before+after, length/4, func(i int) {
			wantOK(t, healthy.Send(bg, i, func(int, error) { done.Add(1) }))
		})
		share = float64(done.Load()-before) / after
		load.Wait()
	})
	return share
}

func TestAFlowThatFailsLeavesTheOtherItsThroughput(t *testing.T) {
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			var shares []float64
			for seed := range uint64(*recruitSeeds) {
				shares = append(shares, keptThroughput(t, seed, fail, false))
			}
			slices.Sort(shares)
			if t.Logf("the other flow kept %.3f of its throughput", shares); shares[0] < 0.95 {
				t.Fail()
			}
		})
	}
	share := keptThroughput(t, 0, failures["hangs"], true)
	if t.Logf("one shared pool kept %.1f%%", 100*share); share > 0.05 {
		t.Error("one shared pool should stop, or this test shows nothing")
	}
}

func TestCallersInLockstepKeepTheirWorkersBesideAStageThatHangs(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 32}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		healthy, hung := shared(rt, "healthy", sleep(time.Second)), shared(rt, "hung", do(func(int) { l.wait() }))
		for round := range 40 {
			for _, o := range sendAll(t, healthy, upTo(4)...) {
				o.is(o.in).by(time.Second)
			}
			if round > 0 {
				sendAll(t, hung, upTo(4)...)
			}
		}
		pass(0)
		wantEqual(t, "workers at the hung stage", statsOf(rt, "hung").Running, 28)
		wantEqual(t, "held back", statsOf(rt, "hung").HeldBack, true)
	})
}

func TestHandlersThatHangAfterACallLeaveTheReserve(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 32}, func(t *testing.T, rt *stage.Runtime) {
		l, inner := newLatch(t), exclusive(rt, "inner", sleep(ms))
		all := sendAll(t, shared(rt, "hung", stage.Each(func(ctx context.Context, n int) (int, error) {
			defer l.wait()
			return inner.Call(ctx, n)
		})), upTo(100)...)
		pass(time.Minute)
		wantEqual(t, "busy", rt.Stats().Running, 28)
		wantEqual(t, "held back", statsOf(rt, "hung").HeldBack, true)
		call(bg, t, inner, 1).is(1).by(ms)
		l.open()
		wantEchoes(all...)
	})
}

// flip returns the mean sojourn time in seconds at load 8 on 10 workers, while
// the bottleneck changes sides every 300 s.
func flip(t *testing.T, requests int, c stage.RuntimeConfig, join func(rt *stage.Runtime, first, second func(int)) flow) float64 {
	const gap = 300 * ms
	var total atomic.Int64
	c.Workers = 10
	bubble(t, c, func(t *testing.T, rt *stage.Runtime) {
		start := time.Now()
		subtask := func(side int) func(int) {
			return func(n int) {
				mean := 8 * gap / 5
				if int(time.Since(start)/(300*time.Second))%2 == side {
					mean *= 4
				}
				time.Sleep(exponential(uint64(side), n, mean))
			}
		}
		f := join(rt, subtask(0), subtask(1))
		poisson(7, requests, gap, func(i int) {
			sent := time.Now()
			wantOK(t, f.Send(bg, i, func(int, error) { total.Add(int64(time.Since(sent))) }))
		})
		wantOK(t, rt.Close(bg))
	})
	return time.Duration(total.Load()).Seconds() / float64(requests)
}

func TestWorkersFollowABottleneckThatFlips(t *testing.T) {
	const requests = 6000
	tandem := func(limit int) func(*stage.Runtime, func(int), func(int)) flow {
		return func(rt *stage.Runtime, first, second func(int)) flow {
			c := stage.Config{Limit: limit}
			return stage.Then(stage.Shared(rt, "first", do(first), c), stage.Shared(rt, "second", do(second), c))
		}
	}
	ours := flip(t, requests, stage.RuntimeConfig{}, tandem(0))
	split := flip(t, requests, stage.RuntimeConfig{}, tandem(5)) // any other starves a stage for good
	pool := flip(t, requests, stage.RuntimeConfig{}, func(rt *stage.Runtime, first, second func(int)) flow {
		return shared(rt, "both", do(func(n int) { first(n); second(n) }))
	})
	t.Logf("sojourn time: %.2f s, %.2f s with a fixed split, %.2f s with one pool", ours, split, pool)
	if ours > split/10 || ours > 1.1*pool {
		t.Fail()
	}
}

func TestTheReserveLapsesWithNoEventToSaySo(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 8}, func(t *testing.T, rt *stage.Runtime) {
		wantEchoes(sendAll(t, shared(rt, "once busy", sleep(ms)), upTo(8)...)...)
		pass(0)
		var meeting sync.WaitGroup
		meeting.Add(8)
		all := sendAll(t, shared(rt, "needs them all", do(func(int) { meeting.Done(); meeting.Wait() })), upTo(8)...)
		pass(soon)
		wantEqual(t, "running outside the reserve", statsOf(rt, "needs them all").Running, 4)
		for _, o := range all {
			o.is(o.in).by(20 * time.Second)
		}
	})
}

func TestHeldPartitionsAllGetTheirTurn(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 4}, func(t *testing.T, rt *stage.Runtime) {
		stage.Shared(rt, "idle", echo(), stage.Config{MinWorkers: 2})
		var running gauge
		f := byTens(rt, "keyed", do(func(int) { running.stay(10 * ms) }), stage.Config{})
		all := sendAll(t, f, upTo(400)...)
		doomed := send(expiring(t, 15*ms), t, f, 399)
		doomed.fails(context.DeadlineExceeded).by(soon)
		for _, o := range all {
			o.is(o.in).by(400 * 10 * ms / 2 * 11 / 10)
		}
		wantEqual(t, "most at once", running.most(), 2)
	})
}

func TestMinWorkersAreKeptFromOtherStages(t *testing.T) {
	for name, waitsFirst := range map[string]bool{"new work": false, "handlers back from a Call": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Workers: 5}, func(t *testing.T, rt *stage.Runtime) {
				l, inner := newLatch(t), stage.Shared(newRuntime(t, stage.RuntimeConfig{}), "inner", sleep(time.Second), stage.Config{})
				kept := stage.Shared(rt, "kept", stage.Each(func(ctx context.Context, n int) (int, error) {
					time.Sleep(time.Second)
					return inner.Call(ctx, n)
				}), stage.Config{MinWorkers: 3})
				sendAll(t, shared(rt, "hung", stage.Each(func(ctx context.Context, n int) (_ int, err error) {
					if waitsFirst {
						_, err = inner.Call(ctx, n)
					}
					l.wait()
					return n, err
				})), upTo(20)...)
				pass(time.Minute)
				wantEqual(t, "busy", rt.Stats().Running, 2)
				for _, o := range sendAll(t, kept, 1, 2, 3) {
					o.is(o.in).by(2 * time.Second)
				}
			})
		})
	}
}

func TestACallbackOnTheLastUnkeptWorkerMayCall(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 3}, func(t *testing.T, rt *stage.Runtime) {
		stage.Shared(rt, "idle", echo(), stage.Config{MinWorkers: 2})
		f, o := shared(rt, "work", echo()), newOutcome(t, 2)
		wantOK(t, f.Send(bg, 1, func(int, error) { o.set(f.Call(bg, 2)) }))
		o.is(2).by(soon)
	})
}

func TestImpossibleBoundsAreNamed(t *testing.T) {
	rt := newRuntime(t, stage.RuntimeConfig{Workers: 8})
	stage.Shared(rt, "first", echo(), stage.Config{MinWorkers: 5})
	wantPanic(t, "only 2 more of the runtime's 8 Workers", func() { stage.Shared(rt, "s", echo(), stage.Config{MinWorkers: 3}) })
	wantPanic(t, "MinWorkers (2) is above Limit (1)", func() { stage.Shared(rt, "s", echo(), stage.Config{MinWorkers: 2, Limit: 1}) })
	wantPanic(t, "can use only 1", func() { stage.Exclusive(rt, "s", echo(), stage.Config{MinWorkers: 2}) })
	wantEqual(t, "stages", len(rt.Stats().Stages), 1)

	fault := fmt.Sprint(stage.RuntimeConfig{Dance: stage.Dance{M: 0.4}}.Validate())
	for _, field := range []string{"RuntimeConfig.Dance", "M must", "Tm", "group"} {
		wantEqual(t, field+" in "+fault, strings.Contains(fault, field), true)
	}
}

func quotas(rt *stage.Runtime) string {
	var all []int
	for _, s := range rt.Stats().Stages {
		all = append(all, s.Quota)
	}
	return fmt.Sprint(all)
}

func TestTheDanceMovesWorkersByTheWaitDownstream(t *testing.T) {
	then := func(rt *stage.Runtime, second handler) flow {
		return stage.Then(shared(rt, "first", echo()), shared(rt, "second", second))
	}
	nested := func(rt *stage.Runtime, second handler) flow {
		var inner flow
		outer := shared(rt, "first", calling(&inner))
		inner = shared(rt, "second", second)
		return outer
	}
	for name, join := range map[string]func(*stage.Runtime, handler) flow{"Then": then, "Call": nested} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Workers: 10, Dance: stage.PublishedDance()}, func(t *testing.T, rt *stage.Runtime) {
				var running gauge
				f := join(rt, do(func(int) { running.stay(time.Second) }))
				wantEqual(t, "quotas at first", quotas(rt), "[5 5]")
				for n := range 100 {
					send(bg, t, f, n).is(n)
				}
				wantEqual(t, "quotas after no waits", quotas(rt), "[9 1]")
				wantEchoes(sendAll(t, f, upTo(19)...)...)
				wantEqual(t, "most at once before the next decision", running.most(), 1)
				wantEchoes(sendAll(t, f, upTo(300)...)...)
				wantEqual(t, "quotas after long waits", quotas(rt), "[1 9]")
				wantEqual(t, "most at once", running.most(), 9)
			})
		})
	}
}

func TestTheDanceRunsMoreStagesThanWorkers(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 2, Dance: stage.PublishedDance()}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(stage.Then(shared(rt, "a", sleep(ms)), exclusive(rt, "b", sleep(ms))), shared(rt, "c", sleep(ms)))
		wantEchoes(sendAll(t, f, upTo(100)...)...)
		wantEqual(t, "quotas", quotas(rt), "[1 1 1]")
	})
}
