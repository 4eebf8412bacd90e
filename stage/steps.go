package stage

import (
	"context"
	"errors"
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
	return Handler[I, O]{steps[I, O](fn)}
}

// An Op is one operation in a [Steps] handler. Use it only in that operation's
// steps, and on their goroutine.
type Op[O any] struct{ join join }

// Next is how a step ends. Get one from [Op.Done], [Op.Join] or [Pass].
type Next struct {
	then func() Next
	err  error
	done bool
}

// step returns the step that n names, or else one that only returns n.
func (n Next) step() func() Next {
	if n.then != nil {
		return n.then
	}
	return func() Next { return n }
}

// Done ends the operation at this stage, with a result or an error. Children
// that were not joined are waited for first.
func (op *Op[O]) Done(out O, err error) Next {
	if o := op.join.running(); err == nil {
		*cell[O](o, o.pos+1) = out
	}
	return Next{done: true, err: err}
}

// Join waits for all the children spawned in this step, and then runs the step
// then. It always does, even if they failed or the operation was cancelled.
func (op *Op[O]) Join(then func() Next) Next {
	if then == nil {
		panic("stage: Join needs a function")
	}
	return Next{then: then}
}

// Pass hands the operation on to f, whose result becomes this stage's. Unlike a
// parent, it frees its key. If an exclusive or partitioned stage has run it,
// this one included, f runs regardless of cancellation.
func Pass[I, O any](op *Op[O], f Flow[I, O], in I) Next {
	o := op.join.running()
	if o.step().stage.serial() {
		o.progress |= committed
	}
	op.join.passed = true
	child := Spawn(op, f, in)
	return op.Join(func() Next { return op.Done(child.Result()) })
}

type steps[I, O any] func(context.Context, *Op[O], I) Next

var errZeroNext = errors.New("a step returned the zero Next, and not that of Done, Join or Pass")

func (steps[I, O]) style() style { return stepsStyle }

func (fn steps[I, O]) run(c *cohort) {
	if c.rt.config.Tracer != nil {
		fn = fn.traced()
	}
	for o := c.claim(); o != nil; o = c.claim() {
		switch {
		case o.join != nil:
			c.ran++
			c.follow(o, Next{then: o.join.then})
		case c.keyIsHeld(o):
			o.progress |= deferred
		case o.begin(c.started):
			c.ran++
			o.progress |= begun
			op := new(Op[O])
			ctx := op.join.start(c, o)
			c.follow(o, fn(ctx, op, takeInput[I](o)))
		}
	}
}

func (steps[I, O]) crashed(c *cohort, err *PanicError) {
	o := c.ops[c.at]
	if o.join == nil { // it was done, and the next stage's key function panicked
		o.fail(err)
		return
	}
	for child := o.join.children; child != nil; child = child.sibling {
		child.op.err = child.op.step().stage.fail(err) // so that it never runs
	}
	c.follow(o, Next{done: true, err: err})
}

// follow runs an operation's steps until it is done, or has children to wait for.
func (c *cohort) follow(o *op, next Next) {
	j := o.join
	for j.children == nil && next.then != nil {
		next = next.then()
	}
	if j.children != nil {
		j.then = next.step()
		c.children.drop()
		c.holdKey(o)
		return
	}
	if j.end(); j.timeout != nil {
		j.timeout.release()
	}
	switch {
	case next.err != nil:
		o.fail(afterStart(next.err))
	case !next.done:
		o.fail(errZeroNext)
	default:
		o.hashNextKey()
	}
}
