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
type Op[O any] struct {
	wait wait
	out  O
}

// A result is an Op without its type.
type result interface{ storeIn(c *chunk, i int) }

// storeIn moves the result to the chunk for the next step.
func (op *Op[O]) storeIn(c *chunk, i int) {
	out := &valuesOf[O](c.out)[i]
	*out, op.out = op.out, *out
	if key := nextKey[O](c.step); key != nil {
		c.items[i].key = key(*out)
	}
}

// Next is stage.Next.
type Next struct {
	then func() Next
	err  error
	done bool
}

// Done implements stage.Op.Done.
func (op *Op[O]) Done(out O, err error) Next {
	op.wait.mustRun()
	op.out = out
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
	op.wait.passed = true
	child := Spawn(op, "", f, in)
	return op.Join(func() Next { return op.Done(child.Result(f.flow.rt.errorTypes)) })
}

type steps[I, O any] func(context.Context, *Op[O], I) Next

var (
	errZeroNext = errors.New("a step returned the zero Next, and not that of Done, Join or Pass")
	// keyIsHeld marks an item that its cohort passed over.
	keyIsHeld = new(failure)
)

func (steps[I, O]) style() style { return stepsStyle }

func (fn steps[I, O]) run(w *worker) {
	c, st := w.in, w.in.step
	for ; w.at < len(c.items); w.claim() {
		it := &c.items[w.at]
		if c.state == resumed {
			j := valuesOf[*wait](c)[w.at]
			w.joins[w.at] = j
			j.scope.worker.Store(w)
			w.calls++
			w.follow(j, Next{then: j.then})
		} else if _, held := w.heldKeys[st.stage.keyOf(it)]; held {
			it.err = keyIsHeld
		} else if st.begin(it, w.started) {
			op := new(Op[O])
			op.wait.result = op
			ctx := w.startParent(&op.wait, it)
			w.calls++
			w.follow(&op.wait, fn(ctx, op, valuesOf[I](c)[w.at]))
		}
	}
}

func (steps[I, O]) crashed(w *worker, err error) {
	if j := w.joins[w.at]; j != nil && !j.done {
		j.callers = nil // the children of this step never start
		j.end(errPanicked)
	}
	w.in.step.fail(&w.in.items[w.at], err, true)
	w.claim()
}

// startParent returns the context for all of an operation's steps.
func (w *worker) startParent(j *wait, it *item) (ctx context.Context) {
	st := w.in.step
	j.op, j.seq, j.key, j.step = it.op, it.seq, st.stage.keyOf(it), st
	j.scope, j.ownsKey, w.joins[w.at] = w.scopeFor(it.op), w.in.state == ownsKey, j
	limit := st.stage.config.Timeout
	if ctx = j.scope; limit == 0 && w.rt.config.Tracer == nil {
		return ctx
	}
	j.derived = new(derived)
	if w.rt.config.Tracer != nil {
		ctx, j.derived.endSpan = w.trace(ctx, w.in, it.op, 0)
	}
	if limit > 0 {
		j.derived.timeout = withTimeout(ctx, limit)
		ctx = j.derived.timeout
	}
	j.derived.ctx = ctx
	return ctx
}

// follow runs an operation's steps until it is done, or has children to wait for.
func (w *worker) follow(j *wait, next Next) {
	for j.callers == nil && next.then != nil {
		next = next.then()
	}
	if j.callers != nil {
		if j.then = next.then; j.then == nil {
			last := next
			j.then = func() Next { return last }
		}
		if j.passed {
			j.derived.finishSpan(nil)
		} else if j.step.stage.serial() && w.size > 1 {
			put(&w.heldKeys, j.key, struct{}{})
		}
		return
	}
	if !next.done {
		next.err = errZeroNext
	}
	if j.end(next.err); next.err != nil {
		j.step.failInHandler(&w.in.items[w.at], next.err)
	} else {
		j.result.storeIn(w.in, w.at)
	}
}
