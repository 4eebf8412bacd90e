package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
)

// Closing returns a context that ends when Close is called.
func (rt *Runtime) Closing() context.Context { return rt.closing }

// Logger returns the config's logger, or else the default one.
func (rt *Runtime) Logger() *slog.Logger { return rt.logger() }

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

	// IsWaiter is set by the runtime, once an [Outbound] has had Responder as its Waiter.
	IsWaiter bool

	caller caller
}

// A Responder receives the outcome of an [Inbound], as a Send's callback does.
type Responder[O any] interface {
	// Finish is told whether a handler was called, if the context can end.
	Finish(out O, err error, begun bool)
}

// Started reports whether a handler has been called for the operation, which
// must have a context that can end and must not be a Send. Any goroutine may ask.
func (v *Inbound[O]) Started() bool { return v.caller.state.Load()&started != 0 }

func (v *Inbound[O]) waiter() *caller { return &v.caller }

// An inbound is an Inbound without its type.
type inbound interface {
	responder() any
	isEcho() bool
	beforeStart() error
}

func (v *Inbound[O]) responder() any {
	v.IsWaiter = true
	return v.Responder
}

func (v *Inbound[O]) isEcho() bool { return v.IsEcho }

func (v *Inbound[O]) beforeStart() error {
	if v.BeforeStart == nil {
		return nil
	}
	return v.BeforeStart()
}

// beforeStart calls an Inbound's BeforeStart, unless the operation has begun. No lock may be held.
func (o *op) beforeStart() error {
	if o.traits&(hasCallback|isSend) != hasCallback || o.has(begun) { // only an Inbound has a callback without being a Send
		return nil
	}
	return o.receiver.(inbound).beforeStart()
}

func (v *Inbound[O]) receive(o *op) {
	out, err := outcome[O](o)
	v.Responder.Finish(out, o.flow().rt.errorOf(err), o.has(begun))
}

// Accept is Send for an operation that already has a place at its sender. So it
// never waits, and a runtime that drains still takes it.
func (h Host[I, O]) Accept(ctx context.Context, in I, v *Inbound[O]) error {
	f := h.Flow.must()
	s := submission{ctx: ctx, receiver: v, traits: hasCallback}
	if v.IsEcho && !f.rt.ledger.hasEchoes.Load() {
		f.rt.ledger.hasEchoes.Store(true)
	}
	if v.IsSend {
		s.traits |= isSend
	}
	if v.Continues {
		s.traits |= fromHandler
	}
	err := s.read(f)
	if err != nil {
		return err
	}
	if first := f.stages[0]; first.keyer != nil {
		if s.hash, err = hashKey(f, first.keyer, in); err != nil {
			return err
		}
		if own := int(partitionOf(s.hash, len(first.lanes))); v.Partition >= 0 && own != v.Partition {
			return fmt.Errorf("the key is in partition %d here, and was in %d at its sender", own, v.Partition)
		}
	}
	if f.refusing() {
		return ErrStopped
	}
	f.mu.Lock()
	if f.posted { // so the runtime's lock is not needed
		f.held++
		*cell[I](f.accept(&s), 0) = in
		f.mu.Unlock()
		return nil
	}
	f.mu.Unlock()
	f.rt.mu.Lock()
	if f.rt.phase >= aborted {
		f.rt.unlock()
		return ErrClosed
	}
	f.mu.Lock()
	f.held++
	o := f.accept(&s)
	*cell[I](o, 0) = in
	f.post(&s, o)
	return nil
}

// Behind says that a port of the same runtime may lead to this host, unless that
// is zero, and returns the port. So the diagrams join the two, and a ring of
// Sends through both is known for one.
func (h Host[I, O]) Behind(port Flow[I, O]) Flow[I, O] {
	if f := h.Flow.flow; f != nil {
		f.rt.mu.Lock()
		defer f.rt.mu.Unlock()
		f.rt.observe(port.must().stages[0], f, passes)
	}
	return port
}

// untimed, as the time of its arrival, marks an echo.
const untimed = -1

// uncountEchoes takes the echoes among new operations out of the totals.
func (l *ledger) uncountEchoes(ops []*op) {
	for _, o := range ops {
		if v, ok := o.receiver.(inbound); ok && v.isEcho() {
			o.stopwatch.arrived = untimed
			l.counts.Accepted--
			l.echoes++
		}
	}
}

// withoutEchoes returns those of the operations that end which the totals have.
func (l *ledger) withoutEchoes(ops []*op) []*op {
	l.counted = slices.DeleteFunc(append(l.counted[:0], ops...), func(o *op) bool { return o.stopwatch.arrived == untimed })
	l.echoes -= len(ops) - len(l.counted)
	return l.counted
}

// Replace gives a partition of the flow's first stage a new handler. No
// operation may be in progress there.
func (h Host[I, O]) Replace(partition int, with Handler[I, O]) {
	f := h.Flow.must()
	if with.runner == nil {
		panic(fmt.Sprintf("stage: the handler of %q was not made by Each, Batch or Steps", f))
	}
	f.rt.mu.Lock()
	defer f.rt.mu.Unlock()
	l := f.stages[0].lanes[partition]
	l.runner, l.style = with.runner, with.runner.style()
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
		switch s.lanes[0].style {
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
		if j := o.receiver.waiter().parent; j != nil {
			if o, holds = j.op, HoldsKey; j.passed {
				holds = HoldsNothing
			}
			continue
		}
		from := o.receiver.waiter().from
		if from == nil || from.running() == nil || len(from.worker.mine) == 0 ||
			!slices.Contains(from.worker.calls, o.receiver.waiter()) {
			return nil, HoldsNothing
		}
		if o, holds = from.worker.mine[0], HoldsPartition; from.shared && !identical(from.parent, o.ctx) {
			return nil, HoldsNothing // the context was kept from an earlier operation of the cohort
		}
	}
	if v, ok := o.receiver.(inbound); ok {
		if o.pos > 0 { // what it holds is not what new operations wait for
			holds = HoldsNothing
		}
		return v.responder(), holds
	}
	return nil, HoldsNothing
}
