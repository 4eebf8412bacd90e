package engine

import (
	"context"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A join is an operation's state between the steps of a Steps handler.
type join struct {
	op       *op // nil once it is done
	ctx      handlerContext
	then     func() Next // the step after its children
	children *caller     // the last spawned
	pending  int32
	passed   bool
	timeout  *timedContext // for it and its children; nil unless the stage has a Timeout
	span     *span         // nil unless a Tracer follows it
	started  time.Duration
	after    time.Duration // the expected length of what follows this stage
}

// start returns the context for all of an operation's steps.
func (j *join) start(c *cohort, o *op) context.Context {
	o.join, j.op, j.started = j, o, c.started
	parent, ending := o.lineage()
	if c.rt.config.Tracer != nil {
		if ctx, end := c.trace(o.ctx, o); end != nil {
			parent, j.span = ctx, &span{ctx, end}
		}
	}
	c.fill(parent, ending, &j.ctx)
	limit := c.lane.stage.config.Timeout
	if limit == 0 {
		return &j.ctx
	}
	j.timeout = withTimeout(&j.ctx, limit)
	return j.timeout
}

func (j *join) end() { j.op.join, j.op, j.then = nil, nil, nil }

// giveUp ends a parent that Close gave up on, and whose context so has ended.
func (j *join) giveUp() {
	if s, err := j.span, j.op.err; s != nil {
		rt := j.ctx.rt
		go func() { s.finish(rt.errorOf(err)) }() // the lock is held
	}
	j.end()
}

func (j *join) running() *op {
	if j.op == nil {
		panic("stage: use of an Op that is done")
	}
	return j.op
}

// adopt returns the record of a new child in f. It starts when its parent's step is settled.
func (j *join) adopt(f *flow, r receiver) *op {
	parent := j.op
	ctx, inherited := parent.ctx, parent.progress&committed
	switch {
	case j.timeout != nil:
		if ctx = j.timeout; !j.passed {
			inherited = 0 // the timeout ends it, and the caller does only if it could end the parent
		}
	case j.span != nil && !j.passed: // a successor may have one of its own, and so on for ever
		ctx = j.span.ctx
	}
	expiry := f.rt.expiryOf(ctx)
	f.mu.Lock()
	o := f.records.get(f)
	f.held++
	o.traits = parent.traits&fromHandler | hasTarget | isNested | f.traits()
	o.setExpiry(expiry)
	f.mu.Unlock()
	o.ctx, o.labels, o.receiver, o.target = ctx, parent.labels.Nested(), r, parent.target
	o.progress = inherited
	c := r.waiter()
	c.op, c.parent, c.sibling, j.children = o, j, j.children, c
	j.pending++
	return o
}

// parentRemaining returns how much must still be done, after a child, by those who wait for it.
func (o *op) parentRemaining() time.Duration {
	if o.is(isNested) {
		if j := o.receiver.waiter().parent; j != nil {
			return j.after
		}
	}
	return 0
}

// stepped deals with an operation that a Steps lane has run, or failed, and
// reports whether the stage is done with it.
func (rt *Runtime) stepped(l *lane, o *op) bool {
	switch j := o.join; {
	case o.has(deferred):
		o.progress &^= deferred
		l.queueForKey(o)
		return false
	case j != nil && j.children != nil:
		rt.awaitChildren(l, o)
		return false
	case j != nil: // Close gave up on it
		j.giveUp()
	}
	l.freeKey(o)
	o.undetain()
	return true
}

// awaitChildren starts a parent's children, in the order in which they were spawned.
func (rt *Runtime) awaitChildren(l *lane, o *op) {
	j := o.join
	if l.stage.serial() && !j.passed {
		l.keepKey(o)
	} else {
		l.freeKey(o)
		o.place = forChildren
	}
	o.detain()
	class, _ := o.labels.Kind()
	j.after = min(o.flow().remaining(o.pos+1, class)+o.parentRemaining(), policy.MaxLength)

	var few [16]*op
	children := few[:0]
	for c := j.children; c != nil; c = c.sibling {
		children = append(children, c.op)
	}
	rt.admit(children)
	if j.passed && len(children) == 1 && j.timeout == nil && o.isTail() {
		rt.replace(o, children[0])
	}
	var f *flow
	var sent uint64
	for _, child := range slices.Backward(children) {
		if child.flow() != f {
			f = child.flow()
			rt.observe(l.stage, f, j.use())
			sent = rt.collectFrom(f)
		}
		child.seq = sent
		rt.proceed(child)
	}
}

// isTail reports whether o was passed here, and its result would go straight back.
func (o *op) isTail() bool {
	if !o.is(isNested) || o.is(isOrdered) || int(o.pos)+1 < len(o.flow().stages) {
		return false
	}
	parent := o.receiver.waiter().parent
	return parent != nil && parent.passed
}

// replace puts a successor in the place of an operation that passes itself on,
// so that one that does so for ever needs no more records.
func (rt *Runtime) replace(o, successor *op) {
	successor.receiver = o.receiver
	o.receiver.waiter().op = successor
	o.step().stage.counts.Finished++
	o.join.end()
	o.place, o.partition = inLane, 0
	rt.finished = append(rt.finished, o)
}

func (j *join) use() use {
	if j.passed {
		return passes
	}
	return spawns
}

// childFinished resumes the parent if this was its last child.
func (rt *Runtime) childFinished(c *caller) {
	j := c.parent
	c.parent = nil
	if j.pending--; j.pending > 0 {
		return
	}
	o := j.op
	s := o.step()
	j.children = nil
	class, _ := o.labels.Kind()
	s.stage.class(class).Learn(rt.now-j.started, policy.Finished)
	if o.place == keepsKey {
		o.place = ownsKey
	} else {
		o.place = inLane
	}
	rt.resubmit(o)
}

// resubmit sends an operation that has waited for its children or its key back to its lane.
func (rt *Runtime) resubmit(o *op) {
	if rt.phase < aborted {
		rt.arrivals = append(rt.arrivals, o)
		return
	}
	o.fail(unknownIf(o.has(begun), ErrClosed))
	rt.conclude(o.lane(), []*op{o})
}
