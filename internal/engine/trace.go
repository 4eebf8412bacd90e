package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/waggle/waggle"
)

// Everything here runs only in a runtime that has a Tracer, and under no lock.

var errPanicked = errors.New("stage: the handler panicked")

// trace tells the Tracer that an operation enters f.
func (f *flow) trace(ctx context.Context) (context.Context, func(error)) {
	return f.rt.config.Tracer.Trace(ctx, waggle.Visit{Source: f.rt.journal.Source, Flow: f.name, Class: waggle.From(ctx).Class, Ran: true})
}

// trace tells the Tracer that the worker begins on an operation of c.
func (w *worker) trace(ctx context.Context, c *chunk, o *op, batch int) (context.Context, func(error)) {
	return w.rt.config.Tracer.Trace(ctx, waggle.Visit{
		Source: w.rt.journal.Source, Stage: c.step.stage.name, Class: o.class(),
		Waited: w.rt.clock.Now() - c.queued, Ran: true, Batch: batch,
	})
}

func (fn each[I, O]) traced(w *worker) each[I, O] {
	return func(ctx context.Context, in I) (out O, err error) {
		ctx, end := w.trace(ctx, w.in, w.in.items[w.at].op, 0)
		err = errPanicked
		defer func() { _ = ended(end, err) }()
		return fn(ctx, in)
	}
}

// traced follows each member of the worker's batch in its own caller's trace.
func (fn batchFunc[I, O, R]) traced(w *worker) batchFunc[I, O, R] {
	return func(ctx context.Context, in []I, out []R) (err error) {
		var ends []func(error)
		for c, i := range w.members {
			_, end := w.trace(c.items[i].op.ctx, c, c.items[i].op, len(in))
			ends = append(ends, end)
		}
		err = errPanicked
		defer func() {
			for i, end := range ends {
				_ = ended(end, cmp.Or(err, Result[O](out[i]).Err))
			}
		}()
		return fn(ctx, in, out)
	}
}
