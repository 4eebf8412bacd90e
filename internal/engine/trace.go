package engine

import (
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

func (f Flow[I, O]) tracedCall(ctx context.Context, in I, wait bool) (O, error) {
	ctx, end := f.flow.trace(ctx)
	out, err := f.untracedCall(ctx, in, wait)
	if end != nil {
		end(err)
	}
	return out, err
}

func (f Flow[I, O]) tracedSend(ctx context.Context, in I, done func(O, error), wait bool) error {
	ctx, end := f.flow.trace(ctx)
	if end == nil {
		return f.untracedSend(ctx, in, done, wait)
	}
	err := f.untracedSend(ctx, in, func(out O, err error) {
		end(err)
		f.tell(done, out, err)
	}, wait)
	if err != nil {
		end(err)
	}
	return err
}

// trace tells the Tracer that the cohort begins on o.
func (c *cohort) trace(ctx context.Context, o *op) (context.Context, func(error)) {
	class, _ := o.labels.Kind()
	return c.rt.config.Tracer.Trace(ctx, waggle.Visit{
		Source: c.rt.journal.Source, Stage: c.lane.stage.name, Class: class,
		Waited: c.rt.clock.Now() - o.page.queued[o.index], Ran: true, Batch: len(c.batch),
	})
}

func (fn each[I, O]) traced(c *cohort) each[I, O] {
	return func(ctx context.Context, in I) (out O, err error) {
		ctx, end := c.trace(ctx, c.ops[c.at])
		if end != nil {
			err = errPanicked
			defer func() { end(err) }()
		}
		return fn(ctx, in)
	}
}

// A span is a parent's part in a trace. Its children are under it.
type span struct {
	ctx context.Context
	end func(error) // nil once it has been called
}

func (s *span) finish(err error) {
	if end := s.end; end != nil {
		s.end = nil
		end(err)
	}
}

// traced follows a parent from its first step until it is done or passed on.
func (fn steps[I, O]) traced() steps[I, O] {
	return func(ctx context.Context, op *Op[O], in I) Next {
		if op.join.span == nil {
			return fn(ctx, op, in)
		}
		return op.join.tracedStep(func() Next { return fn(ctx, op, in) })
	}
}

func (j *join) tracedStep(step func() Next) (next Next) {
	next.err = errPanicked
	defer func() {
		if then := next.then; then == nil || j.passed {
			j.span.finish(next.err)
		} else {
			next.then = func() Next { return j.tracedStep(then) }
		}
	}()
	return step()
}

// traced follows each member of the cohort's batch in its own caller's trace.
func (fn batchFunc[I, O, R]) traced(c *cohort) batchFunc[I, O, R] {
	return func(ctx context.Context, in []I, out []R) (err error) {
		ends := make([]func(error), len(c.batch))
		for i, o := range c.batch {
			_, ends[i] = c.trace(o.ctx, o)
		}
		err = errPanicked
		defer func() {
			for i, end := range ends {
				switch {
				case end == nil:
				case err != nil:
					end(err)
				default:
					end(Result[O](out[i]).Err)
				}
			}
		}()
		return fn(ctx, in, out)
	}
}
