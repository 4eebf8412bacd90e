package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// A receiver is where an operation's outcome goes.
type receiver interface {
	receive(r *router, from *chunk, i int)
	waiter() *caller // nil for a callback
}

// A caller is a Call or a child, without its type.
type caller struct {
	op  op
	err *failure

	// These are for nested work.
	by       atomic.Pointer[wait] // what waits for it, until that no longer does
	sibling  *caller              // the one before it in that wait
	at       atomic.Pointer[step] // where it waits or runs; nil between steps
	key, seq atomic.Uint64        // there
}

func (c *caller) waiter() *caller { return c }

type call[O any] struct {
	caller
	value  O
	wakeUp chan struct{}
}

func (c *call[O]) receive(_ *router, from *chunk, i int) {
	if c.err = from.items[i].err; c.err == nil {
		c.value = valuesOf[O](from)[i]
	}
	if c.op.done == nil || c.op.race.Or(delivered)&abandoned == 0 {
		c.wakeUp <- struct{}{}
	} else {
		from.step.flow.rt.logPanics(from.items[i : i+1])
	}
}

// await waits for the answer, and reports false if the context ends first.
func (c *call[O]) await() bool {
	if c.op.done != nil {
		select {
		case <-c.wakeUp:
			return true
		case <-c.op.done:
			if c.op.race.Or(abandoned)&delivered == 0 {
				return false
			}
		}
	}
	<-c.wakeUp
	return true
}

// exit takes items that are at the end of their flow.
func (r *router) exit(c *chunk) {
	f := c.step.flow
	if f.keyer != nil {
		f.mu.Lock()
		f.returnTickets(c)
		f.mu.Unlock()
	}
	switch {
	case f.results != nil:
		f.deliver(c, r.now)
	case c.traits&noCallback == 0:
		r.file(c)
	case !slices.ContainsFunc(c.items, func(it item) bool { return !it.op.is(noCallback) }):
		c.state, c.queued = answered, r.now
		r.todo.link(c)
	default:
		if direct := c.sift(func(it *item) bool { return it.op.is(noCallback) }); direct != nil {
			direct.state, direct.queued = answered, r.now
			r.todo.link(direct)
		}
		r.file(c)
	}
}

// answer gives their outcomes to Calls and children, and ends Sends that have no callback.
func (r *router) answer(c *chunk) {
	st := c.step
	for i := 0; st.reorders && i < len(c.items); i++ {
		it := &c.items[i]
		if st.blameStop(it); it.op.is(isNested) {
			it.op.receiver.waiter().at.Store(nil)
		}
	}
	if c.traits&isSend != 0 && c.hasFailures() {
		r.rt.logPanics(slices.DeleteFunc(slices.Clone(c.items), func(it item) bool { return it.op.is(isCall) }))
	}
	st.flow.retire(c, len(c.items))
	for i, it := range c.items {
		if it.op.is(isCall) {
			it.op.receiver.receive(r, c, i)
		}
	}
	c.release()
}

// blameStop changes the outcome of an operation if an earlier error has stopped its flow. No lock may be held.
func (st *step) blameStop(it *item) {
	own := it.err
	if !st.flow.stopped(it) {
		return
	}
	if own == nil || own.skipped {
		st.fail(it, unknownIf(true, ErrStopped), true)
	} else if it.op.traits&(isSend|noCallback) == isSend && !isStopped(own.Err) {
		it.err = new(*own)
		it.err.Err = fmt.Errorf("%w; besides: %w", unknownIf(own.begun, ErrStopped), own.Err)
	}
}

func isStopped(err error) bool {
	defer func() { _ = recover() }() // as in AfterStart
	return errors.Is(err, ErrStopped)
}

// outcome returns what a callback is told of an item.
func outcome[O any](c *chunk, i int) (out O, err error) {
	it := &c.items[i]
	if c.step.reorders {
		c.step.blameStop(it)
	}
	if it.err != nil {
		return out, c.step.flow.rt.errorOf(it.err)
	}
	return valuesOf[O](c)[i], nil
}
