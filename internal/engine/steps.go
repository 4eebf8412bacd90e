package engine

import (
	"context"
	"errors"
)

// Steps implements stage.Steps.
func Steps[I, O any](fn func(ctx context.Context, op *Op[O], in I) Next) Handler[I, O] {
	return Handler[I, O]{steps[I, O](fn)}
}

// An Op is what a stage.Op is made of.
type Op[O any] struct{ join join }

// Next is stage.Next.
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

// Done implements stage.Op.Done.
func (op *Op[O]) Done(out O, err error) Next {
	if o := op.join.running(); err == nil {
		*cell[O](o, o.pos+1) = out
	}
	return Next{done: true, err: err}
}

// Join implements stage.Op.Join.
func (op *Op[O]) Join(then func() Next) Next {
	if then == nil {
		panic("stage: Join needs a function")
	}
	return Next{then: then}
}

// Pass implements stage.Pass.
func Pass[I, O any](op *Op[O], f Flow[I, O], in I) Next {
	o := op.join.running()
	if o.step().stage.serial() {
		o.progress |= committed
	}
	op.join.passed = true
	child := Spawn(op, f, in)
	return op.Join(func() Next {
		out, failure := child.Result()
		return op.Done(out, f.flow.rt.errorOf(failure))
	})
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

func (steps[I, O]) crashed(c *cohort, err error) {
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
		o.fail(AfterStart(next.err))
	case !next.done:
		o.fail(errZeroNext)
	default:
		o.hashNextKey()
	}
}
