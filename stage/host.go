package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waggle/waggle"
)

// A Host runs a flow for operations that come from another process's [Port].
type Host[I, O any] struct{ Flow Flow[I, O] }

// A Visit is one such operation.
type Visit[O any] struct {
	Guest  Guest[O]
	IsSend bool
	// Partition, if not negative, is where its sender expects it to run.
	Partition int
	// Asked is set if the operation runs regardless. It is the context that its
	// caller gave, which still ends its children.
	Asked context.Context

	caller caller
}

// A Guest receives the outcome of a [Visit], as a Send's callback does.
type Guest[O any] interface {
	// Finish is told whether a handler was called, if the context can end.
	Finish(out O, err error, begun bool)
}

func (v *Visit[O]) waiter() *caller { return &v.caller }

// A visit is a Visit without its type.
type visit interface {
	guest() any
	asked() context.Context
}

func (v *Visit[O]) guest() any { return v.Guest }

func (v *Visit[O]) asked() context.Context { return v.Asked }

// asked returns the Asked of an operation that is a visit, or nil.
func (o *op) asked() context.Context {
	if !o.is(hasCallback) {
		return nil
	}
	if v, ok := o.receiver.(visit); ok {
		return v.asked()
	}
	return nil
}

func (o *op) childrenContext() context.Context {
	if asked := o.asked(); asked != nil {
		return asked
	}
	return o.ctx
}

func (v *Visit[O]) receive(o *op) {
	out, err := outcome[O](o)
	v.Guest.Finish(out, err.orNil(), o.has(begun))
}

// Accept is Send for an operation that already has a place at its sender. So it
// never waits, and a runtime that drains still takes it.
func (h Host[I, O]) Accept(ctx context.Context, in I, v *Visit[O]) error {
	f := h.Flow.must()
	s := submission{ctx: ctx, receiver: v, traits: hasCallback}
	if v.IsSend {
		s.traits |= isSend
	}
	if first := f.stages[0]; first.keyer != nil && v.Partition >= 0 {
		hash, err := hashKey(f, first.keyer, in)
		if err != nil {
			return err
		}
		if own := int(partitionOf(hash, len(first.lanes))); own != v.Partition {
			return fmt.Errorf("the key is in partition %d here, and was in %d at its sender", own, v.Partition)
		}
	}
	err := submit(f, &s, &in)
	if !errors.Is(err, waggle.ErrRoomFull) && !errors.Is(err, ErrClosed) {
		return err
	}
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

// waitingGuest follows the waits for a nested operation back to a visit.
func (o *op) waitingGuest() (guest any, holds Holds) {
	for o.is(isNested) {
		if j := o.receiver.waiter().parent; j != nil {
			if o, holds = j.op, HoldsKey; j.passed {
				holds = HoldsNothing
			}
			continue
		}
		from, _ := o.ctx.Value(handlerKey{}).(*handlerContext)
		if from == nil || from.running() == nil || len(from.worker.mine) == 0 ||
			!slices.Contains(from.worker.calls, o.receiver.waiter()) {
			return nil, HoldsNothing
		}
		if o, holds = from.worker.mine[0], HoldsPartition; from.shared && !identical(from.parent, o.ctx) {
			return nil, HoldsNothing // the context was kept from an earlier operation of the cohort
		}
	}
	if v, ok := o.receiver.(visit); ok {
		return v.guest(), holds
	}
	return nil, HoldsNothing
}
