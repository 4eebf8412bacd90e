package stage_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/waggle/waggle"
)

// wrap derives a context from ctx in up to three random ways, and calls use with
// it. That is told whether the context still ends with ctx.
func (g *randomGraph) wrap(ctx context.Context, r *rand.Rand, use func(ctx context.Context, follows bool) error) error {
	follows := true
	for range r.IntN(4) {
		var cancel func()
		switch r.IntN(10) {
		case 0:
			ctx, cancel = context.WithCancel(ctx) //nolint:fatcontext // wrapping is the point
		case 1:
			inner, cancelWith := context.WithCancelCause(ctx)
			ctx, cancel = inner, func() { cancelWith(errRandom) }
			defer time.AfterFunc(g.someTicks(r, 6), cancel).Stop()
		case 2:
			ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(12))*g.tick)
		case 3:
			ctx = context.WithValue(ctx, secretKey{}, 0)
		case 4:
			ctx, follows = context.WithoutCancel(ctx), false
		case 5:
			watched := ctx
			defer context.AfterFunc(ctx, func() {
				if watched.Err() == nil || context.Cause(watched) == nil {
					g.errorf("a context has ended with no error")
				}
			})()
		case 6:
			ctx = waggle.With(ctx, waggle.Work{Class: "nested", Within: time.Duration(r.IntN(9)) * g.tick})
		case 7:
			permit, err := g.gate.Enter(ctx)
			if err != nil {
				return err
			}
			defer permit.Leave()
			ctx = permit.Context()
		case 8, 9:
			// Its goroutines in package context end only when it does.
			ctx, cancel = context.WithCancel(ctx)
			ctx = g.custom(ctx, r)
		}
		if cancel != nil {
			defer g.cancelSometime(r, cancel)
		}
	}
	return use(ctx, follows)
}

// cancelSometime cancels now, or after work that was sent has had time to run.
func (g *randomGraph) cancelSometime(r *rand.Rand, cancel func()) {
	if r.IntN(2) == 0 {
		cancel()
		return
	}
	g.background.Go(func() {
		time.Sleep(10 * g.tick)
		cancel()
	})
}

func (g *randomGraph) custom(ctx context.Context, r *rand.Rand) context.Context {
	c := nosyContext{ctx, oneOf(r, runtime.Gosched, g.takeLocks, func() {})}
	if r.IntN(2) == 0 {
		return nosyAfterFuncer{c}
	}
	return c
}

// takeLocks hangs if it is called under the runtime's lock.
func (g *randomGraph) takeLocks() { _ = g.rt.Check() }

// fanOut makes concurrent nested Calls and Sends, and returns their errors. It
// leaves some to go on after the handler has returned.
func (g *randomGraph) fanOut(ctx context.Context, r *rand.Rand, p parcel) error {
	var waited sync.WaitGroup
	errs := make([]error, 1+r.IntN(4))
	for i := range errs {
		r := rand.New(rand.NewPCG(r.Uint64(), 0))
		nested, f := p.nested(r), oneOf(r, g.flows...)
		nested.isSend = r.IntN(3) == 0
		submit := func() error {
			return g.wrap(ctx, r, func(ctx context.Context, _ bool) error { return g.submit(ctx, f, nested, func() {}) })
		}
		if r.IntN(6) == 0 {
			g.background.Go(func() { _ = submit() })
		} else {
			waited.Go(func() { errs[i] = submit() })
		}
	}
	waited.Wait()
	return errors.Join(errs...)
}

// someTicks is never zero. In a bubble such a timer runs on its caller's thread, and
// two at once crash the race detector (go.dev/issue/78156).
func (g *randomGraph) someTicks(r *rand.Rand, under int) time.Duration {
	return max(time.Duration(r.IntN(under))*g.tick, 1)
}

// watchContext waits a while for ctx to end, or for good if Close is going to end it.
func (g *randomGraph) watchContext(ctx context.Context, r *rand.Rand, follows bool) error {
	done := ctx.Done()
	var patience <-chan time.Time
	if !follows || !g.givesUp || r.IntN(8) != 0 {
		patience = time.After(g.someTicks(r, 5))
	}
	select {
	case <-done:
		if ctx.Err() == nil || context.Cause(ctx) == nil || ctx.Done() != done {
			g.errorf("Done is closed, with the error %v and the cause %v", ctx.Err(), context.Cause(ctx))
		}
		return ctx.Err()
	case <-patience:
		return nil
	}
}

func matchesAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
