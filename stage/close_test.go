package stage_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

func TestAnUnusedRuntimeHasNoGoroutine(t *testing.T) {
	procs := runtime.GOMAXPROCS(0)
	rt := stage.NewRuntime(stage.RuntimeConfig{Processors: procs + 1})
	wantEqual(t, "GOMAXPROCS", runtime.GOMAXPROCS(0), procs)
	stage.Then(shared(rt, "a", echo()), byTens(rt, "b", echo(), stage.Config{}))
	if left := strayGoroutines(); len(left) > 0 {
		t.Errorf("goroutines: %v", left)
	}
}

func TestCloseDrainsWhatWasAcceptedAndRefusesTheRest(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 6}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(exclusive(rt, "first", sleep(time.Second)), exclusive(rt, "second", sleep(time.Minute/4)))
		accepted := sendAll(t, f, upTo(6)...)
		pass(3*time.Second + soon) // some run, some are queued, some are between stages
		atTheDoor := call(bg, t, f, 6)

		wantOK(t, rt.Close(bg))
		for _, o := range accepted {
			wantEqual(t, "outcomes when Close returned", o.count.Load(), 1)
		}
		wantEchoes(accepted...)
		atTheDoor.fails(stage.ErrClosed).by(0)
		call(bg, t, f, 7).fails(stage.ErrClosed)
		wantErr(t, f.Send(bg, 8, func(int, error) { t.Error("a refused Send had a callback") }), stage.ErrClosed)
		wantOK(t, rt.Close(bg))
	})
}

func TestHandlersMayStartWorkWhileCloseDrains(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		inner := exclusive(rt, "inner", do(func(n int) { time.Sleep(time.Second); ran.add(n) }))
		outer := shared(rt, "outer", stage.Steps(func(ctx context.Context, op *stage.Op[int], _ int) stage.Next {
			time.Sleep(time.Second)
			wantOK(t, inner.Send(ctx, 1, nil))
			wantOK(t, inner.Send(ctx, 2, nil))
			_, err := inner.Call(ctx, 3)
			wantOK(t, err)
			return stage.Pass(op, inner, 4)
		}))
		o := send(bg, t, outer, 0)
		wantOK(t, rt.Close(bg))
		o.is(4)
		ran.want(t, 1, 2, 3, 4)
	})
}

func TestCallbacksMayStartWorkWhileCloseDrains(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		first, second := shared(rt, "first", sleep(time.Second)), shared(rt, "second", echo())
		third := exclusive(rt, "third", do(func(n int) { time.Sleep(time.Second); ran.add(n) }))
		wantOK(t, first.Send(bg, 0, func(int, error) {
			wantOK(t, second.Send(bg, 0, func(int, error) {
				wantOK(t, third.Send(bg, 1, nil))
				wantOK(t, third.Send(bg, 2, nil)) // it waits for a place
				_, err := third.Call(bg, 3)
				wantOK(t, err)
			}))
		}))
		wantOK(t, rt.Close(bg))
		ran.want(t, 1, 2, 3)
	})
}

func TestCloseEndsARingOfCallbacks(t *testing.T) {
	for size := 1; size <= 3; size++ {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			var ring []flow
			for range size {
				ring = append(ring, shared(rt, "link", sleep(time.Second)))
			}
			refused := newOutcome(t, 0)
			var next func(int, error)
			next = func(n int, _ error) {
				if err := stage.Ordered(ring[n%size]).Send(bg, n+1, next); err != nil {
					refused.set(0, err)
				}
			}
			next(0, nil)
			wantOK(t, closeWithin(rt, time.Minute))
			refused.fails(stage.ErrClosed)
		})
	}
}

func TestWhenCloseGivesUpAllThatIsLeftGetsAnError(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 4}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		deaf := exclusive(rt, "deaf", l.holding(0))
		second := stage.Then(exclusive(rt, "first", echo()), deaf)
		ordered := stage.Then(shared(rt, "stalls", l.holding(0)), exclusive(rt, "in order", echo()))
		parent := exclusive(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
			return joinOne(op, deaf, n)
		}))
		begun := []*outcome{call(bg, t, deaf, 0), send(bg, t, second, 1), send(bg, t, parent, 2)}
		begun = append(begun, sendAll(t, ordered, 0, 3)...)
		notBegun := []*outcome{send(bg, t, deaf, 4), call(bg, t, deaf, 5), send(bg, t, parent, 6)}

		start := time.Now()
		wantErr(t, closeWithin(rt, time.Second), context.DeadlineExceeded)
		if took := time.Since(start); took > time.Second+soon {
			t.Errorf("Close took %v", took)
		}
		for _, o := range begun {
			o.fails(stage.ErrClosed, stage.ErrOutcomeUnknown)
		}
		for _, o := range notBegun {
			o.fails(stage.ErrClosed).by(time.Second)
		}
		l.open() // the late results must not become second outcomes
	})
}

func TestWhenCloseGivesUpItEndsEveryHandlersContext(t *testing.T) {
	for style, h := range styles(untilDone) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				f := stage.Shared(rt, "waits", h, stage.Config{MaxCohort: 1})
				all := []*outcome{
					send(bg, t, f, 0), send(t.Context(), t, f, 1),
					send(t.Context(), t, stage.Then(exclusive(rt, "first", echo()), f), 2),
				}
				wantErr(t, closeWithin(rt, time.Second), context.DeadlineExceeded)
				wantOK(t, closeWithin(rt, time.Second)) // so the handlers have returned
				for _, o := range all {
					o.fails(stage.ErrClosed, stage.ErrOutcomeUnknown)
				}
			})
		})
	}
}

func TestAHandlerCannotWaitForItsOwnRuntimeToClose(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "quit", stage.Each(func(ctx context.Context, n int) (int, error) { return n, rt.Close(ctx) }))
		call(bg, t, f, 0).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
	})
}

func TestCloseRacingSendersGivesEachAcceptedSendOneOutcome(t *testing.T) {
	for round := range 100 {
		rt := stage.NewRuntime(stage.RuntimeConfig{Room: 1 << (round % 8)})
		f := stage.Then(shared(rt, "a", echo()), byTens(rt, "b", echo(), stage.Config{Partitions: 4}))
		var accepted, outcomes atomic.Int64
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for n := 0; f.Send(bg, n, func(int, error) { outcomes.Add(1) }) == nil; n++ {
					if accepted.Add(1) == int64(round+1) {
						// Every other round it gives up at once.
						if err := closeWithin(rt, time.Duration(round%2)*time.Minute); err != nil && !errors.Is(err, context.DeadlineExceeded) {
							t.Error(err)
						}
					}
				}
			})
		}
		senders.Wait()
		wantOK(t, closeWithin(rt, 10*time.Second))
		wantEqual(t, "outcomes", outcomes.Load(), accepted.Load())
	}
}

func TestCloseCancelsWorkThatABatchSent(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		ended := newOutcome(t, 0)
		audit := shared(rt, "audit", stage.Each(func(ctx context.Context, n int) (int, error) {
			select {
			case <-ctx.Done():
				ended.set(0, nil)
			case <-t.Context().Done():
			}
			return n, nil
		}))
		save := exclusive(rt, "save", stage.Batch(func(ctx context.Context, _ []int, _ []stage.Result[int]) error {
			return audit.Send(ctx, 0, nil)
		}))
		call(t.Context(), t, save, 0).is(0)
		wantErr(t, closeWithin(rt, time.Second), context.DeadlineExceeded)
		ended.wait()
	})
}
