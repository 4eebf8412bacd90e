package stage

import (
	"context"

	"github.com/waggle/waggle/internal/engine"
)

// A Handler does a stage's work. Make one with [Each], [Batch] or [Steps].
// It may block. If it panics, only the operations that it was called for fail,
// with a [*PanicError].
type Handler[I, O any] engine.Handler[I, O]

// Each returns a handler that calls fn once for each operation.
func Each[I, O any](fn func(context.Context, I) (O, error)) Handler[I, O] {
	return Handler[I, O](engine.Each(fn))
}

// Batch returns a handler that calls fn once for all the operations that wait,
// up to Config.MaxCohort. A lone operation goes at once, so batches grow with
// load: at an exclusive stage, by what comes while the last one runs.
//
// fn sets out[i] for each in[i], and must keep neither slice. An error from fn
// fails the whole batch, and out[i].Err fails one operation. Nothing is retried.
//
// The context has no caller's values but the tenant, and ends only when all the
// callers' contexts have.
func Batch[I, O any](fn func(ctx context.Context, in []I, out []Result[O]) error) Handler[I, O] {
	return Handler[I, O](engine.Batch[I, O](fn))
}

// A Result is the outcome of one operation in a batch.
type Result[O any] struct {
	Value O
	Err   error
}
