package stage_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

// gather ranges over a stream to its end, and checks that nothing follows an error.
func gather[T any](t *testing.T, results iter.Seq2[T, error]) (all []T, err error) {
	t.Helper()
	for v, e := range results {
		if err != nil {
			t.Errorf("%v, %v came after the error %v", v, e, err)
		}
		if err = e; e == nil {
			all = append(all, v)
		}
	}
	return all, err
}

func wantAll[T comparable](t *testing.T, results iter.Seq2[T, error], want []T, wantErrs ...error) {
	t.Helper()
	got, err := gather(t, results)
	if wantErr(t, err, wantErrs...); len(wantErrs) == 0 {
		wantOK(t, err)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// endless yields 0, 1, 2 and so on, and counts them.
func endless(made *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for yield(int(made.Add(1)) - 1) {
		}
	}
}

func TestAStreamGivesEveryResultInOrderOrAsItFinishes(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "last first", do(func(n int) { time.Sleep(time.Duration(5-n) * ms) }))
		wantAll(t, f.Stream(bg, slices.Values(upTo(5))), []int{4, 3, 2, 1, 0})
		again := stage.Ordered(f).Stream(bg, slices.Values(upTo(5)))
		wantAll(t, again, upTo(5))
		wantAll(t, again, upTo(5))
		wantAll(t, f.Stream(bg, slices.Values(upTo(0))), nil)
	})
}

func TestALongStreamKeepsItsOrderThroughEveryKindOfStage(t *testing.T) {
	const items = 50_000
	for style, h := range styles(func(_ context.Context, n int) (int, error) {
		if n%3 == 0 {
			return 0, stage.ErrSkip
		}
		return n, nil
	}) {
		t.Run(style, func(t *testing.T) {
			rt := newRuntime(t, stage.RuntimeConfig{})
			last := -1
			inOrder := exclusive(rt, "in order", do(func(n int) { wantEqual(t, "rising", n > last, true); last = n }))
			f := stage.Then(stage.Then(shared(rt, "filter", h), byTens(rt, "keyed", h, stage.Config{})), stage.Then(inOrder, shared(rt, "last", h)))
			want := slices.DeleteFunc(upTo(items), func(n int) bool { return n%3 == 0 })
			wantAll(t, stage.Ordered(f).Stream(t.Context(), slices.Values(upTo(items))), want)
			wantEqual(t, "failed", rt.Stats().Failed, 0)
		})
	}
}

func TestAStreamsResultsDoNotWaitForItsSource(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		seen, start := make(chan int), time.Now()
		source := func(yield func(int) bool) {
			for n := 0; n < 100 && yield(n); n++ {
				<-seen
			}
		}
		for n, err := range shared(rt, "work", echo()).Stream(bg, source) {
			wantOK(t, err)
			seen <- n
		}
		wantEqual(t, "time taken", time.Since(start), 0)
	})
}

func TestAStreamGetsOnlyARoomAheadOfItsLoop(t *testing.T) {
	for room, want := range map[int]int64{10: 11, 0: 4097} {
		bubble(t, stage.RuntimeConfig{Room: room, Processors: 2}, func(t *testing.T, rt *stage.Runtime) {
			var made atomic.Int64
			for range shared(rt, "work", echo()).Stream(bg, endless(&made)) {
				pass(time.Minute)
				break
			}
			wantEqual(t, "items made", made.Load(), want)
		})
	}
}

func TestAStreamEndsCleanly(t *testing.T) {
	for how, want := range map[string][]error{
		"a break": nil, "a panic in the loop": nil, "an error": {errBoom}, "Close": {stage.ErrClosed}, "its context": {context.Canceled},
	} {
		t.Run(how, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Room: 8}, func(t *testing.T, rt *stage.Runtime) {
				var made atomic.Int64
				var inside gauge
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				f := stage.Ordered(shared(rt, "work", stage.Each(func(_ context.Context, n int) (int, error) {
					if inside.stay(time.Duration(n%4) * time.Second); how == "an error" && n == 21 {
						return 0, errBoom
					}
					return n, nil
				})))
				defer func() {
					wantEqual(t, "panicked", recover() != nil, how == "a panic in the loop")
					wantEqual(t, "handlers still running", inside.now, 0)
					before := made.Load()
					pass(time.Minute)
					wantEqual(t, "items made after the loop", made.Load()-before, 0)
				}()
				next := 0
				for n, err := range f.Stream(ctx, endless(&made)) {
					if err != nil {
						wantEqual(t, fmt.Sprint(err, " is as expected"), errors.Is(err, want[0]), true)
						want = nil
						continue
					}
					wantEqual(t, "result", n, next)
					if next++; n < 20 {
						continue
					}
					switch how {
					case "a break":
						return
					case "a panic in the loop":
						panic(errBoom)
					case "Close":
						wantOK(t, rt.Close(bg))
					case "its context":
						cancel()
					}
				}
				wantEqual(t, "errors not seen", len(want), 0)
			})
		})
	}
}

func TestAStreamThatFailsDoesNotWaitForABlockedSource(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l, start := newLatch(t), time.Now()
		source := func(yield func(int) bool) {
			yield(1)
			l.wait()
			wantEqual(t, "a late item was taken", yield(0), false)
		}
		wantAll(t, shared(rt, "work", stage.Each(crashOnOneAndTwo)).Stream(bg, source), nil, errBoom)
		wantAll(t, shared(rt, "work", echo()).Stream(expiring(t, time.Second), source), []int{1}, context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), time.Second+2*soon)
		l.open()
		pass(0)
	})
}

func TestWhatAStreamsHandlersSentOutlivesIt(t *testing.T) {
	for _, last := range []error{nil, errBoom} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			var kept atomic.Int64
			letters := exclusive(rt, "letters", do(func(int) { time.Sleep(time.Second); kept.Add(1) }))
			post := func(ctx context.Context, n int) (int, error) { return n, letters.Send(ctx, n, nil) }
			nested := shared(rt, "nested", stage.Each(post))
			flows := []stage.Flow[int, int]{shared(rt, "calls", stage.Each(nested.Call))}
			flows = append(flows, shared(rt, "passes", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
				return stage.Pass(op, nested, n)
			})))
			for style, h := range styles(post) {
				flows = append(flows, shared(rt, style, h), stage.Shared(rt, "timed "+style, h, stage.Config{Timeout: time.Hour}))
			}
			for _, f := range flows {
				_, err := gather(t, f.StreamFrom(bg, func(yield func(int, error) bool) {
					_ = yield(1, nil) && yield(2, nil) && yield(3, nil) && last != nil && yield(0, last)
				}))
				wantEqual(t, "error", err, last)
			}
			wantOK(t, rt.Close(bg))
			wantEqual(t, "letters kept", int(kept.Load()), 3*len(flows))
		})
	}
}

func TestABreakDoesNotWaitForWhatPassedAnExclusiveStage(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f, start := stage.Then(exclusive(rt, "number", echo()), exclusive(rt, "slow", sleep(time.Second))), time.Now()
		for range f.Stream(bg, slices.Values(upTo(1000))) {
			break
		}
		if took := time.Since(start); took > 2*time.Second {
			t.Errorf("the loop ended after %v", took)
		}
	})
}

func TestAStreamsErrorSaysWhetherItemsWereLeftHalfDone(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "slow", do(func(int) { time.Sleep(time.Minute) }))
		// The items that wait fail first, while the one that runs has still to end.
		wantAll(t, f.Stream(expiring(t, time.Second), slices.Values(upTo(3))), nil, context.DeadlineExceeded, stage.ErrOutcomeUnknown)
	})
}

func TestAStreamWithAnIdleSourceSaysWhyItEnded(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f, l := shared(rt, "work", echo()), newLatch(t)
		for range 20 {
			ctx := expiring(t, time.Second)
			wantAll(t, f.Stream(ctx, func(yield func(int) bool) { yield(1); <-ctx.Done() }), []int{1}, context.DeadlineExceeded)
		}
		time.AfterFunc(time.Second, func() { wantOK(t, rt.Close(bg)) })
		wantAll(t, f.Stream(bg, func(yield func(int) bool) { yield(1); l.wait() }), []int{1}, stage.ErrClosed)
		l.open()
		pass(0)
	})
}

func TestASourcesFailureFollowsTheResultsBeforeIt(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Ordered(shared(rt, "work", sleep(time.Second)))
		wantAll(t, f.StreamFrom(bg, func(yield func(int, error) bool) { _ = yield(7, nil) && yield(0, errBoom) }), []int{7}, errBoom)
		wantAll(t, f.Stream(bg, func(yield func(int) bool) { yield(7); panic(errBoom) }), []int{7}, errBoom)
	})
}

func TestOneItemBecomesMany(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		split := stage.Shared(rt, "split", stage.Each(func(_ context.Context, line string) ([]string, error) { return strings.Fields(line), nil }), stage.Config{})
		width := stage.Shared(rt, "width", stage.Each(func(_ context.Context, word string) (int, error) {
			time.Sleep(time.Second / time.Duration(len(word)))
			return len(word), map[string]error{"-": stage.ErrSkip, "!": errBoom}[word]
		}), stage.Config{})
		lines := slices.Values([]string{"a bb", "", "ccc - dddd", "e !", "f"})
		words := stage.Flatten(stage.Ordered(split).Stream(bg, lines))
		wantAll(t, stage.Ordered(width).StreamFrom(bg, words), []int{1, 2, 3, 4, 1}, errBoom)

		widths := stage.Then(split, stage.Shared(rt, "each word", stage.Scatter(width), stage.Config{}))
		wantAll(t, stage.Flatten(stage.Ordered(widths).Stream(bg, lines)), []int{1, 2, 3, 4}, errBoom)
	})
}

func TestAHandlerMayStreamButNotThroughItself(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
		inner := shared(rt, "inner", echo())
		outer := exclusive(rt, "outer", stage.Each(func(ctx context.Context, n int) (int, error) {
			all, err := gather(t, inner.Stream(ctx, slices.Values(upTo(n))))
			return len(all), err
		}))
		call(bg, t, outer, 10_000).is(10_000)
		inner = outer
		call(bg, t, outer, 1).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
	})
}

func TestAStreamThroughAFlowThatWaitsForItsHandlerIsACycle(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var outer, inner flow
		outer = exclusive(rt, "outer", stage.Each(func(ctx context.Context, n int) (int, error) {
			all, err := gather(t, inner.Stream(ctx, slices.Values(upTo(n))))
			return len(all), err
		}))
		inner = shared(rt, "sends back", stage.Each(func(ctx context.Context, n int) (int, error) { return n, outer.Send(ctx, 0, nil) }))
		call(bg, t, outer, 1).is(1)
		call(bg, t, outer, 1).is(1)
		pass(0)
		inner = shared(rt, "calls back", calling(&outer))
		call(bg, t, outer, 1).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
	})
}

func TestAHandlersStreamKeepsToRoomAndWorkers(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 8, Workers: 2}, func(t *testing.T, rt *stage.Runtime) {
		var walk flow
		var after gauge
		walk = shared(rt, "walk", stage.Each(func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				var made atomic.Int64
				for range walk.Stream(ctx, endless(&made)) {
					time.Sleep(time.Second)
					break
				}
				wantEqual(t, "items made", made.Load(), 9)
				after.stay(time.Second)
			}
			return n, nil
		}))
		wantEchoes(sendAll(t, walk, -1, -2, -3, -4)...)
		wantEqual(t, "most handlers at once", after.most(), 2)
	})
}

func TestWhatAStreamsHandlerSentKeepsItsDeadline(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		hung, sent := shared(rt, "hung", stage.Each(untilDone)), newOutcome(t, 0)
		post := stage.Each(func(ctx context.Context, n int) (int, error) { return n, hung.Send(ctx, n, sent.set) })
		wantAll(t, stage.Shared(rt, "post", post, stage.Config{Timeout: time.Second}).Stream(bg, slices.Values(upTo(1))), upTo(1))
		sent.fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown).by(time.Second)
	})
}

func TestABreakCancelsAnItemThatWasPassedOn(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		to := []flow{shared(rt, "slow", sleep(time.Second)), shared(rt, "hung", stage.Each(untilDone))}
		route := exclusive(rt, "route", stepping(func(op *stage.Op[int], n int) stage.Next { return stage.Pass(op, to[n], n) }))
		for n := range route.Stream(bg, slices.Values(upTo(2))) {
			wantEqual(t, "result", n, 0)
			break
		}
		wantEqual(t, "in progress", rt.Stats().InProgress, 0)
	})
}

func TestACallbackMayStreamWhileCloseDrains(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		other := stage.Ordered(shared(rt, "other", echo()))
		wantOK(t, shared(rt, "slow", sleep(time.Second)).Send(bg, 0, func(int, error) {
			wantAll(t, other.Stream(bg, slices.Values(upTo(3))), upTo(3))
		}))
		wantOK(t, rt.Close(bg))
	})
}
