package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle"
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
// does. The key function may be nil. Of c, only Partitions, Room, Unordered and the time to linger apply.
func Port[I, O any, K Key](rt *Runtime, name string, stateful bool, key func(I) K, to Transport[I, O], c Config) Flow[I, O] {
	p := &port[I, O]{transport: to, partitions: c.Partitions}
	k, own := exclusive, Config{Room: c.Room, Unordered: c.Unordered, MixTenants: true}
	if !stateful {
		k, own.Limit, own.Level = shared, 1, 1
	}
	s := newStage(rt, name, k, own)
	s.uncounted = true
	s.config.Linger = c.linger() // only the host lingers, but default targets here must allow for that
	if key != nil {
		s.keyer = newKeyer(key)
	}
	context.AfterFunc(rt.life, to.Abandon)
	return declare(s, func(Partition) Handler[I, O] { return Handler[I, O]{p} })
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

	item   item
	step   *step
	left   time.Duration
	begun  bool
	halted error // why it must not be sent, if that was known when it left
	stops  bool  // it must not be sent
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
	o := t.item.op
	t.stops = t.halted != nil || t.step.shouldStop(&t.item, t.left) ||
		!t.Regardless && t.step.pos == 0 && o.is(isCall) && o.race.Or(started)&abandoned != 0
	if t.begun = t.begun || !t.stops; t.stops {
		t.step.flow.stopAfter(&t.item) // now, before a later one is sent
	}
	return !t.stops
}

type port[I, O any] struct {
	transport  Transport[I, O]
	partitions int
	leaving    []*Outbound[I, O] // its one running cohort's
	spare      sync.Pool
}

func (*port[I, O]) style() style { return batchStyle }

func (*port[I, O]) crashed(_ *worker, err error) {
	panic(err) // its operations are lost, and their callers would wait for ever
}

func (p *port[I, O]) run(w *worker) {
	if !w.depart() {
		return
	}
	p.leaving = p.leaving[:0]
	for c, i := range w.members {
		t, _ := p.spare.Get().(*Outbound[I, O])
		if t == nil {
			t = new(Outbound[I, O])
		}
		st, o := c.step, c.items[i].op
		labels := o.labels.Labels()
		t.item, t.step, t.left, t.In, t.Context = c.items[i], st, w.started, valuesOf[I](c)[i], o.ctx
		t.Work = waggle.Work{Class: labels.Class, Length: labels.Length, Weight: labels.Weight, Tenant: labels.Tenant}
		t.IsSend, t.IsNested, t.Continues = o.is(isSend), o.is(isNested), st.pos > 0 || o.is(isNested|fromHandler|isStreamed)
		t.Regardless = st.regardless(o) || o.done == nil && o.ctx.Done() != nil
		if t.halted = st.whyStop(&t.item, t.left); t.halted == nil && st.pos == 0 {
			t.halted = o.beforeStart()
		}
		t.Waiter, t.Holds = o.waitingResponder()
		t.Key = st.stage.keyOf(&t.item)
		t.Partition, p.leaving = partitionOf(t.Key, p.partitions), append(p.leaving, t)
	}
	p.transport.Send(p.leaving)
	clear(p.leaving)
}

// depart takes a cohort's operations from its worker, and reports false if Close has taken them first.
func (w *worker) depart() bool {
	s := w.lock(w.now).stage
	defer s.mu.Unlock()
	if w.givenUp {
		return false
	}
	for _, it := range w.own {
		if it.op.is(isNested) {
			it.op.receiver.waiter().at.Store(nil)
		}
	}
	w.givenUp = true
	s.measure(time.Microsecond, 1) // however long the operations take, handing them over is fast
	return true
}

// Complete brings back operations of one port, with their results. They are then reused.
func Complete[I, O any](ops []*Outbound[I, O]) {
	if len(ops) == 0 {
		return
	}
	s := ops[0].step.stage
	r, p := s.rt.newRouter(), s.lanes[0].runner.(*port[I, O])
	for i, t := range ops {
		t.settle()
		setLast(r.todo.add(tag{step: t.step.next}, t.item, len(ops)-i), t.Value)
		if !t.item.op.is(isStreamed) {
			t.item.op.ran += brief(r.now - t.left)
		}
	}
	if s.lock(r.now); ops[0].item.err == nil {
		s.learnStay(ops[0].item.op, r.now-ops[0].left)
	}
	for c := r.todo.first; c != nil; c = c.next {
		s.count(c.items, 0)
	}
	s.mu.Unlock()
	for _, t := range ops {
		*t = Outbound[I, O]{}
		p.spare.Put(t)
	}
	r.flush()
}

// settle gives the item its error, or else its key at the next step.
func (t *Outbound[I, O]) settle() {
	st, it, err := t.step, &t.item, t.Err
	rt := st.flow.rt
	if t.halted != nil || t.stops {
		st.fail(it, unknownIf(t.begun || st.pos > 0, cmp.Or(t.halted, st.whyStop(it, t.left))), t.begun || st.pos > 0)
		return
	}
	if key := nextKey[O](st); err == nil && key != nil {
		err = rt.catch(func() { it.key = key(t.Value) })
	}
	if IsSkip(err) {
		it.err = &st.stage.skipped
	} else if err != nil {
		name := st.stage.name
		if named := rt.errorTypes.ToFailure(err); named != nil {
			name, err = named.Stage, named.Err
		}
		if st.pos > 0 { // the other side does not know that a stage has run here
			err = AfterStart(err)
		}
		st.fail(it, err, t.begun || st.pos > 0)
		it.err.Stage = name
	}
}
