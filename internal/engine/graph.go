package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A use is the ways in which a stage's handlers were seen to use a flow.
type use uint8

const (
	calls use = 1 << iota
	sends
	spawns
	passes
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

// observe records that a handler of s used f.
func (rt *Runtime) observe(s *stage, f *flow, u use) {
	if known := s.uses[f.base]; known&u == 0 {
		put(&s.uses, f.base, known|u)
		f.stages[0].feeder = s
		rt.announceChange()
	}
}

func (rt *Runtime) announceChange() {
	close(rt.changed)
	rt.changed = make(chan struct{})
}

// leadsTo reports whether f's operations may need a stage, in f or through its handlers.
func (f *flow) leadsTo(goal *stage) bool {
	return pathTo(goal, f.stages, ^use(0), map[*stage]bool{}) != nil
}

// pathTo returns stages, from one of from to goal, each of which uses the next in one of the given ways.
func pathTo(goal *stage, from []*stage, ways use, seen map[*stage]bool) []*stage {
	for _, s := range from {
		if s == goal {
			return []*stage{s}
		}
		if !seen[s] {
			seen[s] = true
			if rest := pathTo(goal, s.used(ways), ways, seen); rest != nil {
				return append([]*stage{s}, rest...)
			}
		}
	}
	return nil
}

// used returns the stages of the flows that s uses in one of the given ways.
func (s *stage) used(ways use) (stages []*stage) {
	for f, u := range s.uses {
		if u&ways != 0 {
			stages = append(stages, f.stages...)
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
	if s.lanes[0].style == stepsStyle {
		u = spawns
	}
	f.rt.mu.Lock()
	defer f.rt.mu.Unlock()
	f.rt.observe(s, g, u)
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
		if path := pathTo(s, s.used(holding), calls|spawns|passes, map[*stage]bool{}); path != nil {
			faults = append(faults, fmt.Errorf("%w: %s -> %s%s", ErrCycle, s.name, chain(path), when))
		}
	}
	return errors.Join(faults...)
}

// waitsBehindItself reports whether s waits for a flow that has s, and keeps order after it.
func (s *stage) waitsBehindItself() bool {
	for f, u := range s.uses {
		if i := slices.Index(f.stages, s); i >= 0 && u&^sends != 0 && f.steps[i+1].inOrder {
			return true
		}
	}
	return false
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
		for f, u := range s.uses {
			edges[edge{s.id, f.stages[0].id, u}] = struct{}{}
		}
	}
	return slices.Clone(rt.stages), slices.SortedFunc(maps.Keys(edges), func(a, b edge) int {
		return cmp.Or(a.from-b.from, a.to-b.to, cmp.Compare(a.use, b.use))
	})
}
