package stage_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

func TestADeadContextNeverRuns(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "work", do(func(int) { t.Error("it ran") }))
		ctx, cancel := context.WithCancel(bg)
		cancel()
		wantErr(t, f.Send(ctx, 1, func(int, error) { t.Error("a refused Send had a callback") }), context.Canceled)
		call(ctx, t, f, 1).fails(context.Canceled)
		call(expiring(t, 0), t, f, 1).fails(context.DeadlineExceeded)
	})
}

func TestWaitingWorkEndsWithItsContextAndFreesItsPlace(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 4}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		var ran trace[int]
		f := exclusive(rt, "work", do(func(n int) { ran.add(n); l.wait() }))
		send(bg, t, f, 0)
		ctx, cancel := context.WithCancel(bg)
		sent, called, expired := send(ctx, t, f, 1), call(ctx, t, f, 2), send(expiring(t, ms), t, f, 3)
		cancel()
		called.fails(context.Canceled).by(0)
		sent.fails(context.Canceled).by(soon)
		expired.fails(context.DeadlineExceeded).by(soon)

		pass(soon)
		for n := 4; n < 7; n++ {
			wantOK(t, f.TrySend(bg, n, nil))
		}
		l.open()
		pass(0)
		ran.want(t, 0, 4, 5, 6)
	})
}

func TestAMissedTargetCancelsNothing(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "slow", sleep(time.Second))
		wantEchoes(send(within(ms), t, f, 1), send(within(ms), t, f, 2))
	})
}

func TestCancellationStopsAFlowBetweenSharedStages(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		f := stage.Then(shared(rt, "parse", do(func(int) { cancel() })), exclusive(rt, "save", do(func(int) { t.Error("it ran") })))
		send(ctx, t, f, 1).fails(context.Canceled, stage.ErrOutcomeUnknown)
	})
}

func TestACallAbandonedInMidWorkHasAnUnknownOutcome(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		for name, h := range map[string]handler{"heeds": stage.Each(untilDone), "ignores": sleep(time.Minute)} {
			call(expiring(t, time.Second), t, shared(rt, name, h), 1).
				fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown).by(time.Second)
		}
	})
}

func TestAfterAStatefulStageTheRestRunsRegardless(t *testing.T) {
	for style, rest := range styles(func(ctx context.Context, n int) (int, error) {
		if _, ok := ctx.Deadline(); ok {
			return 0, errors.New("it still has a deadline")
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
		return n, errors.Join(ctx.Err(), context.Cause(ctx))
	}) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				save := stage.Shared(rt, "save", rest, stage.Config{Limit: 1})
				one := stage.Then(exclusive(rt, "ledger", echo()), save)
				other := stage.Then(byTens(rt, "stock", echo(), stage.Config{}), save)
				ctx := expiring(t, time.Second)
				wantEchoes(send(ctx, t, one, 1), send(ctx, t, one, 2), send(ctx, t, other, 3), send(ctx, t, other, 4))
			})
		})
	}
}

func TestATimeoutEndsEvenWorkThatRunsRegardless(t *testing.T) {
	for style, h := range styles(untilDone) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				f := stage.Then(exclusive(rt, "stock", echo()), stage.Shared(rt, "save", h, stage.Config{Timeout: time.Minute}))
				o := send(expiring(t, time.Second), t, f, 1).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
				wantEqual(t, "time taken", o.took, time.Minute)
			})
		})
	}
}

// The real clock makes the race a real one.
func TestCancellationRacingTheStartLosesNothing(t *testing.T) {
	const callers, room, races = 8, 4, 100_000
	rt := newRuntime(t, stage.RuntimeConfig{Room: room})
	ran, neverRuns := make([]bool, races), make([]bool, races)
	l := newLatch(t)
	f := exclusive(rt, "work", do(func(n int) {
		if n < 0 {
			l.wait()
		} else {
			ran[n] = true
		}
	}))
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for n := caller; n < races; n += callers {
				ctx, cancel := context.WithCancel(bg)
				go cancel()
				_, err := f.Call(ctx, n)
				neverRuns[n] = err != nil && !errors.Is(err, stage.ErrOutcomeUnknown)
			}
		})
	}
	wg.Wait()
	for range room { // blocks if a place was lost
		wantOK(t, f.Send(expiring(t, 10*time.Second), -1, nil))
	}
	l.open()
	wantOK(t, rt.Close(bg))
	for n := range ran {
		if ran[n] && neverRuns[n] {
			t.Fatalf("call %d ran, and its caller was told that it would not", n)
		}
	}
}

func TestCancelledCheckoutsRunWholeOrNotAtAll(t *testing.T) {
	const checkouts, tick = 10_000, 100 * time.Microsecond
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		reserved, saved, errs := make([]int, checkouts), make([]int, checkouts), make([]error, checkouts)
		parse := shared(rt, "parse", sleep(tick))
		stock := byTens(rt, "stock", do(func(n int) { time.Sleep(tick); reserved[n]++ }), stage.Config{})
		save := exclusive(rt, "save", stage.Batch(func(ctx context.Context, in []int, _ []stage.Result[int]) error {
			if time.Sleep(2 * tick); ctx.Err() != nil {
				return ctx.Err()
			}
			for _, n := range in {
				saved[n]++
			}
			return nil
		}))
		checkout := stage.Then(stage.Then(parse, stock), save)

		var wg sync.WaitGroup
		var next atomic.Int32
		for caller := range uint64(50) {
			r := rand.New(rand.NewPCG(19, caller))
			wg.Go(func() {
				for n := int(next.Add(1)) - 1; n < checkouts; n = int(next.Add(1)) - 1 {
					ctx, cancel := context.WithCancel(bg)
					timer := time.AfterFunc(max(time.Duration(r.IntN(14))*tick, 1), cancel)
					_, errs[n] = checkout.Call(ctx, n)
					timer.Stop()
					cancel()
				}
			})
		}
		wg.Wait()
		wantOK(t, rt.Close(bg))

		var succeeded, savedAnyway, stopped int
		for n, err := range errs {
			switch {
			case reserved[n] != saved[n] || saved[n] > 1:
				t.Fatalf("checkout %d was reserved %d times and saved %d", n, reserved[n], saved[n])
			case err == nil && saved[n] == 1:
				succeeded++
			case errors.Is(err, stage.ErrOutcomeUnknown) && saved[n] == 1:
				savedAnyway++
			case errors.Is(err, context.Canceled) && saved[n] == 0:
				stopped++
			default:
				t.Fatalf("checkout %d was saved %d times, and its caller was told %v", n, saved[n], err)
			}
		}
		if min(succeeded, savedAnyway, stopped) < checkouts/100 {
			t.Errorf("too few of one kind to tell: %d, %d and %d", succeeded, savedAnyway, stopped)
		}
	})
}
