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
	fn         batchFunc[I, O, R]
	recoveries []recovery[I] // innermost first
	buffers    sync.Pool     // of *buffers[I, O, R]
}

type buffers[I, O any, R ~Result[O]] struct {
	in  []I
	out []R
}

func (*batch[I, O, R]) style() style { return batchStyle }

// members yields the items of a batch that have not failed.
func (w *worker) members(yield func(*chunk, int) bool) {
	for c := w.in; c != nil; c = c.next {
		for i := range c.items {
			if c.items[i].err == nil && !yield(c, i) {
				return
			}
		}
	}
}

func (b *batch[I, O, R]) run(w *worker) {
	if w.keying == nil && w.calls == 0 {
		b.call(w)
	}
	// The next stage's key function may panic too. The keys before that are then read again.
	for c := w.in; c != nil; c = c.next {
		key, out := nextKey[O](c.step), valuesOf[O](c.out)
		for i := 0; key != nil && i < len(c.items); i++ {
			if w.keying = &c.items[i]; w.keying.err == nil {
				w.keying.key = key(out[i])
			}
		}
	}
}

func (b *batch[I, O, R]) call(w *worker) {
	buf, _ := b.buffers.Get().(*buffers[I, O, R])
	if buf == nil {
		buf = new(buffers[I, O, R])
	}
	in := buf.in[:0]
	for c, i := range w.members {
		if !c.step.mayStop(c.traits) || c.step.begin(&c.items[i], w.started) {
			in = append(in, valuesOf[I](c)[i])
		}
	}
	n := len(in)
	out := slices.Grow(buf.out[:0], n)[:n]
	if n > 0 {
		w.calls++
		ctx, release := w.batchContext()
		defer release()
		fn := b.fn
		if b.recoveries != nil {
			fn = b.recovering(w)
		}
		if w.rt.config.Tracer != nil {
			fn = fn.traced(w)
		}
		err, results := fn(ctx, in[:n:n], out[:n:n]), out
		for c, i := range w.members {
			switch result := Result[O](results[0]); {
			case err != nil:
				c.step.failInHandler(&c.items[i], err)
			case result.Err != nil:
				c.step.failInHandler(&c.items[i], result.Err)
			default:
				valuesOf[O](c.out)[i] = result.Value
			}
			results = results[1:]
		}
	}
	clear(in)
	clear(out)
	buf.in, buf.out = in, out
	b.buffers.Put(buf)
}

func (*batch[I, O, R]) crashed(w *worker, err error) {
	for c, i := range w.members { // a context may have panicked before all had joined the batch
		if it := &c.items[i]; w.keying == nil || w.keying == it {
			c.step.fail(it, err, true)
		}
	}
}

// batchContext returns the context for the worker's batch, and what to call after.
func (w *worker) batchContext() (context.Context, func()) {
	config, o, release := &w.in.step.stage.config, new(op), func() {}
	var contexts []context.Context // nil if the batch runs regardless
	var last *op
	for c, i := range w.members {
		next := c.items[i].op
		if next.done == nil || c.step.regardless(next) {
			last, contexts = next, nil
			break
		}
		if next != last {
			last, contexts = next, append(contexts, next.ctx)
		}
	}
	o.ctx, o.hops = context.Background(), last.hops
	for c := w.in; c != nil; c = c.next {
		o.traits |= c.traits & underStream
	}
	if tenant := last.labels.Tenant(); tenant != "" && !config.MixTenants {
		o.ctx = work.With(o.ctx, work.Labels{Tenant: tenant})
	}
	if contexts != nil {
		watch := new(memberWatch)
		o.ctx, watch.cancel = context.WithCancel(o.ctx)
		watch.watch(contexts)
		release = watch.stop
	}
	c := &o.scope
	c.op, c.epoch, c.batch, c.detached = o, w.epoch, true, contexts == nil
	if c.worker.Store(w); config.Timeout == 0 {
		return c, release
	}
	timed := withTimeout(c, config.Timeout)
	return timed, func() { timed.release(); release() }
}

// A memberWatch ends a batch's context once every member's has ended. It watches one
// at a time. After stop it ends nothing, so work that the handler sent goes on.
type memberWatch struct {
	cancel context.CancelFunc

	mu      sync.Mutex // never held around a call to a context
	stops   []func() bool
	stopped bool
}

// watch waits for the first of members to end, and then watches the rest.
func (w *memberWatch) watch(members []context.Context) {
	if len(members) == 0 {
		w.cancel()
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
