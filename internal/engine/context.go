package engine

import (
	"context"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/waggle/waggle/internal/work"
)

// A handlerContext is what a handler gets. It has the caller's values, and
// tells nested work which handler it comes from. A handler may keep it for
// ever, so none is reused, or allocated together with another.
type handlerContext struct {
	parent context.Context
	site
	link   atomic.Pointer[link] // for withCaller, once it is needed
	ending ending

	// Where its handler runs. Guarded by the runtime's lock once the handler has it.
	shared bool   // it stands for a row of the cohort's operations
	index  uint16 // or else for this one
	epoch  uint32
}

// A site is where a handler runs. That of a parent changes with each step, under the lock.
type site struct {
	rt     *Runtime
	worker *worker
}

// An ending says what ends a handler's context.
type ending uint8

const (
	withCaller  ending = iota // its parent, or Close giving up
	withRuntime               // only Close giving up
	withParent                // its parent, which already ends when Close gives up
)

type handlerKey struct{}

func (c *cohort) newContext(parent context.Context, e ending) *handlerContext {
	ctx := new(handlerContext)
	c.fill(parent, e, ctx)
	return ctx
}

func (c *cohort) fill(parent context.Context, e ending, ctx *handlerContext) {
	ctx.parent, ctx.site, ctx.epoch, ctx.ending = parent, c.site, c.epoch, e
	ctx.index = uint16(c.at)
}

// lineage returns the parent and the ending of the context for o's handlers.
func (o *op) lineage() (context.Context, ending) {
	parent, e := o.ctx, withCaller
	// Handlers that keep sending with their own contexts must not build a chain.
	if sender, ok := parent.(*handlerContext); ok && sender.rt == o.flow().rt {
		if parent = sender.parent; sender.ending == withRuntime {
			e = withRuntime
		}
	}
	if o.has(committed) || !o.is(cancellable) {
		e = withRuntime
	}
	return parent, e
}

// identical compares two interface values bit for bit, where == could panic.
func identical(a, b context.Context) bool {
	return *(*[2]uintptr)(unsafe.Pointer(&a)) == *(*[2]uintptr)(unsafe.Pointer(&b))
}

// running returns the worker on which this context's handler still runs, or nil.
func (c *handlerContext) running() *worker {
	if w := c.worker; w.epoch == c.epoch && (c.shared || w.current() == int(c.index)) {
		return w
	}
	return nil
}

// seizeRunning is running, but first makes sure that the answer will last.
func (c *handlerContext) seizeRunning() *worker {
	if w := c.running(); w != nil {
		c.rt.seize(w)
	}
	return c.running()
}

// Admitted reports whether the handler is still running.
func (c *handlerContext) Admitted() bool {
	c.rt.mu.Lock()
	defer c.rt.mu.Unlock()
	return c.running() != nil
}

func (c *handlerContext) Deadline() (time.Time, bool) {
	if c.ending == withRuntime {
		return time.Time{}, false
	}
	return c.parent.Deadline()
}

func (c *handlerContext) Err() error {
	if c.ending != withCaller {
		return c.ender().Err()
	}
	// While neither has ended, there is no need to make the link.
	err := c.parent.Err()
	if err == nil {
		err = c.rt.life.Err()
	}
	if err != nil {
		if first := c.ender().Err(); first != nil {
			return first
		}
	}
	return err
}

func (c *handlerContext) Done() <-chan struct{} { return c.ender().Done() }

// ender returns a context that ends exactly when this one does: always the same.
func (c *handlerContext) ender() context.Context {
	switch c.ending {
	case withRuntime:
		return c.rt.life
	case withParent:
		return c.parent
	default:
		if c.link.Load() == nil {
			c.link.CompareAndSwap(nil, c.rt.links.to(c.parent, c.rt.life))
		}
		return c.link.Load().ctx
	}
}

func (c *handlerContext) Value(key any) any {
	switch key {
	case handlerKey{}:
		return c
	case cancelKey: // so derived contexts are plain children of the ender, and have its cause
		return c.ender().Value(key)
	}
	return work.ScopeValue(c, c.parent, key)
}

// String keeps fmt from reading the runtime's fields without the lock.
func (c *handlerContext) String() string { return "stage handler context" }
