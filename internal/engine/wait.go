package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A wait is an operation that waits for nested work: a parent for its children, or a handler for its Calls.
type wait struct {
	op      *op
	step    *step
	callers *caller // the latest that it waits for

	// The rest is only a parent's.
	seq, key uint64
	result   result
	then     func() Next // the step after its children
	scope    *scope
	derived  *derived     // nil unless the stage has a Timeout, or the runtime a Tracer
	ran      brief        // its children, one after another; their waits are no part of its length
	after    brief        // the expected length of what follows this stage
	pending  atomic.Int32 // children, or else a handler's Calls
	used     edgeSet

	passed, ownsKey, done bool
}

// derived is the context that a parent's steps and children get, where that is not just its scope.
type derived struct {
	ctx     context.Context
	timeout *timedContext
	endSpan func(error)
}

func (d *derived) finishSpan(err error) {
	if d != nil && d.endSpan != nil {
		end := d.endSpan
		d.endSpan = nil
		end(err)
	}
}

func (j *wait) isParent() bool { return j.scope != nil }

func (j *wait) mustRun() {
	if j.done {
		panic("stage: use of an Op that is done")
	}
}

// end follows a parent's last step. No lock may be held.
func (j *wait) end(err error) {
	j.done, j.then = true, nil
	if j.derived.finishSpan(err); j.derived != nil && j.derived.timeout != nil {
		j.derived.timeout.release()
	}
}

// giveUp ends a parent that Close gave up on. A lock is held.
func (j *wait) giveUp() {
	if !j.done && j.derived != nil {
		go j.end(unknownIf(true, ErrClosed))
	}
}

// note tells the search for cycles that an item waits, or with a nil j that it no longer does.
func (st *step) note(o *op, seq uint64, j *wait) {
	if o.is(isNested) {
		setOrDelete(&st.stage.waits, o.receiver.waiter(), j)
	}
	if o.is(isSend) && st.next.inOrder && !o.is(isStreamed) {
		setOrDelete(&st.detained, item{op: o, seq: seq}, j)
	}
	if o.is(isInbound) {
		o.inbound().markWaiter()
	}
}

func setOrDelete[K comparable](m *map[K]*wait, k K, j *wait) {
	if j == nil {
		delete(*m, k)
	} else {
		put(m, k, j)
	}
}

// stepped deals with an item that a Steps lane has run, and reports whether the stage is done with it.
func (l *lane) stepped(r *router, c *chunk, i int, j *wait) bool {
	switch it := &c.items[i]; {
	case it.err == keyIsHeld:
		it.err = nil
		l.queueForKey(c, i)
		return false
	case j == nil && c.state == ownsKey:
		l.freeKey(l.stage.keyOf(it))
	case j == nil:
	case !j.done:
		l.awaitChildren(r, j)
		return false
	case j.ownsKey:
		l.freeKey(j.key)
	}
	return true
}

// awaitChildren sets a parent aside, and has the router start its children.
func (l *lane) awaitChildren(r *router, j *wait) {
	if l.stage.serial() && !j.passed {
		l.keepKey(j)
	} else if j.ownsKey {
		j.ownsKey = false
		l.freeKey(j.key)
	}
	j.after = brief(min(j.step.after(j.op)+j.op.parentRemaining(), policy.MaxLength))
	if r.parents = append(r.parents, j); !j.isTail() {
		j.step.note(j.op, j.seq, j)
	} else {
		l.stage.count([]item{{op: j.op}}, j.used)
	}
}

// isTail reports whether a parent only passes on what was passed to it, so that its successor can replace it.
func (j *wait) isTail() bool {
	f, only := j.step.flow, j.callers
	if !j.passed || only.sibling != nil || j.derived != nil && j.derived.timeout != nil ||
		!j.op.is(isNested) || f != f.base || j.step.next.next != nil || only.at.Load().flow.keyer != nil {
		return false
	}
	up := j.op.receiver.waiter().by.Load()
	return up != nil && up.isParent() && up.passed
}

// startChildren starts a parent's children, in the order in which they were spawned.
func (j *wait) startChildren(r *router) {
	var few [16]*caller
	children, tail := few[:0], j.isTail()
	for c := j.callers; c != nil; c = c.sibling {
		children = append(children, c)
	}
	for _, c := range slices.Backward(children) {
		child := c.op.receiver.(spawner)
		if tail { // so an operation that passes itself on for ever needs no more memory
			c.op.receiver = j.op.receiver
			c.by.Store(nil)
			r.todo.add(tag{j.step, finished, r.now}, item{op: j.op}, 1)
			j.step.flow.vacate(1)
		}
		child.start()
	}
}

// childFinished resumes the parent if this was its last child.
func (j *wait) childFinished(r *router) {
	if j.pending.Add(-1) == 0 {
		setLast(r.todo.add(tag{step: j.step, state: resumed}, item{op: j.op, seq: j.seq, key: j.key}, 1), j)
	}
}

// resumeParents ends the waits of parents that are back at their stage.
func (s *stage) resumeParents(c *chunk) {
	for _, j := range valuesOf[*wait](c)[:len(c.items)] {
		j.step.note(j.op, j.seq, nil)
		var longest brief
		for child := j.callers; child != nil; child = child.sibling {
			longest = max(longest, child.op.ran)
		}
		if j.ran += longest; !j.op.is(isStreamed) {
			j.op.ran += longest
		}
		if j.callers = nil; j.ownsKey {
			s.laneOf(j.key).holds[j.key].owner = nil
		}
		s.learnStay(j.op, time.Duration(j.ran)+s.perCall())
	}
}

// parentRemaining returns how much must still be done, after a child, by those who wait for it.
func (o *op) parentRemaining() time.Duration {
	if o.is(isNested) {
		if j := o.receiver.waiter().by.Load(); j != nil {
			return time.Duration(j.after)
		}
	}
	return 0
}
