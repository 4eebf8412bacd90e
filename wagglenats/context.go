package wagglenats

import (
	"context"
	"errors"
	"time"
)

// A requestContext stands for a remote caller's context. It has no parent, so it
// is freed without being cancelled, and work that a handler sent with it goes on.
type requestContext struct {
	values   context.Context // kept inside, because a wrapper would hide AfterFunc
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

// with returns a context that has other values, and ends when s does.
func (s *requestContext) with(values context.Context) *requestContext {
	other := *s
	other.values = values
	return &other
}

// endAfter enforces the deadline even if the caller's cancellation never arrives.
// It waits a moment longer, so that the caller's own context always ends first.
func (s *requestContext) endAfter(d time.Duration) {
	if s.deadline = time.Now().Add(d); d <= 0 {
		s.cancel(context.DeadlineExceeded) // nothing depends on it yet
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

func (s *requestContext) cause() error { return context.Cause(s.ending) }

// Err checks the lease, because the stage calls it just before it calls a handler.
func (s *requestContext) Err() error {
	if s.lease != nil && s.lease.isLost() {
		s.cancel(ErrLeaseLost)
	}
	switch {
	case s.ending.Err() == nil:
		return nil
	case errors.Is(s.cause(), context.DeadlineExceeded):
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
