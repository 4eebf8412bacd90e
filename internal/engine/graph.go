package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
)

// A use is the ways in which a stage's handlers were seen to use a flow.
type use uint8

const (
	calls use = 1 << iota
	sends
	spawns
	passes

	waits = calls | spawns | passes
)

func (u use) String() string {
	var words []string
	for i, word := range []string{"calls", "sends", "spawns", "passes"} {
		if u&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}

// uses is a stage's part of the graph.
type uses struct {
	flows       atomic.Pointer[[]usedFlow] // replaced under the runtime's lock
	usual       atomic.Uint32              // the edgeSet that all its recent operations waited for
	isWaitedFor atomic.Bool                // nested work may come to it

	// Guarded by the stage's lock.
	unused edgeSet // by some operation of this window
	window int
}

type usedFlow struct {
	flow *flow
	use  use
}

// An edgeSet has a bit for each of the first flows that a stage uses.
type edgeSet uint16

func (u *uses) used() []usedFlow {
	if flows := u.flows.Load(); flows != nil {
		return *flows
	}
	return nil
}

// noteUses takes in that n operations have finished, after waiting for these flows.
func (u *uses) noteUses(n int, used edgeSet) {
	const window = 32
	if n == 0 || u.flows.Load() == nil {
		return
	}
	u.unused |= ^used
	u.usual.And(uint32(used))
	if u.window += n; u.window >= window {
		u.usual.Store(uint32(^u.unused))
		u.unused, u.window = 0, 0
	}
}

// observe records that a handler of s uses f, and returns that edge. No lock may be held.
func (s *stage) observe(f *flow, u use) edgeSet {
	find := func(known usedFlow) bool { return known.flow == f.base }
	if i := slices.IndexFunc(s.used(), find); i >= 0 && s.used()[i].use&u != 0 {
		return 1 << i
	}
	rt := s.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	flows := slices.Clone(s.used())
	i := slices.IndexFunc(flows, find)
	if i < 0 {
		i, flows = len(flows), append(flows, usedFlow{flow: f.base})
	}
	flows[i].use |= u
	s.flows.Store(&flows)
	if f.stages[0].feeder = s; u&waits != 0 {
		for _, to := range f.stages {
			to.isWaitedFor.Store(true)
		}
		if pathTo(s, f.stages, waits, map[*stage]bool{}) != nil && !rt.cyclic.Swap(true) {
			rt.reapIn(reapEvery) // for the nested work that waits already
		}
	}
	rt.announceChange()
	return 1 << i
}

// sender returns the stage of rt whose running handler submits, if any.
func (s *submission) sender(rt *Runtime) *stage {
	if s.from == nil || s.from.rt() != rt {
		return nil
	}
	return s.from.stage()
}

// observe records a Send from a handler.
func (s *submission) observe(f *flow) {
	if from := s.sender(f.rt); from != nil {
		s.op.hops = s.from.op.hops
		from.observe(f, sends)
	}
}

// leadsTo reports whether f's operations may need a stage, in f or through its handlers.
func (f *flow) leadsTo(goal *stage, ways use) bool {
	return pathTo(goal, f.stages, ways, map[*stage]bool{}) != nil
}

// pathTo returns stages, from one of from to goal, each of which uses the next in one of the given ways.
func pathTo(goal *stage, from []*stage, ways use, seen map[*stage]bool) []*stage {
	for _, s := range from {
		if s == goal {
			return []*stage{s}
		}
		if !seen[s] {
			seen[s] = true
			if rest := pathTo(goal, s.stagesUsed(ways), ways, seen); rest != nil {
				return append([]*stage{s}, rest...)
			}
		}
	}
	return nil
}

// stagesUsed returns the stages of the flows that s uses in one of the given ways.
func (s *stage) stagesUsed(ways use) (stages []*stage) {
	for _, u := range s.used() {
		if u.use&ways != 0 {
			stages = append(stages, u.flow.stages...)
		}
	}
	slices.SortFunc(stages, func(a, b *stage) int { return a.id - b.id })
	return stages
}

// WaitsFor implements stage.WaitsFor.
func WaitsFor[A, B, C, D any](from Flow[A, B], to Flow[C, D]) {
	f, g := from.must(), to.must()
	if g.rt != f.rt {
		panic(fmt.Sprintf("stage: %q and %q belong to different runtimes", f, g))
	}
	s, u := f.stages[0], calls
	if s.style == stepsStyle {
		u = spawns
	}
	s.observe(g, u)
}

// Check implements stage.Runtime.Check.
func (rt *Runtime) Check() error {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	var faults []error
	for _, s := range rt.stages {
		holding, when := calls, ""
		switch {
		case s.kind == exclusive:
			holding |= spawns
		case s.kind == partitioned:
			when = ", if both keys are in one partition"
		case s.config.Limit != unlimited:
			when = ", once it is at its limit"
		default:
			if s.waitsBehindItself() {
				faults = append(faults, fmt.Errorf("%w: %[2]s -> %[2]s, behind the Send that it runs", ErrCycle, s.name))
			}
			continue
		}
		if path := pathTo(s, s.stagesUsed(holding), waits, map[*stage]bool{}); path != nil {
			faults = append(faults, fmt.Errorf("%w: %s -> %s%s", ErrCycle, s.name, chain(path), when))
		}
	}
	return errors.Join(faults...)
}

// waitsBehindItself reports whether s waits for a flow that has s, and keeps order after it.
func (s *stage) waitsBehindItself() bool {
	return slices.ContainsFunc(s.used(), func(u usedFlow) bool {
		i := slices.Index(u.flow.stages, s)
		return i >= 0 && u.use&waits != 0 && u.flow.steps[i+1].inOrder
	})
}

// An edge joins two stages: by Then if its use is zero.
type edge struct {
	from, to int // stage ids
	use      use
}

func (rt *Runtime) graph() ([]*stage, []edge) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	edges := map[edge]struct{}{}
	for _, f := range rt.flows {
		for i, s := range f.stages[1:] {
			edges[edge{from: f.stages[i].id, to: s.id}] = struct{}{}
		}
	}
	for _, s := range rt.stages {
		for _, u := range s.used() {
			edges[edge{s.id, u.flow.stages[0].id, u.use}] = struct{}{}
		}
	}
	return rt.stages, slices.SortedFunc(maps.Keys(edges), func(a, b edge) int {
		return cmp.Or(a.from-b.from, a.to-b.to, cmp.Compare(a.use, b.use))
	})
}
