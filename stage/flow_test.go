package stage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func TestAFlowPassesEachOutputOn(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		text := stage.Shared(rt, "text", stage.Each(func(_ context.Context, n int) (fmt.Stringer, error) {
			if n == 0 {
				return nil, nil
			}
			return time.Duration(n), nil
		}), stage.Config{})
		width := stage.Exclusive(rt, "width", stage.Each(func(_ context.Context, s fmt.Stringer) (int, error) {
			if s == nil {
				return -1, nil
			}
			return len(s.String()), nil
		}), stage.Config{})
		f := stage.Then(text, width)
		call(bg, t, f, 123).is(5)
		send(bg, t, f, 0).is(-1)
		call(bg, t, stage.Then(f, f), 123).is(3) // a stage may come twice
		if stage.Then(stage.Then(f, text), width) != stage.Then(f, f) {
			t.Error("joining the same stages gave another flow")
		}
	})
}

func TestSendRunsNothingOnItsCallersGoroutine(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		returned := newLatch(t)
		f := shared(rt, "work", returned.holding(1))
		warm(t, f)
		o := newOutcome(t, 1)
		wantOK(t, f.Send(bg, 1, func(n int, err error) { returned.wait(); o.set(n, err) }))
		returned.open()
		o.is(1)
	})
}

func TestSendNeedsNoCallback(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		f := exclusive(rt, "work", do(ran.add))
		for n := range 3 {
			wantOK(t, f.Send(bg, n, nil))
		}
		pass(0)
		ran.want(t, 0, 1, 2)
	})
}

func TestAnErrorEndsTheFlowAndNamesItsStage(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		check := shared(rt, "check", stage.Each(func(_ context.Context, n int) (int, error) { return n, errBoom }))
		f := stage.Then(stage.Then(shared(rt, "parse", echo()), check), exclusive(rt, "save", do(ran.add)))
		for _, o := range []*outcome{call(bg, t, f, 1), send(bg, t, f, 2)} {
			wantEqual(t, "text", o.fails(errBoom).err.Error(), `stage "check": boom`)
			if e, ok := errors.AsType[*stage.Error](o.err); !ok || e.Stage != "check" || o.value != 0 {
				t.Errorf("got %d, %#v", o.value, o.err)
			}
		}
		ran.want(t)
	})
}

// styles returns the three kinds of handler, each calling fn for one operation at a time.
func styles(fn func(context.Context, int) (int, error)) map[string]handler {
	return map[string]handler{
		"Each": stage.Each(fn),
		"Batch": stage.Batch(func(ctx context.Context, in []int, out []stage.Result[int]) error {
			for i, n := range in {
				out[i].Value, out[i].Err = fn(ctx, n)
			}
			return nil
		}),
		"Steps": stage.Steps(func(ctx context.Context, op *stage.Op[int], n int) stage.Next { return op.Done(fn(ctx, n)) }),
	}
}

func crashOnOneAndTwo(_ context.Context, n int) (int, error) {
	switch n {
	case 1:
		panic(errBoom)
	case 2:
		runtime.Goexit()
	}
	return n, nil
}

func TestACrashFailsOnlyItsOperationAndTheStageGoesOn(t *testing.T) {
	for style, h := range styles(crashOnOneAndTwo) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
				var c stage.Config
				if style == "Batch" {
					c.MaxCohort = 1
				}
				f := stage.Exclusive(rt, "fragile", h, c)
				warm(t, f)
				all := sendAll(t, f, 0, 1, 3, 2, 4)
				wantEchoes(all[0], all[2], all[4])
				all[1].fails(errBoom)
				for _, o := range []*outcome{all[1], all[3]} {
					p, ok := errors.AsType[*stage.PanicError](o.wait().err)
					if !ok || !strings.Contains(string(p.Stack), "crashOnOneAndTwo") || !strings.Contains(o.err.Error(), `"fragile"`) {
						t.Errorf("operation %d: want its stage and stack, got %v", o.in, o.err)
					}
				}
			})
		})
	}
}

func TestACrashInAKeyFunctionFailsOnlyItsOperation(t *testing.T) {
	for style, h := range styles(func(_ context.Context, n int) (int, error) { return n, nil }) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				key := func(n int) int { n, _ = crashOnOneAndTwo(bg, n); return n }
				keyed := stage.Partitioned(rt, "keyed", key, func(stage.Partition) handler { return echo() }, stage.Config{})
				wantErr(t, keyed.Send(bg, 1, func(int, error) { t.Error("a refused Send had a callback") }), errBoom)
				all := sendAll(t, stage.Then(shared(rt, "first", h), keyed), 0, 1, 3)
				all[1].fails(errBoom)
				wantEchoes(all[0], all[2])
			})
		})
	}
}

func TestACrashInACallbackIsLoggedAndHarmsNoOther(t *testing.T) {
	var log strings.Builder
	logTo(t, &log)
	bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "work", echo())
		warm(t, f)
		for _, n := range []int{1, 2} {
			wantOK(t, f.Send(bg, n, func(n int, _ error) { _, _ = crashOnOneAndTwo(bg, n) }))
		}
		send(bg, t, f, 3).is(3)
	})
	if !strings.Contains(log.String(), "boom") || !strings.Contains(log.String(), "Goexit") {
		t.Errorf("the log has %q", &log)
	}
}

func logTo(t *testing.T, w io.Writer) {
	old := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(w, nil)))
	t.Cleanup(func() { slog.SetDefault(old) })
}

func TestAFullFlowWaitsAndItsTryFormsRefuse(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 2}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		// A place is kept until the outcome, and not only at the first stage.
		f := stage.Then(shared(rt, "first", echo()), shared(rt, "second", l.holding(0, 1)))
		all := sendAll(t, f, 0, 1)
		pass(soon)

		refused := func(int, error) { t.Error("a refused Send had a callback") }
		wantErr(t, f.TrySend(bg, 2, refused), waggle.ErrRoomFull, waggle.ErrOverloaded)
		_, err := f.TryCall(bg, 2)
		wantErr(t, err, waggle.ErrRoomFull, waggle.ErrOverloaded)
		wantErr(t, f.Send(expiring(t, time.Second), 2, refused), context.DeadlineExceeded)
		call(expiring(t, time.Second), t, f, 2).fails(context.DeadlineExceeded)

		waiting := call(bg, t, f, 3)
		pass(time.Hour) // work with no deadline is never shed
		waiting.stillWaits()
		l.open()
		wantEchoes(append(all, waiting)...)
		if n, err := f.TryCall(bg, 4); n != 4 || err != nil {
			t.Errorf("TryCall with room: %d, %v", n, err)
		}
	})
}

func TestAPlaceIsFreeBeforeItsCallback(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "work", echo())
		second := newOutcome(t, 2)
		wantOK(t, f.Send(bg, 1, func(int, error) { wantOK(t, f.TrySend(bg, 2, second.set)) }))
		second.is(2)
	})
}

func TestTheRoomIsTheSmallestThatIsSet(t *testing.T) {
	for _, c := range []struct{ runtime, first, second, want int }{
		{0, 0, 0, 65_536}, {5, 0, 0, 5}, {5, 9, 0, 9}, {5, 9, 7, 7}, {0, 0, 3, 3},
	} {
		t.Run(strconv.Itoa(c.want), func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Room: c.runtime}, func(t *testing.T, rt *stage.Runtime) {
				f := stage.Then(
					stage.Exclusive(rt, "first", newLatch(t).holding(0), stage.Config{Room: c.first}),
					stage.Shared(rt, "second", echo(), stage.Config{Room: c.second}))
				accepted := 0
				for f.TrySend(bg, 0, nil) == nil {
					accepted++
				}
				wantEqual(t, "accepted", accepted, c.want)
			})
		})
	}
}

func TestAHandlerSeesItsCallersValuesButNotItsClass(t *testing.T) {
	type key struct{}
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		ctx := context.WithValue(expiring(t, time.Minute), key{}, "value")
		ctx = waggle.With(ctx, waggle.Work{Class: "search", Length: ms, Within: time.Second, Weight: 2, Tenant: "acme"})
		f := shared(rt, "look", stage.Each(func(ctx context.Context, n int) (int, error) {
			deadline, _ := ctx.Deadline()
			wantEqual(t, "deadline", time.Until(deadline), time.Minute)
			wantEqual(t, "value", ctx.Value(key{}), "value")
			wantEqual(t, "work", waggle.From(ctx), waggle.Work{Within: time.Second, Weight: 2, Tenant: "acme"})
			return n, nil
		}))
		call(ctx, t, f, 1).is(1)
	})
}

func TestAKeptContextStaysItsCallers(t *testing.T) {
	type key struct{}
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var kept trace[context.Context]
		f := shared(rt, "keep", stage.Each(func(ctx context.Context, n int) (int, error) { kept.add(ctx); return n, nil }))
		for n := range 500 {
			ctx, cancel := context.WithCancelCause(context.WithValue(t.Context(), key{}, n))
			defer cancel(nil)
			if send(ctx, t, f, n).is(n); n%2 == 1 {
				cancel(errBoom)
			}
		}
		for n, ctx := range kept.take() {
			wantEqual(t, "value", ctx.Value(key{}), any(n))
			if n%2 == 0 {
				wantOK(t, ctx.Err())
				continue
			}
			<-ctx.Done()
			wantErr(t, ctx.Err(), context.Canceled)
			wantErr(t, context.Cause(ctx), errBoom)
		}
	})
}

func TestStatsShowWhatWaitsRunsAndHasFinished(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		shared(rt, "unused", echo())
		f := exclusive(rt, "slow", stage.Each(func(_ context.Context, n int) (int, error) {
			if time.Sleep(time.Second); n == 1 {
				return 0, errBoom
			}
			return n, nil
		}))
		sendAll(t, f, 0, 1, 2, 3, 4)
		pass(2*time.Second + soon)
		s := rt.Stats()
		wantEqual(t, "in progress", s.InProgress, 3)
		wantEqual(t, "busy", s.Running, 1)
		wantEqual(t, "unused stage", s.Stages[0], waggle.StageStats{Name: "unused", Kind: "shared", Partitions: 1, Level: 1024})
		slow := &s.Stages[1]
		slow.WaitSeconds, slow.BusySeconds = math.Round(slow.WaitSeconds), math.Round(slow.BusySeconds)
		wantEqual(t, "slow stage", s.Stages[1], waggle.StageStats{
			Name: "slow", Kind: "exclusive", Partitions: 1, Waiting: 2, Running: 1, Level: 1, Length: time.Second,
			StageCounts: waggle.StageCounts{Cohorts: 2, Operations: 2, Finished: 1, Failed: 1, WaitSeconds: 4 + 3, BusySeconds: 2},
		})
	})
}

func TestBlockedCallbacksHoldBackTheSender(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 8, Room: 8}, func(t *testing.T, rt *stage.Runtime) {
		f, l := shared(rt, "fast", echo()), newLatch(t)
		ctx, accepted := expiring(t, 2*time.Second), 0
		for accepted < 5000 && f.Send(ctx, 0, func(int, error) { l.wait() }) == nil {
			accepted++
		}
		if workers := rt.Stats().Workers; workers > 32 {
			t.Errorf("%d Sends were accepted, and %d goroutines wait in their callbacks", accepted, workers)
		}
	})
}
