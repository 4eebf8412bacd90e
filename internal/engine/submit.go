package engine

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// Send implements stage.Flow.Send, or TrySend if it may not wait for a place.
func (f Flow[I, O]) Send(ctx context.Context, in I, done func(O, error), wait bool) error {
	if f.must().rt.config.Tracer != nil {
		return f.tracedSend(ctx, in, done, wait)
	}
	return f.untracedSend(ctx, in, done, wait)
}

func (f Flow[I, O]) untracedSend(ctx context.Context, in I, done func(O, error), wait bool) error {
	s := submission{ctx: ctx, traits: isSend, wait: wait}
	if err := s.read(f.flow); err != nil {
		return err
	}
	var held timeouts
	if s.from != nil {
		if held = holdTimeouts(ctx); held != nil {
			done = f.releasing(held, done)
		}
	}
	if done != nil {
		s.receiver = callback[O](done)
		s.traits |= hasCallback
	}
	err := submit(f.flow, &s, &in)
	if err != nil {
		held.release()
	}
	return err
}

// releasing returns a callback that releases held after done, which may still use its context.
func (f Flow[I, O]) releasing(held timeouts, done func(O, error)) func(O, error) {
	return func(out O, err error) {
		defer held.release()
		f.tell(done, out, err)
	}
}

// tell gives an outcome to a Send's own callback, which may be nil.
func (f Flow[I, O]) tell(done func(O, error), out O, err error) {
	if done != nil {
		done(out, err)
	} else if f.flow.rt.errorTypes.WrapsPanic(err) {
		f.flow.rt.logUntoldPanic(f.flow.name, err)
	}
}

// Call implements stage.Flow.Call, or TryCall if it may not wait for a place.
func (f Flow[I, O]) Call(ctx context.Context, in I, wait bool) (O, error) {
	if f.must().rt.config.Tracer != nil {
		return f.tracedCall(ctx, in, wait)
	}
	return f.untracedCall(ctx, in, wait)
}

func (f Flow[I, O]) untracedCall(ctx context.Context, in I, wait bool) (out O, err error) {
	s := submission{ctx: ctx, wait: wait}
	if err := s.read(f.flow); err != nil {
		return out, err
	}
	r, _ := f.flow.replies.Get().(*reply[O])
	if r == nil {
		r = new(reply[O])
		r.sleeper = newSleeper()
	}
	s.receiver = r
	if err := submit(f.flow, &s, &in); err != nil {
		f.flow.replies.Put(r)
		return out, err
	}
	answered, begun := r.await(s.done)
	if s.suspended {
		s.from.resume(&r.caller, answered)
	}
	if !answered {
		return out, unknownIf(begun, ctx.Err()) // the runtime still has r
	}
	out, err = r.value, f.flow.rt.errorOf(r.err)
	r.value, r.err = *new(O), nil
	r.state.Store(waiting)
	f.flow.replies.Put(r)
	if begun && err != nil {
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
	ctx context.Context
	expiry
	labels   work.View
	target   time.Duration
	hash     uint64
	receiver receiver
	traits   traits
	wait     bool // for a place in a full flow

	from      *handlerContext // the handler that ctx came from, if any
	goroutine uint64          // its id, once the flow has been found full or closing
	hasPlace  bool            // its place in the flow is already counted
	suspended bool            // from's worker is not counted until resume
}

// submit accepts an operation into f, or says why not. The submission has been read.
func submit[I any](f *flow, s *submission, in *I) error {
	if k := f.stages[0].keyer; k != nil {
		var err error
		if s.hash, err = hashKey(f, k, *in); err != nil {
			return err
		}
	}
	// The runtime already knows of a flow that is posted, so its lock is not needed.
	if s.from == nil {
		f.mu.Lock()
		if f.posted && f.held < f.room && !f.refusing() {
			f.held++
			*cell[I](f.accept(s), 0) = *in
			f.mu.Unlock()
			return nil
		}
		f.mu.Unlock()
	}
	if err := f.enter(s); err != nil {
		return err
	}
	o := f.accept(s)
	*cell[I](o, 0) = *in
	f.post(s, o)
	return nil
}

// read fills in what the submission's context says.
func (s *submission) read(f *flow) error {
	ctx, clock := s.ctx, &f.rt.clock
	var scoped bool
	s.labels, scoped = work.Read(ctx)
	if s.target = clock.Target(s.labels); s.target != policy.Never {
		s.traits |= hasTarget
	}
	if s.expiry = f.rt.expiryOf(ctx); s.done != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.target = min(s.target, s.deadline)
	}
	if !scoped {
		return nil
	}
	if s.from, _ = ctx.Value(handlerKey{}).(*handlerContext); s.from != nil {
		s.traits |= fromHandler
	} else if scope := work.ScopeOf(ctx); scope != nil {
		s.admitted = scope.Admitted()
		if permit, ok := scope.(work.Permit); ok && s.traits&(isSend|hasTarget) == 0 {
			s.target = min(s.target, permit.Target(clock))
		}
	}
	return nil
}

func hashKey[I any](f *flow, k keyer, in I) (hash uint64, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = f.rt.errorOf(f.stages[0].fail(f.rt.panicError(v)))
		}
	}()
	return k.(inputKeyer[I])(in), nil
}

// refusing reports whether an error has stopped the flow.
func (f *flow) refusing() bool { return f.ordered && f.stopFrom.Load() != math.MaxUint64 }

// accept makes the record for a submission and puts it in the inbox. The caller
// holds the flow's lock.
func (f *flow) accept(s *submission) *op {
	o := f.records.get(f)
	o.ctx, o.labels, o.receiver = s.ctx, s.labels, s.receiver
	o.seq, o.traits, o.target, o.hash = f.sends, s.traits|f.traits(), s.target, s.hash
	o.setExpiry(s.expiry)
	if s.traits&isSend != 0 {
		f.sends++
	}
	f.inbox = append(f.inbox, o)
	return o
}

func (f *flow) traits() traits {
	if f.ordered {
		return isOrdered
	}
	return 0
}
