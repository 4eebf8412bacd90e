package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A receiver is where an operation's outcome goes.
type receiver interface {
	receive(o *op)
	waiter() *caller // nil for a callback
}

// outcome returns the result of an operation at its flow's exit.
func outcome[O any](o *op) (out O, err *Failure) {
	if o.stopped() {
		stopped := unknownIf(o.has(begun), ErrStopped)
		if o.err == nil {
			o.err = o.step().stage.fail(stopped)
		} else if o.is(isSend) { // whose outcome is given with no lock held
			if o.err = o.err.read(); !errors.Is(o.err.Err, ErrStopped) {
				o.err = &Failure{o.err.Stage, fmt.Errorf("%w; besides: %w", stopped, o.err.Err)}
			}
		}
	}
	if o.err != nil {
		return out, o.err
	}
	return takeInput[O](o), nil
}

// A reply receives the outcome of a Call or a child, under the runtime's lock.
type reply[O any] struct {
	caller
	value O
}

func (r *reply[O]) receive(o *op) { r.value, r.err = outcome[O](o) }

// A caller is the side of a reply that does not depend on its type.
type caller struct {
	sleeper *sleeper        // for a Call
	from    *handlerContext // for a handler's Call, until it is answered
	parent  *join           // for a child
	sibling *caller         // the parent's previous child
	op      *op             // for nested work, until it is answered
	err     *Failure
	state   atomic.Uint32 // of a Call whose context can end
}

func (c *caller) waiter() *caller { return c }

// The states of a Call. Whoever moves it first decides whether it runs at all.
const (
	waiting   = 0
	started   = 1 << 0
	answered  = 1 << 1
	abandoned = 1 << 2
)

// await waits for the answer, or abandons it when done closes.
func (c *caller) await(done <-chan struct{}) (gotAnswer, hadStarted bool) {
	if done == nil {
		<-c.sleeper.wake
		return true, false
	}
	select {
	case <-c.sleeper.wake:
	case <-done:
		if old := c.state.Or(abandoned); old&answered == 0 {
			return false, old&started != 0
		}
		<-c.sleeper.wake
	}
	return true, c.state.Load()&started != 0
}

// finish gives their outcomes to Calls and children, and ends Sends that have no callback.
func (rt *Runtime) finish(o *op) {
	rt.finished = append(rt.finished, o)
	if o.receiver == nil {
		if o.err == nil {
			o.page.columns[o.pos].clear(o.index)
		}
		return
	}
	o.receiver.receive(o)
	c := o.receiver.waiter()
	c.op, c.from = nil, nil
	switch {
	case c.parent != nil:
		rt.childFinished(c)
	case !o.is(cancellable) || c.state.Or(answered)&abandoned == 0:
		rt.wake(c.sleeper)
	}
}

// recycle frees the places and records of finished operations.
func (rt *Runtime) recycle() {
	for ops := rt.finished; len(ops) > 0; {
		f, n := ops[0].flow(), 1
		for n < len(ops) && ops[n].flow() == f {
			n++
		}
		rt.retire(f, n, ops[:n], rt.now)
		ops = ops[n:]
	}
	rt.finished = reuse(rt.finished)
}

// retire ends the life of operations of one flow, which had their outcomes at the given time.
func (rt *Runtime) retire(f *flow, places int, ops []*op, at time.Duration) {
	rt.ledger.end(f, ops, at)
	rt.live -= len(ops)
	if rt.phase >= aborted {
		// A handler that Close gave up on may still write to its record, so none is reused.
		f.mu.Lock()
		f.records.forget()
		f.mu.Unlock()
		ops = nil
	}
	for _, o := range ops {
		o.wipe()
	}
	f.vacate(places, ops)
}
