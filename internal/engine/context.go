package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// A scope is the context that a handler gets. It has the caller's values, and tells
// nested work which handler it comes from. A handler may keep it for ever, so none is reused.
type scope struct {
	op     *op
	worker atomic.Pointer[worker] // a parent's changes with each step
	link   atomic.Pointer[link]   // once it is needed
	epoch  uint32

	shared   bool // it also serves the later steps at which nothing waits for its operation
	detached bool // only Close giving up ends it
	batch    bool // it stands for a whole cohort
}

type scopeKey struct{}

// scopeFor returns the context for an operation that the worker is about to run.
func (w *worker) scopeFor(o *op) *scope {
	st, c := w.in.step, &o.scope
	shared, detached := !st.exact && !o.is(isNested), o.done == nil || st.regardless(o)
	switch {
	case o.is(isStreamed):
		c = new(scope)
	case c.op == nil:
	case shared && c.shared && c.detached == detached && c.worker.Load() == w:
		return c
	default:
		c = new(scope)
	}
	c.op, c.epoch, c.shared, c.detached = o, w.epoch, shared, detached
	c.worker.Store(w)
	return c
}

func (c *scope) rt() *Runtime { return c.worker.Load().rt }

// runsOn reports whether this context's handler is what a worker runs. The worker is locked.
func (c *scope) runsOn(w *worker) bool {
	switch i := w.current(); {
	case i < 0 || w.givenUp:
		return false
	case w.in.state == resumed:
		return valuesOf[*wait](w.in)[i].scope == c
	case c.epoch == w.epoch:
		return c.batch || w.in.items[i].op == c.op
	default:
		return c.shared && !w.in.step.exact && w.in.items[i].op == c.op
	}
}

// stage returns the stage at which this context's handler still runs, or nil.
func (c *scope) stage() *stage {
	w := c.worker.Load()
	l := w.lock(0)
	if l == nil {
		return nil
	}
	defer l.stage.mu.Unlock()
	if !c.runsOn(w) {
		return nil
	}
	return l.stage
}

// Admitted reports whether the handler is still running.
func (c *scope) Admitted() bool { return c.stage() != nil }

func (c *scope) Deadline() (time.Time, bool) {
	if c.detached {
		return time.Time{}, false
	}
	return c.op.ctx.Deadline()
}

func (c *scope) Err() error {
	err := c.rt().life.Err()
	if c.detached {
		return err
	}
	// While neither has ended, there is no need to make the link.
	own := c.op.ctx.Err()
	if own == nil && err == nil {
		return nil
	}
	ender := c.ender()
	if err != nil || isClosed(c.op.ctx.Done()) {
		<-ender.Done() // the end is on its way there, and Err must not tell of it before Done does
	}
	return cmp.Or(ender.Err(), own)
}

func (c *scope) Done() <-chan struct{} { return c.ender().Done() }

// ender returns a context that ends exactly when this one does: always the same.
func (c *scope) ender() context.Context {
	rt := c.rt()
	if c.detached {
		return rt.life
	}
	if c.link.Load() == nil {
		c.link.CompareAndSwap(nil, rt.links.to(c.op.ctx, rt.life))
	}
	return c.link.Load().ctx
}

func (c *scope) Value(key any) any {
	switch key {
	case scopeKey{}:
		return c
	case cancelKey: // so derived contexts are plain children of the ender, and have its cause
		return c.ender().Value(key)
	}
	return work.ScopeValue(c, c.op.ctx, key)
}

// String keeps fmt from reading the runtime's fields without the lock.
func (c *scope) String() string { return "stage handler context" }
