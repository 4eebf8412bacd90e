package stage

import (
	"context"
	"slices"
	"sync"

	"github.com/waggle/waggle/internal/work"
)

// A Result is the outcome of one operation in a batch.
type Result[O any] struct {
	Value O
	Err   error
}

// Batch returns a handler that calls fn once for all the operations that wait,
// up to Config.MaxCohort. A lone operation goes at once, so batches grow with
// load: at an exclusive stage, by what comes while the last one runs.
//
// fn sets out[i] for each in[i], and must keep neither slice. An error from fn
// fails the whole batch, and out[i].Err fails one operation. Nothing is retried.
//
// The context has no caller's values but the tenant, and ends only when all the
// callers' contexts have.
func Batch[I, O any](fn func(ctx context.Context, in []I, out []Result[O]) error) Handler[I, O] {
	if fn == nil {
		panic("stage: Batch needs a function")
	}
	return Handler[I, O]{&batch[I, O]{fn: fn}}
}

type batchFunc[I, O any] func(context.Context, []I, []Result[O]) error

type batch[I, O any] struct {
	fn      batchFunc[I, O]
	buffers sync.Pool // of *buffers[I, O]
}

type buffers[I, O any] struct {
	in  []I
	out []Result[O]
}

func (*batch[I, O]) style() style { return batchStyle }

func (b *batch[I, O]) run(c *cohort) {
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

func (b *batch[I, O]) call(c *cohort) {
	buf, _ := b.buffers.Get().(*buffers[I, O])
	if buf == nil {
		buf = new(buffers[I, O])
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
		err := afterStart(fn(ctx, in[:n:n], out[:n:n]))
		for i, o := range c.batch {
			switch {
			case err != nil:
				o.fail(err)
			case out[i].Err != nil:
				o.fail(afterStart(out[i].Err))
			default:
				*cell[O](o, o.pos+1) = out[i].Value
			}
		}
	}
	clear(in)
	clear(out)
	buf.in, buf.out = in, out
	b.buffers.Put(buf)
}

func (*batch[I, O]) crashed(c *cohort, err *PanicError) {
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
