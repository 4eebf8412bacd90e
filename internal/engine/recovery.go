package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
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
	panics bool // they count as errors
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
	return h.with(recovery[I]{panics: true, failed: func(ctx context.Context, in I, err error, _ int) error {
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

func (r recovery[I]) catch(ctx context.Context, err *error) {
	if r.panics {
		if value := recover(); value != nil {
			*err = scopeOf(ctx).rt().panicError(value)
		}
	}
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

func (fn each[I, O]) with(r recovery[I]) runner {
	try := func(ctx context.Context, in I) (out O, err error) {
		defer r.catch(ctx, &err)
		return fn(ctx, in)
	}
	return each[I, O](func(ctx context.Context, in I) (O, error) {
		for attempt := 1; ; attempt++ {
			if out, err := try(ctx, in); !r.retries(ctx, in, &err, attempt) || !r.pause(ctx, attempt) {
				return out, err
			}
		}
	})
}

// orderKey returns the key within which a running batch must keep its order, or nil if it has none to keep.
func orderKey[I any](ctx context.Context) hasher[I] {
	for c := scopeOf(ctx).worker.Load().in; c != nil; c = c.next {
		if s := c.step.stage; s.keepsOrder() && c.traits&isSend != 0 {
			if key, ok := s.keyer.(hasher[I]); ok {
				return key
			}
			return func(I) uint64 { return 0 }
		}
	}
	return nil
}

func (b *batch[I, O, R]) with(r recovery[I]) runner {
	try := func(ctx context.Context, in []I, out []R) (err error) {
		defer r.catch(ctx, &err)
		return b.fn(ctx, in, out)
	}
	var run func(ctx context.Context, in []I, out []R, attempt int)
	run = func(ctx context.Context, in []I, out []R, attempt int) {
		var failed []int
		var again []I
		err := try(ctx, in, out)
		var key hasher[I]
		var lastDone map[uint64]int // by key
		if err == nil && r.pause != nil && slices.ContainsFunc(out, func(r R) bool { return Result[O](r).Err != nil }) {
			key = orderKey[I](ctx)
		}
		for i := 0; key != nil && i < len(out); i++ {
			if Result[O](out[i]).Err == nil {
				put(&lastDone, key(in[i]), i)
			}
		}
		for i := range out {
			result := Result[O](out[i])
			if err != nil {
				result.Err = err
			}
			overtaken := result.Err != nil && len(lastDone) > 0 && lastDone[key(in[i])] > i
			if !overtaken && r.retries(ctx, in[i], &result.Err, attempt) {
				failed, again = append(failed, i), append(again, in[i])
			}
			out[i] = R(result)
		}
		if len(failed) > 0 && r.pause(ctx, attempt) {
			results := make([]R, len(failed))
			run(ctx, again, results, attempt+1)
			for k, i := range failed {
				out[i] = results[k]
			}
		}
	}
	return &batch[I, O, R]{fn: func(ctx context.Context, in []I, out []R) error {
		run(ctx, in, out, 1)
		return nil
	}}
}
