package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A RetryPolicy is stage.RetryPolicy, which documents its fields.
type RetryPolicy struct {
	Attempts            int
	Backoff, MaxBackoff time.Duration
	If                  func(error) bool
}

// A recovery is what becomes of an input whose handler has failed.
type recovery[I any] struct {
	// failed returns the operation's error, or else nil to try again.
	failed func(ctx context.Context, in I, err error, attempt int) error
	pause  func(ctx context.Context, attempt int) (ok bool)
	final  bool // it never tries again, and takes panics too
}

// Retry implements stage.Retry.
func Retry[I, O any](h Handler[I, O], p RetryPolicy) Handler[I, O] {
	if err := errors.Join(
		checkRange("RetryPolicy.Attempts", p.Attempts, unlimited),
		checkDuration("RetryPolicy.Backoff", p.Backoff), checkDuration("RetryPolicy.MaxBackoff", p.MaxBackoff),
	); err != nil {
		panic(err)
	}
	p.Attempts, p.Backoff = cmp.Or(p.Attempts, defaultAttempts), cmp.Or(p.Backoff, defaultBackoff)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(defaultMaxBackoff, p.Backoff))
	return h.with(recovery[I]{pause: p.pause, failed: func(_ context.Context, _ I, err error, attempt int) error {
		if attempt < p.Attempts && (p.If == nil || p.If(err)) {
			return nil
		}
		return err
	}})
}

// pause waits with no worker, and reports whether there is time for another attempt.
func (p RetryPolicy) pause(ctx context.Context, attempt int) bool {
	backoff := min(p.Backoff, p.MaxBackoff)
	for ; attempt > 1 && backoff < p.MaxBackoff; attempt-- {
		backoff = min(2*backoff, p.MaxBackoff)
	}
	backoff -= rand.N(backoff / 2)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= backoff {
		return false
	}
	waiting, timer := scopeOf(ctx).suspendFor(nil, nil), time.NewTimer(backoff)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	waiting.resume(ctx.Err() == nil)
	return ctx.Err() == nil
}

func scopeOf(ctx context.Context) *scope { return ctx.Value(scopeKey{}).(*scope) }

// OnFailure implements stage.OnFailure.
func OnFailure[I, O any](h Handler[I, O], fn func(context.Context, I, error) error) Handler[I, O] {
	return h.with(recovery[I]{final: true, failed: func(ctx context.Context, in I, err error, _ int) error {
		// The stage's Timeout may be why it failed, so fn is not under that.
		if ctx = scopeOf(ctx); ctx.Err() != nil {
			return err
		}
		return cmp.Or(fn(ctx, in, err), ErrSkip)
	}})
}

func (h Handler[I, O]) with(r recovery[I]) Handler[I, O] {
	inner, ok := h.runner.(interface{ with(recovery[I]) runner })
	if !ok {
		panic("stage: Retry and OnFailure need a handler made by Each or Batch")
	}
	return Handler[I, O]{inner.with(r)}
}

// retries replaces an error with the operation's own, or else reports that it should be tried again.
func (r recovery[I]) retries(ctx context.Context, in I, err *error, attempt int) bool {
	if *err == nil || IsSkip(*err) {
		return false
	}
	final := r.failed(ctx, in, *err, attempt)
	if final != nil {
		*err = final
	}
	return final == nil
}

func (fn each[I, O]) with(r recovery[I]) runner { //nolint:unused // the linter cannot follow a generic interface
	try := fn
	if r.final {
		try = func(ctx context.Context, in I) (out O, err error) {
			panicked := scopeOf(ctx).rt().catch(func() { out, err = fn(ctx, in) })
			return out, cmp.Or(panicked, err)
		}
	}
	return each[I, O](func(ctx context.Context, in I) (O, error) {
		for attempt := 1; ; attempt++ {
			if out, err := try(ctx, in); !r.retries(ctx, in, &err, attempt) || !r.pause(ctx, attempt) {
				return out, err
			}
		}
	})
}

func (b *batch[I, O, R]) with(r recovery[I]) runner { //nolint:unused // as above
	return &batch[I, O, R]{fn: b.fn, recoveries: append(slices.Clip(b.recoveries), r)}
}

// recovering returns the batch's function under its recoveries. Each of those runs some of
// the operations, which it names by their indexes. A panic fails only those of its call.
func (b *batch[I, O, R]) recovering(w *worker) batchFunc[I, O, R] {
	return func(ctx context.Context, in []I, out []R) error {
		run := func(which []int) {
			some, results := make([]I, len(which)), make([]R, len(which))
			for k, i := range which {
				some[k] = in[i]
			}
			var err error
			panicked := w.rt.catch(func() { err = b.fn(ctx, some, results) })
			for k, i := range which {
				result := Result[O](results[k])
				result.Err = cmp.Or(panicked, err, result.Err)
				out[i] = R(result)
			}
		}
		for _, r := range b.recoveries {
			try := run
			run = func(which []int) {
				for attempt := 1; ; attempt++ {
					try(which)
					if which = b.toRetry(ctx, w, r, in, out, which, attempt); len(which) == 0 || !r.pause(ctx, attempt) {
						return
					}
				}
			}
		}
		all := make([]int, len(in))
		for i := range all {
			all[i] = i
		}
		run(all)
		return nil
	}
}

// toRetry returns the operations among which that should go again, and gives the others their last errors.
func (*batch[I, O, R]) toRetry(ctx context.Context, w *worker, r recovery[I], in []I, out []R, which []int, attempt int) (again []int) {
	succeeded := func(i int) bool { return Result[O](out[i]).Err == nil }
	overtaken := sync.OnceValue(func() []bool { return w.overtaken(succeeded) })
	for _, i := range which {
		result := Result[O](out[i])
		if result.Err == nil || !r.final && (overtaken()[i] || w.rt.errorTypes.IsPanic(result.Err)) {
			continue
		}
		panicked := w.rt.catch(func() {
			if r.retries(ctx, in[i], &result.Err, attempt) {
				again = append(again, i)
			}
		})
		result.Err = cmp.Or(panicked, result.Err)
		out[i] = R(result)
	}
	return again
}

// overtaken reports, for each member of the worker's batch, whether it is a Send that must come before one that has succeeded.
func (w *worker) overtaken(succeeded func(i int) bool) (all []bool) {
	type order struct {
		step     *step
		sequence *sequence
		key      uint64
	}
	sends := map[order][]int{} // since the last success
	for c, i := range w.members {
		it, at := &c.items[i], len(all)
		o := order{step: c.step, key: c.step.stage.keyOf(it)}
		if t, keyed := it.op.receiver.(*ticket); keyed {
			o.sequence = t.sequence
		}
		if all = append(all, false); succeeded(at) {
			for _, earlier := range sends[o] {
				all[earlier] = true
			}
			delete(sends, o)
		} else if it.op.is(isSend) && c.step.stage.keepsOrder() {
			sends[o] = append(sends[o], at)
		}
	}
	return all
}
