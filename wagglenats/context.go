package wagglenats

import (
	"context"
	"errors"
	"time"
)

// A scope stands for a remote caller's context. It is the child of none, so it
// need not be ended to be freed, and work that a handler sent with it goes on.
type requestContext struct {
	values   context.Context // inside, as a wrapper would hide AfterFunc
	ending   context.Context
	cancel   context.CancelCauseFunc
	lease    *expiry // nil in a shared stage
	deadline time.Time
	timer    *time.Timer
}

func newRequestContext(values context.Context, lease *expiry) *requestContext {
	s := &requestContext{values: values, lease: lease}
	s.ending, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// with returns a scope that ends as s does.
func (s *requestContext) with(values context.Context) *requestContext {
	other := *s
	other.values = values
	return &other
}

// endAfter is for when the caller cannot say that its deadline has passed. It
// waits a moment more, so that the caller never hears of it before it knows.
func (s *requestContext) endAfter(d time.Duration) {
	if s.deadline = time.Now().Add(d); d <= 0 {
		s.cancel(context.DeadlineExceeded)
		return
	}
	s.timer = time.AfterFunc(d+time.Millisecond, func() { s.cancel(context.DeadlineExceeded) })
}

// stopTimer keeps a far deadline from holding a finished operation's memory.
func (s *requestContext) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (s *requestContext) Value(key any) any { return s.values.Value(key) }

func (s *requestContext) Deadline() (time.Time, bool) { return s.deadline, !s.deadline.IsZero() }

func (s *requestContext) Done() <-chan struct{} { return s.ending.Done() }

// Err is what the stage asks just before it calls a handler.
func (s *requestContext) Err() error {
	if s.lease != nil && s.lease.isLost() {
		s.cancel(ErrLeaseLost)
	}
	switch {
	case s.ending.Err() == nil:
		return nil
	case errors.Is(context.Cause(s.ending), context.DeadlineExceeded):
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// AfterFunc spares the context package a goroutine for each derived context.
func (s *requestContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(s.ending, f)
}

// String keeps fmt from reading an operation's fields without the lock.
func (s *requestContext) String() string { return "wagglenats operation" }
