package engine

import (
	"context"
	"fmt"
)

// A Handler is what a stage.Handler is made of.
type Handler[I, O any] struct{ runner runner }

func (h Handler[I, O]) must(stage string) runner {
	if h.runner == nil {
		panic(fmt.Sprintf("stage: the handler of %q was not made by Each, Batch or Steps", stage))
	}
	return h.runner
}

// A runner is a Handler without its types.
type runner interface {
	style() style
	// run deals with the cohort from the item that the worker is at.
	run(w *worker)
	// crashed fails the operations that run was cut short on, and moves past them.
	crashed(w *worker, err error)
}

type style uint8

const (
	eachStyle style = iota
	batchStyle
	stepsStyle
)

// Each implements stage.Each.
func Each[I, O any](fn func(context.Context, I) (O, error)) Handler[I, O] {
	if fn == nil {
		panic("stage: Each needs a function")
	}
	return Handler[I, O]{each[I, O](fn)}
}

type each[I, O any] func(context.Context, I) (O, error)

func (each[I, O]) style() style { return eachStyle }

func (fn each[I, O]) run(w *worker) {
	c, st := w.in, w.in.step
	if timeout := st.stage.config.Timeout; timeout > 0 {
		plain := fn
		fn = func(ctx context.Context, in I) (O, error) {
			timed := withTimeout(ctx, timeout)
			defer timed.release()
			return plain(timed, in)
		}
	}
	if w.rt.config.Tracer != nil {
		fn = fn.traced(w)
	}
	var (
		items, in, out = c.items, valuesOf[I](c), valuesOf[O](c.out)
		key, mayStop   = nextKey[O](st), st.mayStop(c.traits)
		begun          *op
		ctx            *scope
	)
	for ; w.at < len(items); w.claim() {
		i := w.at
		it := &items[i]
		// A stream's items share one context, which is looked at once for a cohort.
		if it.op != begun || st.flow.stopped(it) {
			if mayStop && !st.begin(it, w.started) {
				continue
			}
			begun, ctx = it.op, w.scopeFor(it.op)
		}
		w.calls++
		value, err := fn(ctx, in[i])
		if err != nil {
			st.failInHandler(it, err)
		} else if out[i] = value; key != nil {
			it.key = key(value)
		}
	}
}

func (each[I, O]) crashed(w *worker, err error) {
	w.in.step.fail(&w.in.items[w.at], err, true)
	w.claim()
}
