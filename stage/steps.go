package stage

import (
	"context"

	"github.com/waggle/waggle/internal/engine"
)

// Steps returns a handler whose operations can start children in any flows, and
// wait for them without holding a worker. fn, and each function that it gives to
// [Op.Join], is one step, and ends by returning what comes [Next].
//
// A parent resumes in its own stage and partition. Meanwhile it holds its key,
// so that later operations on that key wait, but other keys of the partition
// run. An exclusive stage is all one key.
func Steps[I, O any](fn func(ctx context.Context, op *Op[O], in I) Next) Handler[I, O] {
	if fn == nil {
		panic("stage: Steps needs a function")
	}
	return Handler[I, O](engine.Steps(func(ctx context.Context, op *engine.Op[O], in I) Next {
		return fn(ctx, (*Op[O])(op), in)
	}))
}

// An Op is one operation in a [Steps] handler. Use it only in that operation's
// steps, and on their goroutine.
type Op[O any] engine.Op[O]

// Next is how a step ends. Get one from [Op.Done], [Op.Join] or [Pass].
type Next = engine.Next // it has no fields or methods to show

// Done ends the operation at this stage, with a result or an error. Children
// that were not joined are waited for first.
func (op *Op[O]) Done(out O, err error) Next { return (*engine.Op[O])(op).Done(out, err) }

// Join waits for all the children spawned in this step, and then runs the step
// then. It always does, even if they failed or the operation was cancelled.
func (op *Op[O]) Join(then func() Next) Next { return (*engine.Op[O])(op).Join(then) }

// Pass hands the operation on to f, whose result becomes this stage's. Unlike a
// parent, it frees its key. If an exclusive or partitioned stage has run it,
// this one included, f runs regardless of cancellation.
func Pass[I, O any](op *Op[O], f Flow[I, O], in I) Next {
	return engine.Pass((*engine.Op[O])(op), engine.Flow[I, O](f), in)
}

// Spawn makes a child that runs in through f, once this step has returned. The
// child inherits the operation's class, target, deadline, tenant and cancellation, and
// never waits for a place in f. If the operation runs regardless, so does the child.
func Spawn[P, I, O any](op *Op[P], f Flow[I, O], in I) *Child[O] {
	return (*Child[O])(engine.Spawn((*engine.Op[P])(op), "", engine.Flow[I, O](f), in))
}

// SpawnAs is Spawn for a child of its own class, where its parent's does not predict its length.
func SpawnAs[P, I, O any](op *Op[P], class string, f Flow[I, O], in I) *Child[O] {
	return (*Child[O])(engine.Spawn((*engine.Op[P])(op), class, engine.Flow[I, O](f), in))
}

// A Child is an operation that a parent started with [Spawn].
type Child[O any] engine.Child[O]

// Result returns the child's outcome. Call it in a step after the [Op.Join].
func (c *Child[O]) Result() (O, error) { return (*engine.Child[O])(c).Result(errorTypes{}) }

// Scatter returns a handler that makes one operation many. It runs each element of its input
// through f as a child, and gives their results in the same order, but for those that end with
// [ErrSkip]. If any fail, the first of their errors is the operation's, once all have ended.
func Scatter[I, O any](f Flow[I, O]) Handler[[]I, []O] {
	return Steps(func(_ context.Context, op *Op[[]O], in []I) Next {
		children := make([]*Child[O], len(in))
		for i, element := range in {
			children[i] = Spawn(op, f, element)
		}
		return op.Join(func() Next {
			results := make([]O, 0, len(children))
			for _, c := range children {
				if out, err := c.Result(); err == nil {
					results = append(results, out)
				} else if !engine.IsSkip(err) {
					return op.Done(nil, err)
				}
			}
			return op.Done(results, nil)
		})
	})
}
