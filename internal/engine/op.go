package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// An op is what is known of an operation from its submission on. A stream's items share one.
// It is never reused, because a handler may keep the context that is part of it.
type op struct {
	header
	traits traits
	hops   uint16        // how many callbacks have led to it since Close
	race   atomic.Uint32 // between its start, its answer and its caller's leaving
	scope  scope         // the first that it needs
}

type header struct {
	ctx      context.Context
	labels   work.View
	receiver receiver // nil for a Send with no callback

	// These are read from ctx beforehand, because a context's methods must not run under a lock.
	done     <-chan struct{}
	deadline time.Duration // or Never

	target, arrived time.Duration
	length          brief // expected, of its whole flow; zero until it is collected
	ran             brief // in slow calls; fast ones are not timed singly
}

func (o *op) clone() *op { return &op{header: o.header, traits: o.traits, hops: o.hops} }

// A brief is a time.Duration in half the space.
type brief float32

type traits uint16

const (
	isSend   traits = 1 << iota
	isCall          // or a child: whatever is not a Send
	isNested        // a handler or a parent waits for it
	isStreamed
	underStream // it is a stream's item, or work that one waits for
	isInbound
	isEcho
	cancellable // its context can end
	noCallback
	fromHandler // it is part of work that has begun
	admitted    // a gate has admitted it
	committed   // it runs regardless, as its parent does
	hasTarget   // that is given, and not the default
	hasTenant
	hasParentsClass
)

// The bits of op.race. Whoever sets one first decides whether the operation runs at all.
const (
	started = 1 << iota
	delivered
	abandoned
)

func (o *op) is(t traits) bool { return o.traits&t != 0 }

func (o *op) class() string {
	name, _ := o.labels.Kind()
	return name
}

// watch makes ctx what can stop the operation.
func (o *op) watch(ctx context.Context, rt *Runtime) {
	o.ctx, o.done, o.deadline = ctx, nil, policy.Never
	if done := ctx.Done(); done != nil && done != rt.lifeDone {
		o.done, o.deadline = done, rt.clock.Deadline(ctx)
		o.traits |= cancellable
	}
}

// givenTarget is the operation's target, if that is not just the default.
func (o *op) givenTarget() time.Duration {
	if o.is(hasTarget) {
		return o.target
	}
	return o.deadline
}

// regardless reports whether the operation must go on at this step, whatever becomes of its context.
func (st *step) regardless(o *op) bool { return st.afterState || o.is(committed) }

// mayStop reports whether anything but a handler can stop an operation with these traits here.
func (st *step) mayStop(t traits) bool {
	return !st.afterState && (t&cancellable != 0 || st.flow.ordered)
}

// shouldStop calls no method of the context, so a lock may be held.
func (st *step) shouldStop(it *item, now time.Duration) bool {
	o := it.op
	return !st.regardless(o) && (st.flow.stopped(it) || o.done != nil && (isClosed(o.done) || o.deadline <= now))
}

// whyStop returns why an operation should not start at this step, or nil. No lock may be held.
func (st *step) whyStop(it *item, now time.Duration) error {
	switch o := it.op; {
	case st.regardless(o):
	case st.flow.stopped(it):
		return ErrStopped
	case o.done != nil:
		// Err may know before Done does, as the context of a lease can. And its timer can lag.
		if err := o.ctx.Err(); err != nil || o.deadline > now {
			return err
		}
		return context.DeadlineExceeded
	}
	return nil
}

// begin reports whether a handler should be called for the item, and fails it if not.
func (st *step) begin(it *item, now time.Duration) bool {
	err := st.whyStop(it, now)
	if o := it.op; err == nil && st.pos == 0 && o.traits&(isCall|cancellable) == isCall|cancellable {
		if o.race.Or(started)&abandoned != 0 {
			err = o.ctx.Err()
		} else {
			err = o.beforeStart()
		}
	}
	if err != nil {
		st.stop(it, err)
	}
	return err == nil
}

// A failure is how an operation ended without a result.
type failure struct {
	Failure
	begun     bool // a handler was called for it
	cancelled bool // its context had ended
	skipped   bool
}

// stop fails an operation that this step's handler has not seen.
func (st *step) stop(it *item, err error) { st.fail(it, unknownIf(st.pos > 0, err), st.pos > 0) }

// failInHandler gives an operation the error that came out of a handler. No lock may be held.
func (st *step) failInHandler(it *item, err error) {
	if IsSkip(err) {
		it.err = &st.stage.skipped
	} else {
		st.fail(it, AfterStart(err), true)
	}
}

func (st *step) fail(it *item, err error, begun bool) {
	o, rt := it.op, st.flow.rt
	ended := o.done != nil && !st.regardless(o) && (isClosed(o.done) || o.deadline <= rt.clock.Now())
	it.err = &failure{Failure: Failure{st.stage.name, err}, begun: begun, cancelled: ended && !rt.errorTypes.IsPanic(err)}
	st.flow.stopAfter(it)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
