package stage_test

import (
	"context"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A nosyContext is a context that package context knows nothing of. Each of its
// methods first calls use, which hangs if it needs a lock that its caller holds.
type nosyContext struct {
	inner context.Context
	use   func()
}

func (c nosyContext) Deadline() (time.Time, bool) { c.use(); return c.inner.Deadline() }
func (c nosyContext) Done() <-chan struct{}       { c.use(); return c.inner.Done() }
func (c nosyContext) Err() error                  { c.use(); return c.inner.Err() }

func (c nosyContext) Value(key any) any {
	c.use()
	v := c.inner.Value(key)
	if t := reflect.TypeOf(v); t != nil && t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "context" {
		return nil // or package context would go round this one
	}
	return v
}

// A nosyAfterFuncer also says itself when it ends.
type nosyAfterFuncer struct{ nosyContext }

func (c nosyAfterFuncer) AfterFunc(f func()) func() bool {
	c.use()
	stop := context.AfterFunc(c.inner, f)
	return func() bool { c.use(); return stop() }
}

// A nosyError calls use in each of its methods.
type nosyError struct{ use func() }

func (e *nosyError) Error() string { e.use(); return "nosy" }
func (e *nosyError) Is(error) bool { e.use(); return false }
func (e *nosyError) Unwrap() error { e.use(); return nil }

func TestConcurrentNestedCallsOnAWrappedContextFinish(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	defer failIfHung(t.Name())()
	rt := newRuntime(t, stage.RuntimeConfig{})
	inner := shared(rt, "inner", stage.Each(func(ctx context.Context, n int) (int, error) { ctx.Done(); return n, nil }))
	outer := shared(rt, "outer", stage.Each(func(ctx context.Context, n int) (int, error) {
		ctx = nosyContext{waggle.With(ctx, waggle.Work{Class: "query"}), runtime.Gosched}
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { _, err := inner.Call(ctx, n); wantOK(t, err) })
		}
		calls.Wait()
		return n, nil
	}))
	for n := range 300 {
		ctx, cancel := context.WithCancel(bg)
		_, err := outer.Call(ctx, n)
		cancel()
		wantOK(t, err)
	}
}

func TestContextsAndErrorsMayUseTheRuntime(t *testing.T) {
	defer failIfHung(t.Name())()
	for style, h := range styles(func(ctx context.Context, n int) (int, error) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(n) * time.Second):
		}
		return n, ctx.Value(errorKey{}).(error)
	}) {
		if style == "Batch" { // it sees no caller's values
			h = batching(func(ctx context.Context, _ []int) error { _, err := untilDone(ctx, 0); return err })
		}
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			use := func() { rt.Stats() }
			nosy := func(d time.Duration) context.Context {
				return nosyAfterFuncer{nosyContext{context.WithValue(expiring(t, d), errorKey{}, &nosyError{use}), use}}
			}
			f := stage.Exclusive(rt, "work", h, stage.Config{Linger: ms, MinCohort: 2})
			parent := stage.Shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
				return joinOne(op, f, n)
			}), stage.Config{Timeout: time.Hour})
			var all []*outcome
			for _, f := range []flow{f, stage.Ordered(f), parent} {
				for _, patience := range []time.Duration{3 * time.Second, time.Second, time.Hour} {
					all = append(all, send(nosy(patience), t, f, 2), call(nosy(patience), t, f, 2))
				}
			}
			wantErr(t, closeWithin(rt, 5*time.Second), context.DeadlineExceeded)
			for _, o := range all {
				wantEqual(t, "failed", o.wait().err != nil, true)
			}
		})
	}
}

type errorKey struct{}

// A nosyTracer calls use as each span starts and ends, and counts those that are open.
type nosyTracer struct {
	use  func()
	open atomic.Int32
}

func (tr *nosyTracer) Trace(ctx context.Context, _ waggle.Visit) (context.Context, func(error)) {
	tr.use()
	tr.open.Add(1)
	return ctx, func(error) { tr.use(); tr.open.Add(-1) }
}

type nosyWriter func()

func (use nosyWriter) Write(p []byte) (int, error) { use(); return len(p), nil }

func TestTracersLoggersKeysAndCallbacksMayUseTheRuntime(t *testing.T) {
	defer failIfHung(t.Name())()
	var rt *stage.Runtime
	use := func() { rt.Stats() }
	tracer := &nosyTracer{use: use}
	synctest.Test(t, func(t *testing.T) {
		rt = newRuntime(t, stage.RuntimeConfig{Tracer: tracer, Logger: slog.New(slog.NewTextHandler(nosyWriter(use), nil))})
		keyed := stage.Partitioned(rt, "keyed", func(n int) int { use(); return n }, func(stage.Partition) handler {
			use()
			return stage.Each(func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					panic(&nosyError{use})
				}
				return untilDone(ctx, n)
			})
		}, stage.Config{})
		parent := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, keyed, n) }))
		for _, f := range []flow{keyed, stage.Then(shared(rt, "first", echo()), keyed), parent} {
			for n := range 3 {
				wantOK(t, f.Send(bg, n, nil))
				wantOK(t, f.Send(bg, n, func(int, error) { use() }))
			}
		}
		wantErr(t, closeWithin(rt, time.Second), context.DeadlineExceeded)
		pass(soon)
	})
	wantEqual(t, "spans left open", tracer.open.Load(), 0)
}

func TestADerivedContextEndsWithItsHandlers(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		caller, cancel := context.WithCancelCause(bg)
		f := shared(rt, "derive", stage.Each(func(ctx context.Context, n int) (int, error) {
			derived, stop := context.WithCancel(waggle.With(ctx, waggle.Work{Class: "query"}))
			defer stop()
			done := ctx.Done()
			cancel(errBoom)
			wantErr(t, context.Cause(derived), errBoom) // at once, with no goroutine between
			wantEqual(t, "the channel", ctx.Done(), done)
			return n, nil
		}))
		send(caller, t, f, 1).is(1)
	})
}

func TestAContextThatPanicsGivesNoOneInItsBatchAWrongResult(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Exclusive(rt, "save", batching(func(context.Context, []int) error { return nil }), stage.Config{MinCohort: 2})
		broken := newLatch(t)
		first := send(panickyContext{t.Context(), broken}, t, f, 1)
		broken.open()
		for _, o := range []*outcome{first, send(bg, t, f, 2)} {
			o.fails(errBoom)
		}
	})
}

// A panickyContext panics in Err once its latch is open.
type panickyContext struct {
	context.Context
	broken latch
}

func (c panickyContext) Err() error {
	if c.broken.Err() != nil {
		panic(errBoom)
	}
	return nil
}

// failIfHung ends the tests with every stack unless stop is called within a
// minute. A bubble cannot see a goroutine that waits for a mutex.
func failIfHung(what string) (stop func() bool) {
	return time.AfterFunc(time.Minute, func() {
		debug.SetTraceback("all")
		panic(what + " hangs")
	}).Stop
}
