package engine

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A Flow is what a stage.Flow is made of.
type Flow[I, O any] struct{ flow *flow }

// Then implements stage.Then.
func Then[A, B, C any](first Flow[A, B], second Flow[B, C]) Flow[A, C] {
	f, g := first.must(), second.must()
	rt := f.rt
	switch {
	case g.rt != rt:
		panic(fmt.Sprintf("stage: %q and %q belong to different runtimes", f, g))
	case len(f.stages)+len(g.stages) > maxFlowStages:
		panic(fmt.Sprintf("stage: a flow has at most %d stages", maxFlowStages))
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	joined := rt.flowOf(slices.Concat(f.stages, g.stages))
	if f.ordered || g.ordered {
		joined = rt.newFlow(joined.stages, joined)
	}
	return Flow[A, C]{joined}
}

// Ordered implements stage.Ordered.
func Ordered[I, O any](f Flow[I, O]) Flow[I, O] {
	base := f.must().base
	base.rt.mu.Lock()
	defer base.rt.mu.Unlock()
	return Flow[I, O]{base.rt.newFlow(base.stages, base)}
}

func (f Flow[I, O]) must() *flow {
	if f.flow == nil {
		panic("stage: use of a zero Flow")
	}
	return f.flow
}

type flow struct {
	rt      *Runtime
	name    string
	stages  []*stage
	steps   []step // one for each stage, and then the exit
	base    *flow  // itself, or the flow that it is an Ordered form of
	ordered bool

	stopFrom atomic.Uint64 // the first seq that an error in an Ordered flow stops

	intake

	feeds []*flow // those that its callbacks have used since Close, under the runtime's lock
}

// A step is one stage's place in one flow.
type step struct {
	flow    *flow
	pos     uint16
	stage   *stage
	nextKey keyer    // of the next step's stage
	inOrder bool     // Sends start here in order, because this step or a later one needs that
	barrier *barrier // restores that order, if steps upstream may upset it
	// detained is the Sends that have left their line, to wait for children, a
	// key or a Call, while a barrier ahead waits for them.
	detained map[*op]struct{}
	lines    []line // what waits, by partition
}

// mayHoldUpOthers reports whether others may wait for an operation that runs
// at this step. To find a cycle there, we must know just which one waits.
func (s *step) mayHoldUpOthers() bool { return s.inOrder || s.stage.config.Limit != unlimited }

// flowOf returns the one plain flow through these stages.
func (rt *Runtime) flowOf(stages []*stage) *flow {
	var key []byte
	for _, s := range stages {
		key = binary.AppendUvarint(key, uint64(s.id))
	}
	f := rt.flows[string(key)]
	if f == nil {
		f = rt.newFlow(stages, nil)
		rt.flows[string(key)] = f
	}
	return f
}

// newFlow returns a plain flow, or the Ordered form of orderedFrom. The runtime
// keeps no reference to an idle Ordered flow.
func (rt *Runtime) newFlow(stages []*stage, orderedFrom *flow) *flow {
	f := &flow{rt: rt, name: chain(stages), stages: stages, ordered: orderedFrom != nil}
	f.base = cmp.Or(orderedFrom, f)
	f.stopFrom.Store(math.MaxUint64)
	f.records.spare = (stages[0].config.SpareRecords + opsPerPage - 1) / opsPerPage
	for _, s := range stages {
		if room := s.config.Room; room != 0 && (f.room == 0 || room < f.room) {
			f.room = room
		}
	}
	f.room = cmp.Or(f.room, rt.config.Room)

	f.steps = make([]step, len(stages)+1)
	inOrder := false
	var nextKey keyer
	for pos, s := range slices.Backward(append(slices.Clip(stages), rt.newExit(f))) {
		inOrder = inOrder || s.keepsOrder()
		f.steps[pos] = step{
			flow: f, pos: uint16(pos), stage: s, nextKey: nextKey,
			inOrder: inOrder, lines: make([]line, len(s.lanes)),
		}
		if pos > 0 && s.keepsOrder() {
			f.steps[pos].barrier = new(barrier)
		}
		nextKey = s.keyer
	}
	return f
}

// newExit returns the stage that runs a flow's callbacks. As a stage, it learns
// whether they are slow, and its cohort is rescued when one blocks.
func (rt *Runtime) newExit(f *flow) *stage {
	// A callback has freed its place, so only this limit holds back the sender when they block.
	most := max(f.room, rt.config.Workers)
	k, c := shared, Config{Limit: most, Level: most}
	if f.ordered {
		k, c = exclusive, Config{}
	}
	s := newStage(rt, f.stages[len(f.stages)-1].name, k, c)
	s.id, s.exit = rt.newStageID(), true
	s.lanes = []*lane{newLane(rt, s, callbacks{})}
	return s
}

func (f *flow) String() string { return f.name }

func chain(stages []*stage) string {
	names := make([]string, len(stages))
	for i, s := range stages {
		names[i] = s.name
	}
	return strings.Join(names, " -> ")
}

// remaining returns the learned length of the flow's steps from pos on.
func (f *flow) remaining(pos uint16, class string) (length time.Duration) {
	for _, s := range f.stages[min(int(pos), len(f.stages)):] {
		length += s.length(class)
	}
	return length
}

// stopAfter stops an Ordered flow for everything submitted after a failed operation.
func (f *flow) stopAfter(o *op) {
	from := o.seq
	if o.is(isSend) {
		from++
	}
	for old := f.stopFrom.Load(); from < old && !f.stopFrom.CompareAndSwap(old, from); {
		old = f.stopFrom.Load()
	}
}

// stopped reports whether an error before o has stopped its Ordered flow.
func (o *op) stopped() bool { return o.is(isOrdered) && o.seq >= o.flow().stopFrom.Load() }

// fail gives an operation its error. One from a handler must come through AfterStart.
func (o *op) fail(err error) {
	o.err = o.step().stage.fail(err)
	if !o.flow().rt.errorTypes.IsPanic(err) && o.contextEnded() {
		o.progress |= cancelled
	}
	if o.is(isOrdered) {
		o.flow().stopAfter(o)
	}
}
