package stage_test

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

type (
	secret    [64]byte
	secretKey struct{}
)

// secrets puts values on contexts, and finds out which are still held.
type secrets []weak.Pointer[secret]

func (s *secrets) on(ctx context.Context) context.Context {
	v := new(secret)
	*s = append(*s, weak.Make(v))
	return waggle.With(context.WithValue(ctx, secretKey{}, v), waggle.Work{Class: "secret"})
}

func (s *secrets) held() (n int) {
	pass(soon)
	runtime.GC()
	runtime.GC() // empties every sync.Pool
	for _, p := range *s {
		if p.Value() != nil {
			n++
		}
	}
	return n
}

func TestAKeptContextKeepsOnlyItsOwnValues(t *testing.T) {
	for style, want := range map[string]int{"Each": 2, "Steps": 2, "Batch": 0} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			var kept trace[context.Context]
			f := shared(rt, "keep", styles(func(ctx context.Context, n int) (int, error) {
				if ctx.Done(); n%50 == 25 {
					kept.add(ctx)
				}
				return n, nil
			})[style])
			var s secrets
			for n := range 100 {
				send(s.on(t.Context()), t, f, n).is(n) // they all share one Done
			}
			wantEqual(t, style+": values held", s.held(), want)
			wantEqual(t, "contexts kept", len(kept.take()), 2)
		})
	}
}

func TestAnIdleRuntimeKeepsNoContext(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		for style := range styles(untilDone) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				audit := shared(rt, "audit", sleep(ms))
				h := styles(func(ctx context.Context, n int) (int, error) {
					wantOK(t, audit.Send(ctx, n, nil))
					return audit.Call(ctx, n)
				})[style]
				c := stage.Config{Timeout: timeout}
				f := stage.Then(stage.Exclusive(rt, "first", h, c), stage.Shared(rt, "second", h, c))
				var s secrets
				for n := range 20 {
					wantEchoes(send(s.on(bg), t, f, n), call(s.on(t.Context()), t, f, n))
				}
				if n := s.held(); n > 0 {
					t.Errorf("%s with Timeout %v: %d values are held", style, timeout, n)
				}
			})
		}
	}
}

func TestARuntimeThatGaveUpKeepsNoContext(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "hung", stage.Each(untilDone))
		var s secrets
		for n := range 20 {
			send(s.on(bg), t, f, n)
		}
		wantErr(t, closeWithin(rt, time.Second), context.DeadlineExceeded)
		wantEqual(t, "values held", s.held(), 0)
	})
}

func TestWorkSentFromDeepUnderTimeoutsOutlivesThemAll(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		c := stage.Config{Timeout: time.Minute}
		later := stage.Then(shared(rt, "wait", sleep(time.Second)), shared(rt, "then", echo()))
		sent := newOutcome(t, 7)
		sender := stage.Shared(rt, "sender", stage.Each(func(ctx context.Context, n int) (int, error) {
			return n, later.Send(ctx, n, sent.set)
		}), c)
		caller := stage.Shared(rt, "caller", calling(&sender), c)
		parent := stage.Shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, caller, n) }), c)
		call(bg, t, parent, 7).is(7)
		sent.is(7)
	})
}
