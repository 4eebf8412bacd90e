package engine

import (
	"context"
	"errors"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// Send implements stage.Flow.Send, or TrySend if it may not wait for a place.
func (f Flow[I, O]) Send(ctx context.Context, in I, done func(O, error), wait bool) (err error) {
	var end func(error)
	if f.must().rt.config.Tracer != nil {
		ctx, end = f.flow.trace(ctx)
	}
	s := submission{op: new(op), wait: wait}
	if err = s.read(ctx, f.flow, isSend); err != nil {
		return ended(end, err)
	}
	var held timeouts
	if s.from != nil {
		if s.observe(f.flow); s.op.is(underStream) {
			held = s.op.outliveStream(f.flow.rt)
		} else {
			held = holdTimeouts(ctx)
		}
	}
	if end != nil || held != nil {
		done = f.wrap(done, end, held)
	}
	if done != nil {
		s.op.receiver = callback[O](done)
	} else {
		s.op.traits |= noCallback
	}
	if err = submit(f.flow, &s, &in); err != nil {
		held.release()
		return ended(end, err)
	}
	return nil
}

func ended(end func(error), err error) error {
	if end != nil {
		end(err)
	}
	return err
}

// wrap returns a callback that ends a span before done, and releases held after it.
func (f Flow[I, O]) wrap(done func(O, error), end func(error), held timeouts) func(O, error) {
	return func(out O, err error) {
		defer held.release()
		if _ = ended(end, err); done != nil {
			done(out, err)
		} else if err != nil {
			f.flow.rt.logPanics([]item{{err: &failure{Failure: Failure{f.flow.name, err}}}})
		}
	}
}

// Call implements stage.Flow.Call, or TryCall if it may not wait for a place.
func (f Flow[I, O]) Call(ctx context.Context, in I, wait bool) (out O, err error) {
	rt := f.must().rt
	if rt.config.Tracer != nil {
		var end func(error)
		if ctx, end = f.flow.trace(ctx); end != nil {
			defer func() { end(err) }()
		}
	}
	c := new(call[O])
	s := submission{op: &c.op, wait: wait}
	if err := s.read(ctx, f.flow, isCall|noCallback); err != nil {
		return out, err
	}
	c.op.receiver = c
	if c.wakeUp, _ = rt.wakeUps.Get().(chan struct{}); c.wakeUp == nil {
		c.wakeUp = make(chan struct{}, 1)
	}
	var sender suspension
	if s.from != nil {
		sender = s.from.suspendFor(&c.caller, f.flow)
	}
	err = submit(f.flow, &s, &in)
	answered := err == nil && c.await()
	sender.resume(answered || err != nil && ctx.Err() == nil)
	begun := c.op.race.Load()&started != 0
	switch {
	case err != nil:
		return out, err
	case !answered:
		return out, unknownIf(begun, ctx.Err())
	}
	rt.wakeUps.Put(c.wakeUp)
	out, c.value = c.value, out
	if err = rt.errorOf(c.err); begun && err != nil {
		err = asIfAbandoned(ctx, err)
	}
	return out, err
}

// asIfAbandoned gives a Call that its context cut short the same error, whether
// the answer or the context's end reached the caller first.
func asIfAbandoned(ctx context.Context, err error) error {
	ended := ctx.Err()
	switch {
	case ended == nil:
		return err
	case errors.Is(err, ended):
		return AfterStart(err)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return unknownIf(true, ended)
	}
	return err
}

// A submission is an operation on its way into a flow.
type submission struct {
	ctx    context.Context // what ends its wait for a place
	op     *op
	shared *op // the copy of that which a stream's latest items have
	key    uint64
	from   *scope // the handler that its context came from, if any
	wait   bool   // for a place in a full flow

	hasPlace  bool // its place in the flow is already counted
	overfills bool // waiting for a place could never end
	origin    origin
}

// read fills in what the context says of the operation.
func (s *submission) read(ctx context.Context, f *flow, t traits) error {
	o, clock := s.op, &f.rt.clock
	var scoped bool
	s.ctx = ctx
	o.labels, scoped = work.Read(ctx)
	if o.traits, o.target = t, clock.Target(o.labels); o.target != policy.Never {
		o.traits |= hasTarget
	}
	if o.labels.Tenant() != "" {
		o.traits |= hasTenant
	}
	if o.watch(ctx, f.rt); o.done != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		o.target = min(o.target, o.deadline)
	}
	if !scoped {
		return nil
	}
	if s.from, _ = ctx.Value(scopeKey{}).(*scope); s.from != nil {
		// Handlers that keep sending with their own contexts must not build a chain.
		if c, own := ctx.(*scope); own && c.rt() == f.rt && (!c.detached || c.op.done == nil) {
			o.ctx = c.op.ctx
		}
		o.traits |= fromHandler | s.from.op.traits&underStream
	} else if scope := work.ScopeOf(ctx); scope != nil {
		if scope.Admitted() {
			o.traits |= admitted
		}
		if permit, ok := scope.(work.Permit); ok && !o.is(isSend|hasTarget) {
			o.target = min(o.target, permit.Target(clock))
		}
	}
	return nil
}

// outliveStream leaves a Send only the deadline of its context. The stream's consumer may
// have acted on the result of the item that sent it, so the stream's end must not cancel it.
func (o *op) outliveStream(rt *Runtime) (held timeouts) {
	ctx := context.WithoutCancel(o.ctx)
	if deadline, ok := o.ctx.Deadline(); ok && o.done != nil {
		held = timeouts{withTimeout(ctx, time.Until(deadline))}
		ctx = held[0]
	}
	o.traits &^= cancellable | underStream
	o.watch(ctx, rt)
	return held
}

// submit accepts an operation into f, or says why not.
func submit[I any](f *flow, s *submission, in *I) (err error) {
	var entranceKey uint64
	if f.stages[0].keyer != nil || f.keyer != nil {
		if s.key, entranceKey, err = hashKeys(f, *in); err != nil {
			return err
		}
	}
	return place(f, s, in, entranceKey)
}

// place is submit, once the keys are known.
func place[I any](f *flow, s *submission, in *I, entranceKey uint64) error {
	if f.mu.Lock(); !f.open || f.held >= f.room || f.refusing() {
		f.mu.Unlock()
		if err := f.enter(s); err != nil {
			return err
		}
	}
	setLast(f.accept(s, entranceKey), *in)
	f.post()
	return nil
}

// hashKeys returns the hashes of the keys that a flow's first stage and its entrance go by.
func hashKeys[I any](f *flow, in I) (first, entrance uint64, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = f.rt.errorTypes.FromFailure(&Failure{f.stages[0].name, f.rt.panicError(v)})
		}
	}()
	if k := f.stages[0].keyer; k != nil {
		first = k.(hasher[I])(in)
	}
	if f.keyer != nil {
		entrance = f.keyer.(hasher[I])(in)
	}
	return first, entrance, nil
}
