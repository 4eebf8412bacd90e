package engine

import (
	"context"
	"sync/atomic"
	"time"
)

// A timedContext is a handler's context under a stage's Timeout. It is cancelled,
// which frees its timer, once the handler and all that it sent have finished.
type timedContext struct {
	context.Context
	cancel context.CancelFunc
	users  atomic.Int64
}

type timedKey struct{}

// withTimeout returns a context whose first user is the handler.
func withTimeout(parent context.Context, timeout time.Duration) *timedContext {
	c := new(timedContext)
	c.Context, c.cancel = context.WithTimeout(parent, timeout)
	c.users.Store(1)
	return c
}

func (c *timedContext) Value(key any) any {
	if key == (timedKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *timedContext) release() {
	if c.users.Add(-1) == 0 {
		c.cancel()
	}
}

// timeouts are the timed contexts that a Send derives from. It may outlive all their handlers.
type timeouts []*timedContext

func holdTimeouts(ctx context.Context) (held timeouts) {
	for {
		c, ok := ctx.Value(timedKey{}).(*timedContext)
		if !ok {
			return held
		}
		c.users.Add(1)
		held, ctx = append(held, c), c.Context
	}
}

func (held timeouts) release() {
	for _, c := range held {
		c.release()
	}
}
