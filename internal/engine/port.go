package engine

import (
	"context"
	"runtime"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
)

// A Transport takes operations to a stage in another process.
type Transport[I, O any] interface {
	// Send takes over a cohort, and must not wait for it or keep the slice.
	// Calls do not overlap. Each operation must go to [Complete] exactly once.
	Send(ops []*Outbound[I, O])
	// Abandon says that Close has given up: every operation must return now.
	Abandon()
}

// Port returns a stage whose operations are run elsewhere, and hold no worker
// meanwhile. If stateful, it keeps order and commits as an exclusive stage
// does. The key function may be nil. Of c, only Partitions, Room and Unordered apply.
func Port[I, O any, K Key](rt *Runtime, name string, stateful bool, key func(I) K, to Transport[I, O], c Config) Flow[I, O] {
	p := &port[I, O]{transport: to, partitions: c.Partitions}
	k, own := exclusive, Config{Room: c.Room, Unordered: c.Unordered, MixTenants: true}
	if !stateful {
		k, own.Limit, own.Level = shared, 1, 1
	}
	s := newStage(rt, name, k, own)
	if key != nil {
		s.keyer = newKeyer(key)
	}
	context.AfterFunc(rt.life, to.Abandon)
	return declare(rt, s, func(Partition) Handler[I, O] { return Handler[I, O]{p} })
}

// An Outbound is an operation that has left through a [Port].
type Outbound[I, O any] struct {
	Result[O] // for the transport to set; an Err that is a *stage.Error keeps its stage's name

	In        I
	Context   context.Context // its caller's
	Work      waggle.Work     // but for Within
	Key       uint64          // the hash of its key
	Partition int
	IsSend    bool // later operations may not pass it
	IsNested  bool // a handler or a parent waits for it, so it must not wait for a place
	// Regardless says that the end of Context does not stop the operation.
	Regardless bool
	// Continues says that an earlier stage has run it, or that it comes from a handler.
	Continues bool

	// Waiter is the Responder of the [Inbound] that waits for this operation, if any, and
	// Holds is what that keeps from others meanwhile.
	Waiter any
	Holds  Holds

	op     *op
	left   time.Duration
	done   <-chan struct{} // Context's
	halted bool            // it must not be sent
	vetoed error           // why, if BeforeStart said so
}

// Holds says what an operation that waits keeps of its stage.
type Holds uint8

// An operation holds nothing after [Pass], its key in [Op.Join], and its partition in a Call.
const (
	HoldsNothing Holds = iota
	HoldsKey
	HoldsPartition
)

// Begin must be called before the operation is sent. If it reports false, the
// operation must return unsent, and gets its error then. Begin calls none of the
// context's methods, so the transport may hold a lock.
func (t *Outbound[I, O]) Begin() bool {
	o := t.op
	if t.Regardless {
		return true
	}
	select {
	case <-t.done:
		t.halted = true
	default:
		t.halted = t.halted || o.stopped() || o.abandonedBeforeStart()
	}
	switch {
	case t.halted && o.is(isOrdered):
		o.flow().stopAfter(o) // now, before a later one is sent
	case !t.halted && o.is(cancellable|isOrdered):
		o.progress |= begun
	}
	return !t.halted
}

type port[I, O any] struct {
	transport  Transport[I, O]
	partitions int
	leaving    []*Outbound[I, O] // its one running cohort's

	// Guarded by the runtime's lock.
	spare     []*Outbound[I, O]
	completed []*op
	crowded   bool // several came back together since the last cohort left
}

func (*port[I, O]) style() style { return batchStyle }

func (*port[I, O]) crashed(_ *cohort, err error) {
	panic(err) // its operations are lost, and their callers would wait for ever
}

func (p *port[I, O]) run(c *cohort) {
	crowded := p.depart(c)
	for _, t := range p.leaving {
		o, labels := t.op, t.op.labels.Labels()
		t.left, t.In, t.Context = c.started, takeInput[I](o), o.ctx
		t.Work = waggle.Work{Class: labels.Class, Length: labels.Length, Weight: labels.Weight, Tenant: labels.Tenant}
		t.IsSend, t.IsNested, t.Regardless = o.is(isSend), o.is(isNested), o.has(committed)
		t.Continues = o.pos > 0 || o.is(isNested|fromHandler)
		if !t.Regardless && o.is(cancellable) {
			t.done, t.halted = o.ctx.Done(), o.whyStop(t.left) != nil
			if !t.halted {
				t.vetoed = o.beforeStart()
				t.halted = t.vetoed != nil
			}
		}
		t.Key, t.Partition = o.key, int(partitionOf(o.key, p.partitions))
	}
	p.transport.Send(p.leaving)
	clear(p.leaving)
	// The callers that came back together are about to call again. Were the first
	// to find the port free, so would each of the rest, and each would cost a message.
	if crowded {
		runtime.Gosched()
	}
}

// depart takes a cohort's operations from its worker, which then has nothing to
// settle. It finds none if Close has taken them first.
func (p *port[I, O]) depart(c *cohort) (crowded bool) {
	rt, w := c.rt, c.worker
	rt.mu.Lock()
	defer rt.unlock()
	p.leaving = p.leaving[:0]
	for _, o := range w.mine {
		var t *Outbound[I, O]
		if n := len(p.spare) - 1; n >= 0 {
			t, p.spare = p.spare[n], p.spare[:n]
		} else {
			t = new(Outbound[I, O])
		}
		if t.op = o; o.is(isNested) {
			t.Waiter, t.Holds = o.waitingResponder()
		}
		p.leaving = append(p.leaving, t)
	}
	crowded, p.crowded, w.mine = p.crowded || len(w.mine) > 1, false, nil
	rt.uncount(w, true)
	rt.measure(c.lane.stage, time.Microsecond) // however long the operations take, handing them over is fast
	return crowded
}

// Complete brings back operations of one port, with their results. They are then reused.
func Complete[I, O any](ops []*Outbound[I, O]) {
	if len(ops) == 0 {
		return
	}
	for _, t := range ops {
		t.storeResult()
	}
	first := ops[0].op
	rt, s := first.flow().rt, first.step().stage
	rt.lock()
	defer rt.unlock()
	if first.err == nil {
		s.class(ops[0].Work.Class).Learn(rt.now-ops[0].left, policy.Finished)
	}
	p := s.lanes[0].runner.(*port[I, O])
	for _, t := range ops {
		t.op.stopwatch.ran += rt.now - t.left
		p.completed = append(p.completed, t.op)
		if *t = (Outbound[I, O]{}); len(p.spare) < defaultMaxCohort {
			p.spare = append(p.spare, t)
		}
	}
	p.crowded = p.crowded || len(ops) > 1
	rt.conclude(s.lanes[0], p.completed)
	p.completed = reuse(p.completed)
	if rt.toWake != rt.lastToWake { // as a worker gives way to the callers that it has answered
		rt.givingWay++
		rt.unlock()
		runtime.Gosched()
		rt.lock()
		rt.givingWay--
	}
}

// storeResult moves an operation's result to its record.
func (t *Outbound[I, O]) storeResult() {
	o, err := t.op, t.Err
	if t.vetoed != nil {
		err = t.vetoed
	} else if t.halted {
		err = o.whyStop(t.left)
	}
	if err == nil {
		if *cell[O](o, o.pos+1) = t.Value; o.step().nextKey != nil {
			err = o.flow().rt.catch(o.hashNextKey)
		}
	}
	if err == nil {
		return
	}
	name := o.step().stage.name
	if named := o.flow().rt.errorTypes.ToFailure(err); named != nil {
		name, err = named.Stage, named.Err
	}
	if o.pos > 0 { // the other side does not know that a stage has run here
		err = AfterStart(err)
	}
	o.fail(err)
	o.err.Stage = name
}

// catch returns the panic of a user's function as an error.
func (rt *Runtime) catch(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = rt.panicError(v)
		}
	}()
	fn()
	return nil
}
