package engine

import (
	"context"
	"fmt"
	"sync/atomic"
)

// A Host runs a flow for operations that come from another process's [Port].
type Host[I, O any] struct{ Flow Flow[I, O] }

// An Inbound is one such operation.
type Inbound[O any] struct {
	Responder Responder[O]
	IsSend    bool
	// Partition, if not negative, is where its sender expects it to run.
	Partition int
	// IsEcho says that it left through a port of this same runtime, whose totals so have it already.
	IsEcho bool
	// Continues says that it is part of work that has begun, so it is never shed.
	Continues bool
	// BeforeStart, if set, is called just before the first handler, or before a
	// first stage that is a port hands the operation over. It may block, and its
	// error fails the operation. The context must be one that can end, and the
	// operation must not be a Send.
	BeforeStart func() error

	// IsWaiter is set by the runtime, once an [Outbound] may have Responder as its Waiter.
	IsWaiter bool

	op atomic.Pointer[op]
}

// A Responder receives the outcome of an [Inbound], as a Send's callback does.
type Responder[O any] interface {
	// Finish is told whether a handler was called, if the context can end.
	Finish(out O, err error, begun bool)
}

// Started reports whether a handler has been called for the operation, which
// must have a context that can end and must not be a Send. Any goroutine may ask.
func (v *Inbound[O]) Started() bool {
	o := v.op.Load()
	return o != nil && o.race.Load()&started != 0
}

func (v *Inbound[O]) waiter() *caller { return nil }

func (v *Inbound[O]) receive(_ *router, from *chunk, i int) {
	it := &from.items[i]
	if !v.IsWaiter {
		it.op.receiver = nil // it may be reused, and a handler may have kept its context
	}
	out, err := outcome[O](from, i)
	v.Responder.Finish(out, err, it.err == nil || it.err.begun)
}

// An inbound is an Inbound without its type.
type inbound interface {
	responder() any
	markWaiter()
	beforeStart() func() error
}

func (v *Inbound[O]) responder() any            { return v.Responder }
func (v *Inbound[O]) markWaiter()               { v.IsWaiter = true }
func (v *Inbound[O]) beforeStart() func() error { return v.BeforeStart }

func (o *op) inbound() inbound {
	if t, ok := o.receiver.(*ticket); ok {
		return t.receiver.(inbound)
	}
	return o.receiver.(inbound)
}

// beforeStart calls an Inbound's BeforeStart. No lock may be held.
func (o *op) beforeStart() error {
	if o.is(isInbound) && o.inbound().beforeStart() != nil {
		return o.inbound().beforeStart()()
	}
	return nil
}

// Accept is Send for an operation that already has a place at its sender. So it
// never waits, and a runtime that drains still takes it.
func (h Host[I, O]) Accept(ctx context.Context, in I, v *Inbound[O]) (err error) {
	f, s, t := h.Flow.must(), submission{op: new(op)}, isInbound|isCall
	if v.IsSend {
		t = isInbound | isSend
	}
	if v.IsEcho {
		t |= isEcho
	}
	if v.Continues {
		t |= fromHandler
	}
	if err := s.read(ctx, f, t); err != nil {
		return err
	}
	var entranceKey uint64
	if s.key, entranceKey, err = hashKeys(f, in); err != nil {
		return err
	}
	if first := f.stages[0]; first.keyer != nil && v.Partition >= 0 && first.laneOf(s.key).index != v.Partition {
		return fmt.Errorf("the key is in partition %d here, and was in %d at its sender", first.laneOf(s.key).index, v.Partition)
	}
	s.op.receiver = v
	v.op.Store(s.op)
	return place(f, &s, &in, entranceKey)
}

// Behind says that a port of the same runtime may lead to this host, unless that
// is zero, and returns the port. So the diagrams join the two, and a ring of
// Sends through both is known for one.
func (h Host[I, O]) Behind(port Flow[I, O]) Flow[I, O] {
	if f := h.Flow.flow; f != nil {
		port.must().stages[0].observe(f, passes)
	}
	return port
}

// Replace gives a partition of the flow's first stage a new handler. No
// operation may be in progress there.
func (h Host[I, O]) Replace(partition int, with Handler[I, O]) {
	s := h.Flow.must().stages[0]
	r, l := with.must(s.name), s.lanes[partition]
	s.mu.Lock()
	defer s.mu.Unlock()
	l.runner, l.style = r, r.style()
}

// Limit returns how many handlers may run at once in a partition of the flow's
// first stage, or in all of it if it is shared.
func (h Host[I, O]) Limit() int { return h.Flow.must().stages[0].config.Limit }

// Breadth returns about how many operations the flow can work on at once.
func (h Host[I, O]) Breadth() int {
	f := h.Flow.must()
	breadth := 0
	for _, s := range f.stages {
		calls := min(len(s.lanes)*s.config.Limit, f.rt.config.Workers)
		switch s.style {
		case eachStyle:
			breadth += calls
		case batchStyle:
			breadth += min(calls, f.room) * s.config.MaxCohort
		case stepsStyle:
			breadth += f.room
		}
	}
	return min(breadth, f.room)
}

// waitingResponder follows the waits for a nested operation back to an Inbound.
func (o *op) waitingResponder() (responder any, holds Holds) {
	for o.is(isNested) {
		j := o.receiver.waiter().by.Load()
		if j == nil {
			break
		}
		if o = j.op; !o.is(isInbound) {
			continue
		}
		switch {
		case j.step.pos > 0 || j.isParent() && j.passed: // what it holds is not what new operations wait for
		case j.isParent():
			holds = HoldsKey
		default:
			holds = HoldsPartition
		}
		return o.inbound().responder(), holds
	}
	return nil, HoldsNothing
}
