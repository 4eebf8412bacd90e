package stage

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
)

// A Carrier takes operations to a stage in another process. It is for adapters
// such as wagglenats, as are [Port], [Trip], [Host] and [Visit].
type Carrier[I, O any] interface {
	// Carry takes over a cohort, and must not wait for it. Calls do not overlap.
	// Each trip must go to [Return] exactly once.
	Carry(trips []*Trip[I, O])
	// Abandon says that Close has given up: every trip must return now.
	Abandon()
}

// Port returns a stage whose operations are run elsewhere, and hold no worker
// meanwhile. If stateful, it keeps order and commits as an exclusive stage
// does. The key function may be nil. Of c, only Partitions, Room and Unordered apply.
func Port[I, O any, K Key](rt *Runtime, name string, stateful bool, key func(I) K, to Carrier[I, O], c Config) Flow[I, O] {
	p := &port[I, O]{carrier: to, partitions: c.Partitions}
	if key != nil {
		p.key = newKeyer(key)
	}
	k, own := exclusive, Config{Room: c.Room, Unordered: c.Unordered, MixTenants: true}
	if !stateful {
		k, own.Limit, own.Level = shared, 1, 1
	}
	context.AfterFunc(rt.life, to.Abandon)
	return declare(rt, newStage(rt, name, k, own), func(Partition) Handler[I, O] { return Handler[I, O]{p} })
}

// A Trip is an operation that has left through a [Port].
type Trip[I, O any] struct {
	Result[O] // for the carrier to set; an Err that is an [*Error] keeps its stage's name

	In        I
	Context   context.Context // its caller's
	Work      waggle.Work     // but for Within
	Key       uint64          // the hash of its key
	Partition int
	IsSend    bool // later operations may not pass it
	IsNested  bool // a handler or a parent waits for it, so it must not wait for a place
	// Regardless says that the end of Context stops only the operation's children.
	Regardless bool

	// Waiter is the Guest of the [Visit] that waits for this trip, if any, and
	// Holds is what that keeps from others meanwhile.
	Waiter any
	Holds  Holds

	op   *op
	left time.Duration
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
// operation has its error, and must return unsent.
func (t *Trip[I, O]) Begin() bool { return t.op.begin(t.left) }

type port[I, O any] struct {
	carrier    Carrier[I, O]
	key        inputKeyer[I]
	partitions int
}

func (*port[I, O]) style() style { return batchStyle }

func (*port[I, O]) crashed(_ *cohort, err *PanicError) {
	panic(err) // its trips are lost, and their callers would wait for ever
}

func (p *port[I, O]) run(c *cohort) {
	slab := make([]Trip[I, O], len(c.ops))
	if !depart(c, slab) {
		return
	}
	var failed []*Trip[I, O]
	trips := make([]*Trip[I, O], 0, len(slab))
	for i, o := range c.ops {
		t, labels := &slab[i], o.labels.Labels()
		t.op, t.left, t.In, t.Context = o, c.started, takeInput[I](o), o.ctx
		t.Work = waggle.Work{Class: labels.Class, Length: labels.Length, Weight: labels.Weight, Tenant: labels.Tenant}
		t.IsSend, t.IsNested, t.Regardless = o.is(isSend), o.is(isNested), o.has(committed)
		if p.key != nil {
			t.Err = catch(func() { t.Key = p.key(t.In) })
			t.Partition = int(partitionOf(t.Key, p.partitions))
		}
		if t.Err == nil {
			trips = append(trips, t)
		} else {
			failed = append(failed, t)
		}
	}
	Return(failed)
	p.carrier.Carry(trips)
}

// depart takes a cohort's operations from its worker, which then has nothing to
// settle. It reports false if Close has taken them first.
func depart[I, O any](c *cohort, trips []Trip[I, O]) bool {
	rt, w := c.rt, c.worker
	rt.mu.Lock()
	defer rt.unlock()
	if len(w.mine) == 0 {
		return false
	}
	for i, o := range w.mine {
		if o.is(isNested) {
			trips[i].Waiter, trips[i].Holds = o.waitingGuest()
		}
	}
	w.mine = nil
	rt.uncount(w, true)
	rt.measure(c.lane.stage, time.Microsecond) // however long the trips take, handing them over is fast
	return true
}

// Return brings back trips of one port, with their results.
func Return[I, O any](trips []*Trip[I, O]) {
	if len(trips) == 0 {
		return
	}
	for _, t := range trips {
		t.land()
	}
	first := trips[0].op
	rt, s := first.flow().rt, first.step().stage
	rt.lock()
	defer rt.unlock()
	if first.err == nil {
		s.class(trips[0].Work.Class).Learn(rt.now-trips[0].left, policy.Finished)
	}
	ops := make([]*op, len(trips))
	for i, t := range trips {
		ops[i] = t.op
		*t = Trip[I, O]{} // its slab may outlive it
	}
	rt.conclude(s.lanes[0], ops)
}

// land moves a trip's result to its record.
func (t *Trip[I, O]) land() {
	o, err := t.op, t.Err
	if o.err != nil {
		return
	}
	if err == nil {
		*cell[O](o, o.pos+1) = t.Value
		err = catch(o.hashNextKey)
	}
	if named, ok := err.(*Error); ok { //nolint:errorlint // only the outermost names this stage
		o.fail(named.Err)
		o.err.Stage = named.Stage
	} else if err != nil {
		o.fail(err)
	}
}

// catch returns the panic of a user's function as an error.
func catch(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &PanicError{v, debug.Stack()}
		}
	}()
	fn()
	return nil
}
