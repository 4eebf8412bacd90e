package stage_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// failingWith returns a handler for each way in which an error can leave one.
func failingWith(rt *stage.Runtime, err error) map[string]handler {
	fail := func(context.Context, int) (int, error) { return 0, err }
	all := styles(fail)
	for style, h := range styles(func(context.Context, int) (int, error) { panic(err) }) {
		all["a panic in "+style] = h
	}
	inner, fine := shared(rt, "inner", stage.Each(fail)), shared(rt, "fine", echo())
	all["a whole batch"] = batching(func(context.Context, []int) error { return err })
	all["a child"] = stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, inner, n) })
	all["Pass"] = stepping(func(op *stage.Op[int], n int) stage.Next { return stage.Pass(op, inner, n) })
	all["a later step"] = stepping(func(op *stage.Op[int], n int) stage.Next {
		stage.Spawn(op, fine, n)
		return op.Join(func() stage.Next { return op.Done(0, err) })
	})
	return all
}

func wantInterrupted(t *testing.T, what string, err error) {
	t.Helper()
	_, refusal := errors.AsType[*waggle.OverloadError](err)
	if refusal || errors.Is(err, waggle.ErrOverloaded) || errors.Is(err, waggle.ErrRoomFull) || !errors.Is(err, waggle.ErrInterrupted) {
		t.Errorf("%s: %v should match ErrInterrupted, and no refusal", what, err)
	}
}

func TestARefusalInsideAHandlerIsAnInterruption(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		refusal := fmt.Errorf("%w: %w", errBoom, &waggle.OverloadError{Reason: waggle.ErrRoomFull})
		charge := exclusive(rt, "charge", echo())
		for way, h := range failingWith(rt, refusal) {
			save := shared(rt, "save", h)
			for _, f := range []flow{save, stage.Then(charge, save)} {
				wantInterrupted(t, way, call(bg, t, f, 1).fails(errBoom).err)
				wantInterrupted(t, way, send(bg, t, stage.Ordered(f), 1).fails(errBoom).err)
			}
		}
		keyed := stage.Partitioned(rt, "keyed", func(int) int { panic(refusal) }, func(stage.Partition) handler { return echo() }, stage.Config{})
		wantInterrupted(t, "a key function", call(bg, t, stage.Then(charge, keyed), 1).wait().err)
	})
}

func TestAHandlersErrorNeverSaysThatNothingRan(t *testing.T) {
	for _, nested := range []error{stage.ErrClosed, stage.ErrCycle, stage.ErrStopped, context.Canceled, context.DeadlineExceeded} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			for _, h := range failingWith(rt, nested) {
				f := shared(rt, "work", h)
				call(bg, t, f, 1).fails(nested, stage.ErrOutcomeUnknown)
				send(t.Context(), t, f, 1).fails(nested, stage.ErrOutcomeUnknown)
			}
		})
	}
}

func TestWorkThatHasBegunIsNotShed(t *testing.T) {
	for name, through := range map[string]func(rt *stage.Runtime, busy flow) flow{
		"a later stage":    func(_ *stage.Runtime, busy flow) flow { return busy },
		"a handler's Call": func(rt *stage.Runtime, busy flow) flow { return shared(rt, "calls", calling(&busy)) },
		"a child": func(rt *stage.Runtime, busy flow) flow {
			return shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, busy, n) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				busy := exclusive(rt, "busy", sleep(time.Second))
				call(bg, t, busy, 0).is(0)
				o := send(expiring(t, 3*time.Second), t, stage.Then(shared(rt, "first", sleep(soon)), through(rt, busy)), 1)
				pass(0)
				swamp(t, busy)
				o.fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
			})
		})
	}
}

func TestWorkThatAGateAdmittedIsNotShed(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		busy := exclusive(rt, "busy", sleep(time.Second))
		call(bg, t, busy, 0).is(0)
		swamp(t, busy)
		permit, err := waggle.NewGate(waggle.Config{}).Enter(expiring(t, 3*time.Second))
		wantOK(t, err)
		admitted := send(permit.Context(), t, busy, 1)
		permit.Leave()
		send(permit.Context(), t, busy, 2).fails(waggle.ErrTooLate)
		admitted.fails(context.DeadlineExceeded)
	})
}

// swamp gives a stage that takes a second more work than it can do in three.
func swamp(t *testing.T, f flow) {
	for n := range 10 {
		send(within(ms), t, f, n)
	}
	pass(ms)
	send(expiring(t, 3*time.Second), t, f, 1).fails(waggle.ErrTooLate)
}

func TestAPanicThatNobodyIsLeftToHearOfIsLoggedOnce(t *testing.T) {
	for who, leave := range map[string]func(*testing.T, flow){
		"a Send with no callback": func(t *testing.T, f flow) { wantOK(t, f.Send(bg, 1, nil)) },
		"an abandoned Call":       func(t *testing.T, f flow) { call(expiring(t, ms), t, f, 1) },
		"a stream after a break": func(_ *testing.T, f flow) {
			for range f.Stream(bg, slices.Values(upTo(2))) {
				break
			}
		},
	} {
		var log strings.Builder
		bubble(t, stage.RuntimeConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(t *testing.T, rt *stage.Runtime) {
			leave(t, shared(rt, "work", do(func(n int) {
				if time.Sleep(time.Duration(n+1) * time.Second); n == 1 {
					panic(errBoom)
				}
			})))
		})
		wantEqual(t, "panics logged for "+who, strings.Count(log.String(), "a handler panicked"), 1)
	}
}

type wrapper struct{ inner error }

func (*wrapper) Error() string   { return "a typed nil" }
func (w *wrapper) Unwrap() error { return w.inner }

func TestAnErrorWhoseMethodsPanicLosesNoOrderedCallback(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Ordered(shared(rt, "work", stage.Each(func(context.Context, int) (int, error) {
			time.Sleep(time.Second)
			return 0, (*wrapper)(nil)
		})))
		wantEqual(t, "stopped", errors.Is(sendAll(t, f, 0, 1)[1].wait().err, stage.ErrStopped), true)
	})
}
