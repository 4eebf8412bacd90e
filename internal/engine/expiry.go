package engine

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// An expiry says when an operation's context ends. It is read from the context
// beforehand, because a context's methods must not run under a lock.
type expiry struct {
	done     <-chan struct{}
	deadline time.Duration // or Never
	admitted bool          // a gate has admitted it, so it is not refused for its deadline
}

func (rt *Runtime) expiryOf(ctx context.Context) expiry {
	e := expiry{done: ctx.Done(), deadline: policy.Never}
	if e.done != nil {
		e.deadline = rt.clock.Deadline(ctx)
	}
	return e
}

// expiry is only for an operation that is cancellable.
func (o *op) expiry() *expiry { return &o.page.expiries[o.index%pageSize] }

// setExpiry makes a new operation cancellable, if its context can end. The
// caller holds the flow's lock.
func (o *op) setExpiry(e expiry) {
	if e.done == nil {
		return
	}
	if o.page.expiries == nil {
		o.page.expiries = new(column[expiry])
	}
	*o.expiry() = e
	if o.traits |= cancellable; e.deadline != policy.Never {
		o.traits |= hasDeadline
	}
}

// contextEnded reports whether o's context has ended, while that could stop it.
func (o *op) contextEnded() bool {
	return o.is(cancellable) && !o.has(committed) &&
		(isClosed(o.expiry().done) || o.is(hasDeadline) && o.expiry().deadline <= o.flow().rt.clock.Now())
}

// whyStop returns why an operation that is not committed should go no further, or nil.
func (o *op) whyStop(now time.Duration) error {
	switch {
	case o.stopped():
		return unknownIf(o.has(begun), ErrStopped)
	case !o.is(cancellable):
	case isClosed(o.expiry().done):
		return &contextError{o.ctx, o.has(begun)}
	case o.expiry().deadline <= now: // the context's own timer can lag
		return unknownIf(o.has(begun), context.DeadlineExceeded)
	}
	return nil
}

// A contextError stands for the error of a context that has ended, until that
// can be read with no lock held. See Failure.read.
type contextError struct {
	ctx   context.Context
	begun bool
}

func (e *contextError) Error() string { return e.read().Error() }

func (e *contextError) read() error { return unknownIf(e.begun, e.ctx.Err()) }
