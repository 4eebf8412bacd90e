package stage_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// batching returns a handler that gives back its inputs, unless fn fails.
func batching(fn func(context.Context, []int) error) handler {
	return stage.Batch(func(ctx context.Context, in []int, out []stage.Result[int]) error {
		for i, n := range in {
			out[i].Value = n
		}
		return fn(ctx, in)
	})
}

// noting returns a handler that notes each batch, and takes d for it.
func noting(batches *trace[string], d time.Duration) handler {
	return batching(func(_ context.Context, in []int) error {
		batches.add(fmt.Sprint(in))
		time.Sleep(d)
		return nil
	})
}

func TestABatchIsWhatCameWhileTheLastOneRan(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var batches trace[string]
		f := stage.Exclusive(rt, "save", noting(&batches, time.Second), stage.Config{MaxCohort: 3})
		lone := call(bg, t, f, 0)
		wantEchoes(sendAll(t, f, 1, 2, 3, 4, 5)...)
		lone.is(0).by(time.Second)
		batches.want(t, "[0]", "[1 2 3]", "[4 5]")
	})
}

func TestABatchHoldsOnePartition(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := byTens(rt, "save", batching(func(_ context.Context, in []int) error {
			wantEqual(t, "batch", fmt.Sprint(in), fmt.Sprint([]int{in[0], in[0] + 1}))
			return nil
		}), stage.Config{MinCohort: 2})
		wantEchoes(sendAll(t, f, 10, 20, 11, 21)...)
	})
}

func TestOneBadItemSpoilsNoOther(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var sizes trace[int]
		f := stage.Exclusive(rt, "save", stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			sizes.add(len(in))
			for i, n := range in {
				wantEqual(t, "a result before it is set", out[i], stage.Result[int]{})
				if out[i].Value = n; n == 13 {
					out[i].Err = errBoom
				}
			}
			return nil
		}), stage.Config{MinCohort: 64})
		for range 2 {
			for n, o := range sendAll(t, f, upTo(64)...) {
				if n == 13 {
					wantEqual(t, "value", o.fails(errBoom).value, 0)
				} else {
					o.is(n)
				}
			}
			sizes.want(t, 64)
		}
	})
}

func TestAFailedBatchFailsWholeAndIsNotRetried(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errBoom }, "panic": func() error { panic(errBoom) }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				var firsts trace[int]
				f := stage.Exclusive(rt, "save", batching(func(_ context.Context, in []int) error {
					if firsts.add(in[0]); in[0] == 0 {
						return fail()
					}
					return nil
				}), stage.Config{MinCohort: 3, MaxCohort: 3})
				all := sendAll(t, f, upTo(6)...)
				for _, o := range all[:3] {
					o.fails(errBoom)
				}
				wantEchoes(all[3:]...)
				firsts.want(t, 0, 3)
			})
		})
	}
}

func TestNoOneCallerRulesABatch(t *testing.T) {
	for cancelled := 1; cancelled <= 3; cancelled++ {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			ended := newOutcome(t, 0)
			f := stage.Exclusive(rt, "load", batching(func(ctx context.Context, _ []int) error {
				select {
				case <-ctx.Done():
				case <-time.After(time.Minute):
				}
				ended.set(0, ctx.Err())
				return ctx.Err()
			}), stage.Config{MinCohort: 3})
			var calls []*outcome
			for n := range 3 {
				patience := time.Hour
				if n < cancelled {
					patience = time.Duration(cancelled-n) * time.Second
				}
				calls = append(calls, call(expiring(t, patience), t, f, n))
			}
			for n, o := range calls[:cancelled] {
				o.fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown).by(time.Duration(cancelled-n) * time.Second)
			}
			if wantEchoes(calls[cancelled:]...); cancelled == 3 {
				ended.by(3 * time.Second)
			}
		})
	}
}

func TestACancelledItemIsLeftOutOfItsBatch(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var batches trace[string]
		f := exclusive(rt, "save", noting(&batches, 2*ms))
		call(bg, t, f, 0)
		before, dead, after := send(bg, t, f, 1), send(expiring(t, ms), t, f, 2), send(bg, t, f, 3)
		dead.fails(context.DeadlineExceeded)
		wantEchoes(before, after)
		batches.want(t, "[0]", "[1 3]")
	})
}

func TestABatchHasOneTenantAndNoCallersValues(t *testing.T) {
	type key struct{}
	for mix, want := range map[bool][]string{false: {"a[0]", "a[1 3]", "b[2 4]"}, true: {"[0]", "[1 2 3 4]"}} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			var batches trace[string]
			f := stage.Exclusive(rt, "save", batching(func(ctx context.Context, in []int) error {
				if _, ok := ctx.Deadline(); ok || ctx.Value(key{}) != nil {
					t.Error("the batch has a caller's deadline or value")
				}
				batches.add(waggle.From(ctx).Tenant + fmt.Sprint(in))
				time.Sleep(ms)
				return nil
			}), stage.Config{MixTenants: mix})
			var calls []*outcome
			for n, tenant := range []string{"a", "a", "b", "a", "b"} {
				ctx := context.WithValue(expiring(t, time.Hour), key{}, n)
				calls = append(calls, call(waggle.With(ctx, waggle.Work{Tenant: tenant, Within: time.Duration(n+1) * time.Second}), t, f, n))
			}
			wantEchoes(calls...)
			batches.want(t, want...)
		})
	}
}

func TestSendsOfSeveralTenantsKeepTheirOrder(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var batches trace[string]
		f := exclusive(rt, "save", noting(&batches, ms))
		call(bg, t, f, 0)
		for n, tenant := range []string{"a", "a", "b", "a"} {
			send(waggle.With(bg, waggle.Work{Tenant: tenant}), t, f, n+1)
		}
		pass(soon)
		batches.want(t, "[0]", "[1 2]", "[3]", "[4]")
	})
}

func TestAStageLingersUntilEnoughHaveGathered(t *testing.T) {
	for name, c := range map[string]struct {
		config stage.Config
		sends  int
		want   time.Duration
	}{
		"off by default":   {stage.Config{}, 1, 0},
		"enough":           {stage.Config{MinCohort: 3, Linger: time.Second}, 3, 0},
		"too few":          {stage.Config{MinCohort: 3, Linger: time.Second}, 2, time.Second},
		"only MinCohort":   {stage.Config{MinCohort: 3}, 2, 10 * ms},
		"only Linger":      {stage.Config{MaxCohort: 3, Linger: time.Second}, 2, time.Second},
		"Linger, and full": {stage.Config{MaxCohort: 3, Linger: time.Second}, 3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				var batches trace[string]
				f := stage.Exclusive(rt, "save", noting(&batches, 0), c.config)
				for range 2 {
					for _, o := range sendAll(t, f, upTo(c.sends)...) {
						wantEqual(t, "wait", o.wait().took, c.want)
					}
					batches.want(t, fmt.Sprint(upTo(c.sends)))
				}
			})
		})
	}
}

func TestLingerIsCutShortByATargetADeadlineOrClose(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var batches trace[string]
		save := stage.Exclusive(rt, "save", noting(&batches, 20*ms), stage.Config{Linger: time.Minute})
		f := stage.Then(save, shared(rt, "rest", sleep(100*ms)))
		send(bg, t, f, 0).is(0) // teaches the lengths
		batches.take()

		for _, urgent := range []func() context.Context{
			func() context.Context { return within(time.Second) },
			func() context.Context { return expiring(t, time.Second) },
		} {
			send(bg, t, f, 1)
			o := send(urgent(), t, f, 2)
			o.stillWaits()
			send(bg, t, f, 3)
			o.is(2).by(time.Second)
			batches.want(t, "[1 2 3]")
		}
		last := send(bg, t, f, 4)
		wantOK(t, rt.Close(bg))
		last.is(4).by(120 * ms)
	})
}

func TestLingeringMakesNothingLate(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(shared(rt, "parse", echo()), stage.Exclusive(rt, "save", sleep(ms), stage.Config{Linger: time.Second}))
		wantEqual(t, "time taken", call(bg, t, f, 0).is(0).took >= time.Second, true)
		wantEqual(t, "late", rt.Stats().Late, 0)
	})
}

func TestAGatheredCohortRunsWhole(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Shared(rt, "gather", sleep(ms), stage.Config{MinCohort: 4, Linger: time.Minute})
		for _, o := range sendAll(t, f, 0, 1, 2, 3) {
			o.by(soon)
		}
	})
}
