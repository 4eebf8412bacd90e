package engine

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A Flow is what a stage.Flow is made of.
type Flow[I, O any] struct{ flow *flow }

// Then implements stage.Then.
func Then[A, B, C any](first Flow[A, B], second Flow[B, C]) Flow[A, C] {
	f, g := first.must(), second.must()
	switch {
	case g.rt != f.rt:
		panic(fmt.Sprintf("stage: %q and %q belong to different runtimes", f, g))
	case len(f.stages)+len(g.stages) > maxFlowStages:
		panic(fmt.Sprintf("stage: a flow has at most %d stages", maxFlowStages))
	}
	f.rt.mu.Lock()
	joined := f.rt.flowOf(slices.Concat(f.stages, g.stages))
	f.rt.mu.Unlock()
	if ordered := f.ordered || g.ordered; ordered || f.keyer != nil {
		joined = joined.derive(ordered, f.keyer)
	}
	return Flow[A, C]{joined}
}

// Ordered implements stage.Ordered.
func Ordered[I, O any](f Flow[I, O]) Flow[I, O] {
	return Flow[I, O]{f.must().derive(true, f.flow.keyer)}
}

// Keyed implements stage.Keyed.
func Keyed[I, O any, K Key](f Flow[I, O], key func(I) K) Flow[I, O] {
	return Flow[I, O]{f.must().derive(f.flow.ordered, newKeyer(key))}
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
	base    *flow  // itself, or the plain flow through the same stages
	ordered bool
	keyer   keyer         // names the key at the entrance; nil unless it is Keyed
	results chan struct{} // says that a stream has some; nil unless it is one
	room    int
	roomSet bool

	stopFrom atomic.Uint64 // the first seq that an error in an Ordered flow stops

	crowdedUntil atomic.Int64 // Calls have only just overlapped
	collector    func()       // runCollector, made once
	collected    queue        // what was last taken from the inbox; guarded by the first step's lock

	_ [64]byte // what workers read is above; what senders write is below

	entrance
	ledger
}

// A step is one stage's place in one flow.
type step struct {
	flow   *flow
	stage  *stage
	next   *step // nil at the exit
	inputs *allocator
	pos    int

	inOrder    bool // Sends start here in order, because this step or a later one needs that
	reorders   bool // a barrier restores that order, which steps upstream may upset
	afterState bool // an exclusive or partitioned stage comes before
	exact      bool // others may wait for what runs here, so each call needs a context of its own

	mu      sync.Mutex // keeps items in order from its barrier, or from the inbox, to its lanes
	barrier barrier
	parked  map[*barrier]struct{} // those that hold something

	// Guarded by the stage's lock.
	lines    []line         // what waits, by partition
	detained map[item]*wait // Sends that wait for nested work, while a barrier ahead waits for them
}

// flowOf returns the one plain flow through these stages. The caller holds the runtime's lock.
func (rt *Runtime) flowOf(stages []*stage) *flow {
	var key []byte
	for _, s := range stages {
		key = binary.AppendUvarint(key, uint64(s.id))
	}
	f := rt.flows[string(key)]
	if f == nil {
		f = &flow{rt: rt, name: chain(stages), stages: stages}
		f.base, rt.flows[string(key)] = f, f
		f.build()
	}
	return f
}

// derive returns a new flow through f's stages. The runtime soon forgets one that is idle.
func (f *flow) derive(ordered bool, k keyer) *flow {
	g := &flow{rt: f.rt, name: f.name, stages: f.stages, base: f.base, ordered: ordered, keyer: k}
	g.build()
	return g
}

func (f *flow) build() {
	f.stopFrom.Store(math.MaxUint64)
	f.collector = f.runCollector
	f.inbox.keep = 1 << bits.Len(uint(min(f.stages[0].config.SpareRecords, maxCohort)-1))
	f.collected.keep = f.inbox.keep
	for _, s := range f.stages {
		if room := s.config.Room; room != 0 && (f.room == 0 || room < f.room) {
			f.room = room
		}
	}
	f.room = cmp.Or(f.room, f.rt.config.Room)
	f.room, f.roomSet = cmp.Or(f.room, defaultRoom), f.room != 0

	stages := append(slices.Clip(f.stages), f.newExit())
	f.steps = make([]step, len(stages))
	firstSerial := slices.IndexFunc(stages, (*stage).serial)
	var next *step
	for pos, s := range slices.Backward(stages) {
		st := &f.steps[pos]
		st.flow, st.stage, st.next, st.inputs, st.pos = f, s, next, s.inputs, pos
		st.inOrder = s.keepsOrder() || next != nil && next.inOrder
		st.reorders, st.afterState = pos > 0 && s.keepsOrder(), 0 <= firstSerial && firstSerial < pos
		st.exact = st.inOrder || s.config.Limit != unlimited || s.style != eachStyle
		st.lines, next = make([]line, len(s.lanes)), st
	}
}

// newExit returns the stage that runs a flow's callbacks. As a stage, it learns
// whether they are slow, and its cohort is rescued when one blocks.
func (f *flow) newExit() *stage {
	// A callback has freed its place, so only this limit holds back the sender when they block.
	most, last := max(f.room, f.rt.config.Workers), f.stages[len(f.stages)-1]
	k, c := shared, Config{Limit: most, Level: most}
	if f.ordered {
		k, c = exclusive, Config{}
	}
	s := newStage(f.rt, last.name, k, c)
	s.exit, s.uncounted, s.inputs = true, true, last.outputs
	s.addLane(callbacks{})
	return s
}

func (f *flow) exit() *step { return &f.steps[len(f.stages)] }

func (f *flow) String() string { return f.name }

func chain(stages []*stage) string {
	names := make([]string, len(stages))
	for i, s := range stages {
		names[i] = s.name
	}
	return strings.Join(names, " -> ")
}

// stopAfter stops an Ordered flow for everything submitted after a failed operation.
func (f *flow) stopAfter(it *item) {
	from := it.seq
	if it.op.is(isSend) {
		from++
	}
	for old := f.stopFrom.Load(); f.ordered && from < old && !f.stopFrom.CompareAndSwap(old, from); {
		old = f.stopFrom.Load()
	}
}

// stopped reports whether an earlier error has stopped the flow for this item.
func (f *flow) stopped(it *item) bool { return it.seq >= f.stopFrom.Load() }
