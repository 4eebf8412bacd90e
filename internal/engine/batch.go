package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/waggle/waggle/internal/work"
)

// A Result is the underlying type of stage.Result.
type Result[O any] = struct {
	Value O
	Err   error
}

// Batch implements stage.Batch. R is stage.Result, so that no slice is copied.
func Batch[I, O any, R ~Result[O]](fn func(ctx context.Context, in []I, out []R) error) Handler[I, O] {
	if fn == nil {
		panic("stage: Batch needs a function")
	}
	return Handler[I, O]{&batch[I, O, R]{fn: fn}}
}

type batchFunc[I, O any, R ~Result[O]] func(context.Context, []I, []R) error

type batch[I, O any, R ~Result[O]] struct {
	fn      batchFunc[I, O, R]
	buffers sync.Pool // of *buffers[I, O, R]
}

type buffers[I, O any, R ~Result[O]] struct {
	in  []I
	out []R
}

func (*batch[I, O, R]) style() style { return batchStyle }

func (b *batch[I, O, R]) run(c *cohort) {
	if c.claimed.Load() == 0 {
		c.claimed.Store(1)
		b.call(c)
	}
	// Each calls the next stage's key function, which may panic too.
	for len(c.batch) > 0 {
		n := len(c.batch) - 1
		c.keying, c.batch[n], c.batch = c.batch[n], nil, c.batch[:n]
		if c.keying.err == nil {
			c.keying.hashNextKey()
		}
	}
	c.keying = nil
}

func (b *batch[I, O, R]) call(c *cohort) {
	buf, _ := b.buffers.Get().(*buffers[I, O, R])
	if buf == nil {
		buf = new(buffers[I, O, R])
	}
	in := buf.in[:0]
	for _, o := range c.ops {
		if o.begin(c.started) {
			c.batch, in = append(c.batch, o), append(in, takeInput[I](o))
		}
	}
	n := len(in)
	out := slices.Grow(buf.out[:0], n)[:n]
	if n > 0 {
		c.ran++
		ctx, release := c.batchContext()
		defer release()
		fn := b.fn
		if c.rt.config.Tracer != nil {
			fn = fn.traced(c)
		}
		err := AfterStart(fn(ctx, in[:n:n], out[:n:n]))
		for i, o := range c.batch {
			switch result := Result[O](out[i]); {
			case err != nil:
				o.fail(err)
			case result.Err != nil:
				o.fail(AfterStart(result.Err))
			default:
				*cell[O](o, o.pos+1) = result.Value
			}
		}
	}
	clear(in)
	clear(out)
	buf.in, buf.out = in, out
	b.buffers.Put(buf)
}

func (*batch[I, O, R]) crashed(c *cohort, err error) {
	if c.keying != nil {
		c.keying.fail(err)
		return
	}
	for _, o := range c.ops { // a context may have panicked before all had joined the batch
		if o.err == nil {
			o.fail(err)
		}
	}
}

// batchContext returns the context for the cohort's batch, and what to call after.
func (c *cohort) batchContext() (context.Context, func()) {
	config := &c.lane.stage.config
	parent, ending, release := context.Background(), withRuntime, func() {}
	if tenant := c.batch[0].labels.Tenant(); tenant != "" && !config.MixTenants {
		parent = work.With(parent, work.Labels{Tenant: tenant})
	}
	if !slices.ContainsFunc(c.batch, func(o *op) bool { return o.has(committed) || !o.is(cancellable) }) {
		parent, release = untilAllEnd(parent, c.rt.life, c.batch)
		ending = withParent
	}
	handler := c.newContext(parent, ending)
	if config.Timeout == 0 {
		return handler, release
	}
	timed := withTimeout(handler, config.Timeout)
	return timed, func() { timed.release(); release() }
}

// untilAllEnd returns a context that ends with life, or once every member's
// has. It watches one member at a time. After stop, nothing ends it, so work
// that the handler sent with it goes on.
func untilAllEnd(parent, life context.Context, members []*op) (_ context.Context, stop func()) {
	contexts := make([]context.Context, len(members))
	for i, o := range members {
		contexts[i] = o.ctx //nolint:fatcontext // it wraps nothing
	}
	ctx, cancel := context.WithCancelCause(parent)
	w := &memberWatch{cancel: cancel}
	stopLife := context.AfterFunc(life, func() { cancel(ErrClosed) })
	w.watch(contexts)
	return ctx, func() {
		stopLife()
		w.stop()
	}
}

type memberWatch struct {
	cancel context.CancelCauseFunc

	mu      sync.Mutex // never held around a call to a context
	stops   []func() bool
	stopped bool
}

// watch waits for the first of members to end, and then watches the rest.
func (w *memberWatch) watch(members []context.Context) {
	if len(members) == 0 {
		w.cancel(nil)
		return
	}
	stop := context.AfterFunc(members[0], func() { w.watch(members[1:]) })
	w.mu.Lock()
	w.stops = append(w.stops, stop)
	late := w.stopped
	w.mu.Unlock()
	if late {
		w.stop()
	}
}

func (w *memberWatch) stop() {
	w.mu.Lock()
	stops := w.stops
	w.stops, w.stopped = nil, true
	w.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}
