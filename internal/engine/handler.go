package engine

import "context"

// A Handler is what a stage.Handler is made of.
type Handler[I, O any] struct{ runner runner }

// A runner is a Handler without its types.
type runner interface {
	style() style
	// run deals with the operations that the cohort has not yet claimed.
	run(c *cohort)
	// crashed fails the operations that run was cut short on.
	crashed(c *cohort, err error)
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

func (fn each[I, O]) run(c *cohort) {
	if timeout := c.lane.stage.config.Timeout; timeout > 0 {
		plain := fn
		fn = func(ctx context.Context, in I) (O, error) {
			timed := withTimeout(ctx, timeout)
			defer timed.release()
			return plain(timed, in)
		}
	}
	if c.rt.config.Tracer != nil {
		fn = fn.traced(c)
	}
	// Operations in a row mostly share a page and a context, so both are looked up once.
	var (
		last    op
		ctx     *handlerContext
		inputs  *column[I]
		outputs *column[O]
		keyed   bool
		sharing bool
		zero    I
	)
	for o := c.claim(); o != nil; o = c.claim() {
		if !o.begin(c.started) {
			continue
		}
		if o.page != last.page || o.pos != last.pos {
			last.page, last.pos, keyed = o.page, o.pos, o.step().nextKey != nil
			inputs, outputs = columnOf[I](o.page, o.pos), columnOf[O](o.page, o.pos+1)
			sharing = !o.step().mayHoldUpOthers()
		}
		if share := sharing && !o.is(isNested); !share || !identical(o.ctx, last.ctx) || o.progress != last.progress || !ctx.shared {
			last.ctx, last.progress, ctx = o.ctx, o.progress, c.newContext(o.lineage()) //nolint:fatcontext // it replaces ctx, and does not wrap it
			ctx.shared = share
		}
		i := o.index % pageSize
		in := inputs[i]
		inputs[i] = zero
		c.ran++
		out, err := fn(ctx, in)
		if err != nil {
			o.fail(AfterStart(err))
		} else if outputs[i] = out; keyed {
			o.hashNextKey()
		}
	}
}

func (each[I, O]) crashed(c *cohort, err error) { c.ops[c.at].fail(err) }
