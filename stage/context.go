package stage

import (
	"context"
	"sync"
	"time"
	"unsafe"

	"github.com/waggle/waggle/internal/work"
)

// A handlerContext is what a handler gets. It has the caller's values, and
// tells nested work which handler it comes from. A handler may keep it for
// ever, so none is reused.
type handlerContext struct {
	parent context.Context
	rt     *Runtime
	worker *worker // with epoch, the cohort; guarded by the runtime's lock once shared
	epoch  uint32
	ending ending
}

// An ending says what ends a handler's context.
type ending uint8

const (
	withCaller  ending = iota // its parent, or Close giving up
	withRuntime               // only Close giving up
	withParent                // its parent, which already ends when Close gives up
)

type handlerKey struct{}

const contextsPerSlab = 64

// contextFor returns the context for an operation's handler. Operations that
// come in a row from one context share one.
func (c *cohort) contextFor(o *op) *handlerContext {
	parent, ending := o.lineage()
	if last := c.context; last != nil && last.ending == ending && identical(last.parent, parent) {
		return last
	}
	return c.newContext(parent, ending)
}

func (c *cohort) newContext(parent context.Context, ending ending) *handlerContext {
	if len(c.contexts) == 0 {
		c.contexts = make([]handlerContext, contextsPerSlab)
	}
	c.context, c.contexts = &c.contexts[0], c.contexts[1:]
	c.fill(c.context, parent, ending)
	return c.context
}

func (c *cohort) fill(ctx *handlerContext, parent context.Context, e ending) {
	ctx.parent, ctx.rt, ctx.worker, ctx.epoch, ctx.ending = parent, c.rt, c.worker, c.epoch, e
}

// lineage returns the parent and the ending of the context for o's handlers.
func (o *op) lineage() (context.Context, ending) {
	parent, e := o.ctx, withCaller
	// Handlers that keep sending with their own contexts must not build a chain.
	if sender, ok := parent.(*handlerContext); ok && sender.rt == o.flow().rt {
		parent, e = sender.parent, sender.ending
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
	if w := c.worker; w.epoch == c.epoch {
		return w
	}
	return nil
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

// links are children of callers' contexts that Close can also cancel. One is
// made only when a handler asks for Done, and serves all of that caller's
// operations: one for each would pile up in a context that lives long.
type links struct {
	mu        sync.Mutex
	byDone    map[<-chan struct{}]link
	sweepAt   int
	cancelled bool
}

type link struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (ls *links) to(parent context.Context) context.Context {
	done := parent.Done()
	ls.mu.Lock()
	l, ok := ls.byDone[done]
	ls.mu.Unlock()
	if ok {
		return l.ctx
	}
	if parent.Err() != nil {
		return parent
	}
	l.ctx, l.cancel = context.WithCancel(parent) // calls into the parent, so not under the lock
	return ls.add(done, l)
}

func (ls *links) add(done <-chan struct{}, l link) context.Context {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if first, ok := ls.byDone[done]; ok {
		l.cancel()
		return first.ctx
	}
	if len(ls.byDone) >= ls.sweepAt {
		kept := map[<-chan struct{}]link{}
		for done, l := range ls.byDone {
			if l.ctx.Err() == nil {
				kept[done] = l
			}
		}
		ls.byDone, ls.sweepAt = kept, 2*len(kept)+64
	}
	if ls.byDone[done] = l; ls.cancelled {
		l.cancel()
	}
	return l.ctx
}

func (ls *links) cancelAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.cancelled = true
	for _, l := range ls.byDone {
		l.cancel()
	}
}
