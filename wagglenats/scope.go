package wagglenats

import (
	"context"
	"errors"
	"time"
)

// A scope stands for a remote caller's context. It is the child of none, so it
// need not be ended to be freed, and work that a handler sent with it goes on.
type scope struct {
	values   context.Context
	ending   context.Context // nil if nothing can end it
	cancel   context.CancelCauseFunc
	deadline time.Time
	timer    *time.Timer
}

func (s *scope) mayEnd() {
	if s.ending == nil {
		s.ending, s.cancel = context.WithCancelCause(context.Background())
	}
}

func (s *scope) endAfter(d time.Duration) {
	s.deadline = time.Now().Add(d)
	s.timer = time.AfterFunc(d, func() { s.cancel(context.DeadlineExceeded) })
}

func (s *scope) Value(key any) any { return s.values.Value(key) }

func (s *scope) Deadline() (time.Time, bool) { return s.deadline, !s.deadline.IsZero() }

func (s *scope) Done() <-chan struct{} {
	if s.ending == nil {
		return nil
	}
	return s.ending.Done()
}

func (s *scope) Err() error {
	switch {
	case s.ending == nil || s.ending.Err() == nil:
		return nil
	case errors.Is(context.Cause(s.ending), context.DeadlineExceeded):
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// AfterFunc spares the context package a goroutine for each derived context.
func (s *scope) AfterFunc(f func()) (stop func() bool) {
	if s.ending == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(s.ending, f)
}

// String keeps fmt from reading an operation's fields without the lock.
func (s *scope) String() string { return "wagglenats operation" }
