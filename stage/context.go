package stage

import (
	"context"
	"time"
	"unsafe"

	"github.com/waggle/waggle/internal/work"
)

// A handlerContext is what a handler gets. It has the caller's values, and
// tells nested work which handler it comes from. A handler may keep it for
// ever, so none is reused.
type handlerContext struct {
	parent context.Context
	*site
	ending ending

	// Where its handler runs. Guarded by the runtime's lock once the handler has it.
	shared bool   // it stands for a row of the cohort's operations
	index  uint16 // or else for this one
	epoch  uint32
}

// A site is the part of a context that a worker's contexts share, to keep them
// small. A parent, which moves between workers, has its own.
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

const contextsPerSlab = 255 // 8 KB

func (c *cohort) contextFor(o *op) *handlerContext {
	if !o.is(fromHandler) {
		return c.newContext(o.lineage())
	}
	// In a slab it would point to an older slab, and so on back to the first.
	ctx := new(handlerContext)
	parent, ending := o.lineage()
	c.fill(parent, ending, ctx)
	return ctx
}

func (c *cohort) newContext(parent context.Context, ending ending) *handlerContext {
	if len(c.contexts) == 0 {
		c.contexts = make([]handlerContext, contextsPerSlab)
	}
	ctx := &c.contexts[len(c.contexts)-1]
	c.contexts = c.contexts[:len(c.contexts)-1]
	c.fill(parent, ending, ctx)
	return ctx
}

func (c *cohort) fill(parent context.Context, e ending, ctx *handlerContext) {
	ctx.parent, ctx.site, ctx.epoch, ctx.ending = parent, &c.site, c.epoch, e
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
	if c.ending == withRuntime {
		return c.rt.life.Err()
	}
	if err := c.parent.Err(); err != nil || c.ending == withParent {
		return err
	}
	return c.rt.life.Err()
}

func (c *handlerContext) Done() <-chan struct{} { return c.ender().Done() }

// AfterFunc spares the context package a goroutine for each derived context.
func (c *handlerContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.ender(), f)
}

// ender returns a context that ends exactly when this one does.
func (c *handlerContext) ender() context.Context {
	switch c.ending {
	case withRuntime:
		return c.rt.life
	case withParent:
		return c.parent
	default:
		return c.rt.links.to(c.parent)
	}
}

func (c *handlerContext) Value(key any) any {
	if key == (handlerKey{}) {
		return c
	}
	// The runtime's context has only the context package's own key, by which
	// context.Cause must find it, and not the caller's.
	if c.ending == withRuntime || c.ending == withCaller && c.rt.life.Err() != nil {
		if v := c.rt.life.Value(key); v != nil {
			return v
		}
	}
	return work.ScopeValue(c, c.parent, key)
}

// String keeps fmt from reading the runtime's fields without the lock.
func (c *handlerContext) String() string { return "stage handler context" }
