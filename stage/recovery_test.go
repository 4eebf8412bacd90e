package stage_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

// wrappable is styles, without the one that Retry and OnFailure refuse.
func wrappable(fn func(context.Context, int) (int, error)) map[string]handler {
	all := styles(fn)
	delete(all, "Steps")
	return all
}

func TestASkippedOperationIsNoFailure(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		errs := []error{stage.ErrSkip, fmt.Errorf("spam: %w", stage.ErrSkip), nil, errors.Join(stage.ErrSkip, errBoom)}
		filter := shared(rt, "filter", stage.Each(func(_ context.Context, n int) (int, error) { return n, errs[n] }))
		f := stage.Ordered(stage.Then(filter, exclusive(rt, "save", do(ran.add))))
		all := sendAll(t, f, 0, 1, 2)
		all[0].fails(stage.ErrSkip)
		all[1].fails(stage.ErrSkip)
		all[2].is(2)
		call(bg, t, f, 0).fails(stage.ErrSkip)
		send(bg, t, f, 3).fails(errBoom)
		pass(0)
		ran.want(t, 2)
		wantEqual(t, "failed", rt.Stats().Failed, 1)
	})
}

func TestRetryBacksOffAndKeepsEachKeysOrder(t *testing.T) {
	var calls trace[int]
	failures := map[int]int{}
	for style, h := range wrappable(func(_ context.Context, n int) (int, error) {
		if calls.add(n); failures[n] > 0 {
			failures[n]--
			return 0, errBoom
		}
		return n, nil
	}) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
				f := stage.Exclusive(rt, "flaky", stage.Retry(h, stage.RetryPolicy{}), stage.Config{MaxCohort: 1})
				failures[1], failures[2] = 3, 4
				all := sendAll(t, f, 1, 2, 3)
				call(bg, t, shared(rt, "other", echo()), 0).is(0).by(0) // a pause holds no worker
				if took := all[0].is(1).took; took < 350*ms || took > 700*ms {
					t.Errorf("three pauses took %v", took)
				}
				all[1].fails(errBoom)
				all[2].is(3)
				calls.want(t, 1, 1, 1, 1, 2, 2, 2, 2, 3)
			})
		})
	}
}

func TestRetryStopsWhereAnotherAttemptIsPointless(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var calls trace[int]
		errFinal := errors.New("final")
		errs := []error{stage.ErrSkip, errFinal, errBoom}
		f := shared(rt, "work", stage.Retry(stage.Each(func(_ context.Context, n int) (int, error) { calls.add(n); return 0, errs[n] }),
			stage.RetryPolicy{Attempts: 100, Backoff: time.Minute, If: func(err error) bool { return !errors.Is(err, errFinal) }}))
		send(bg, t, f, 0).fails(stage.ErrSkip).by(0)
		send(bg, t, f, 1).fails(errFinal).by(0)
		send(expiring(t, time.Second), t, f, 2).fails(errBoom).by(0)
		ctx, cancel := context.WithCancel(bg)
		time.AfterFunc(time.Second, cancel)
		send(ctx, t, f, 2).fails(errBoom).by(time.Second)
		calls.want(t, 0, 1, 2, 2)
	})
}

func TestOnlyTheFailedPartOfABatchGoesAgain(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var batches trace[string]
		attempt := 0
		h := stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			batches.add(fmt.Sprint(in))
			if attempt++; attempt == 1 {
				return errBoom
			}
			for i, n := range in {
				if out[i].Value = n; n > attempt {
					out[i].Err = errBoom
				}
			}
			return nil
		})
		wantEchoes(sendAll(t, stage.Exclusive(rt, "save", stage.Retry(h, stage.RetryPolicy{}), stage.Config{MinCohort: 3, Unordered: true}), 4, 1, 3)...)
		batches.want(t, "[4 1 3]", "[4 1 3]", "[4 3]", "[4]")
	})
}

func TestARetryNeverFollowsALaterSendOfItsKey(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var saved trace[int]
		failing := map[int]bool{11: true, 21: true, 13: true}
		h := stage.Retry(stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			for i, n := range in {
				if out[i].Value = n; failing[n] {
					out[i].Err, failing[n] = errBoom, false
				} else {
					saved.add(n)
				}
			}
			return nil
		}), stage.RetryPolicy{})
		all := sendAll(t, byTens(rt, "save", h, stage.Config{Partitions: 1, MinCohort: 4}), 11, 21, 12, 13)
		all[0].fails(errBoom)
		wantEchoes(all[1:]...)
		saved.want(t, 12, 21, 13)
	})
}

var errNoPlace = errors.New("the dead letters are full")

func TestFailedItemsGoToTheirPlaceAndTheStreamGoesOn(t *testing.T) {
	for style, h := range wrappable(func(ctx context.Context, n int) (int, error) {
		switch n {
		case 1:
			return 0, errBoom
		case 2:
			panic(errBoom)
		case 3:
			return untilDone(ctx, n)
		}
		return n, nil
	}) {
		t.Run(style, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				var dead trace[int]
				letters := exclusive(rt, "dead letters", do(dead.add))
				f := stage.Exclusive(rt, "work", stage.OnFailure(stage.Retry(h, stage.RetryPolicy{}), func(ctx context.Context, n int, _ error) error {
					_, err := letters.Call(ctx, n)
					return err
				}), stage.Config{MaxCohort: 1, Timeout: time.Minute})
				wantAll(t, stage.Ordered(f).Stream(bg, slices.Values(upTo(5))), []int{0, 4})
				dead.want(t, 1, 2, 3)

				call(expiring(t, time.Second), t, f, 3).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
				pass(soon)
				dead.want(t) // its caller gave up, so it did not fail

				letters = exclusive(rt, "broken", stage.Each(func(context.Context, int) (int, error) { return 0, errNoPlace }))
				wantAll(t, stage.Ordered(f).Stream(bg, slices.Values(upTo(5))), []int{0}, errNoPlace)
			})
		})
	}
}

func TestRetryAndOnFailureNameAMistake(t *testing.T) {
	wantPanic(t, "Each or Batch", func() { stage.Retry(styles(untilDone)["Steps"], stage.RetryPolicy{}) })
	wantPanic(t, "RetryPolicy.Attempts", func() { stage.Retry(echo(), stage.RetryPolicy{Attempts: -1}) })
	wantPanic(t, "RetryPolicy.Backoff is only 5ns", func() { stage.Retry(echo(), stage.RetryPolicy{Backoff: 5}) })
	wantPanic(t, "needs a function", func() { stage.OnFailure(echo(), nil) })
}

func TestAPanicUnderRecoveryFailsOnlyTheOperationsOfItsCall(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var dead trace[int]
		secondFails := stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			out[0].Value, out[1].Err = in[0], errBoom // and alone, it panics
			return nil
		})
		h := stage.OnFailure(stage.Retry(secondFails, stage.RetryPolicy{}), func(_ context.Context, n int, _ error) error {
			dead.add(n)
			panic(errNoPlace)
		})
		all := sendAll(t, stage.Exclusive(rt, "save", h, stage.Config{MinCohort: 2}), 1, 2)
		all[0].is(1)
		all[1].fails(errNoPlace)
		dead.want(t, 2)
	})
}

func TestARetryMayFollowWhatItHasNoOrderWith(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Exclusive(rt, "save", stage.Retry(stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			for i, n := range in {
				if out[i].Value = n; n == 1 && len(in) > 1 {
					out[i].Err = errBoom
				}
			}
			return nil
		}), stage.RetryPolicy{}), stage.Config{MinCohort: 2})
		wantEchoes(sendAll(t, stage.Keyed(f, func(n int) int { return n }), 1, 2)...)
		wantEchoes(call(bg, t, f, 1), send(bg, t, f, 2))
	})
}
