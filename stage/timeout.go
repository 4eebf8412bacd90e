package stage

import (
	"context"
	"sync/atomic"
	"time"
)

// A timedContext is a handler's context under a stage's Timeout.
type timedContext struct {
	context.Context
	sent atomic.Bool // work was sent with it, and outlives the handler
}

type timedKey struct{}

func (c *timedContext) Value(key any) any {
	if key == (timedKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// withTimeout is context.WithTimeout, except that release does not cancel work
// that the handler sent. That has until the timeout.
func withTimeout(parent context.Context, timeout time.Duration) (_ context.Context, release func()) {
	ctx, cancel := context.WithTimeout(parent, timeout)
	timed := &timedContext{Context: ctx}
	return timed, func() {
		if !timed.sent.Load() {
			cancel()
		}
	}
}

func noteSentWith(ctx context.Context) {
	if timed, ok := ctx.Value(timedKey{}).(*timedContext); ok {
		timed.sent.Store(true)
	}
}
