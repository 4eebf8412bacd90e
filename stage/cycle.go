package stage

import (
	"fmt"
	"maps"
	"slices"
)

// mayBeEndless is false where a nested operation plainly waits for work that can go on.
func (rt *Runtime) mayBeEndless(o *op) bool { return len(rt.calling) > 0 || o.place != inLane }

// failIfEndless fails a nested operation, and says so, if what it waits for
// waits for it.
func (rt *Runtime) failIfEndless(o *op) bool {
	if !rt.mayBeEndless(o) {
		return false
	}
	s := search{rt: rt, origin: o}
	if !s.findsCycle() {
		return false
	}
	slices.Reverse(s.path)
	o.fail(fmt.Errorf("%w: %s", ErrCycle, chain(append(s.path, s.path[0]))))
	return true
}

// A search follows waits from its origin. It supposes that each operation it
// meets is stuck, until it finds a way for that one to go on. A lane is stuck
// only if all its handlers are, so a plain search for a loop would not do.
type search struct {
	rt     *Runtime
	origin *op

	supposed map[*op]bool // false once shown to be wrong
	revised  bool         // some answers may rest on a wrong supposition
	looped   bool         // the waits led back to the origin
	path     []*stage     // the stages whose handlers wait, last first
}

func (s *search) findsCycle() bool {
	for s.blocked(s.origin) || s.blockedAhead(s.origin) {
		if !s.revised {
			return s.looped
		}
		maps.DeleteFunc(s.supposed, func(_ *op, stuck bool) bool { return stuck })
		s.revised, s.looped, s.path = false, false, nil
	}
	return false
}

// stuck reports whether o can never finish. It is nil if it already has.
func (s *search) stuck(o *op) bool {
	if o == nil {
		return false
	}
	if o == s.origin {
		s.looped = true
		return true
	}
	if stuck, seen := s.supposed[o]; seen {
		return stuck
	}
	if s.supposed == nil {
		s.supposed = map[*op]bool{}
	}
	s.supposed[o] = true
	if !s.blocked(o) {
		s.supposed[o], s.revised = false, true
	}
	return s.supposed[o]
}

// blocked reports whether what o waits for now is stuck.
func (s *search) blocked(o *op) bool {
	if w := s.rt.calling[o]; w != nil {
		return s.workerBlocked(w)
	}
	switch o.place {
	case forChildren, keepsKey:
		for c := o.join.children; c != nil; c = c.sibling {
			if s.stuck(c.op) {
				s.name(o.step().stage)
				return true
			}
		}
	case forKey:
		if s.stuck(o.lane().holds[o.key].owner) {
			return true
		}
	case atBarrier:
		return s.earlierSendBlocked(o)
	case inLane, ownsKey:
	}
	return s.laneBlocked(o.lane())
}

// blockedAhead looks at the exclusive stages that the origin has still to pass,
// so that it fails before it has done half of its flow.
func (s *search) blockedAhead(o *op) bool {
	return slices.ContainsFunc(o.flow().steps[o.pos:], func(st step) bool {
		l := st.stage.lanes[0]
		owner := l.holds[0].owner
		return st.stage.kind == exclusive && (s.laneBlocked(l) || owner != o && s.stuck(owner))
	})
}

func (s *search) laneBlocked(l *lane) bool {
	return len(l.suspended) >= l.stage.config.Limit &&
		!slices.ContainsFunc(l.suspended, func(w *worker) bool { return !s.workerBlocked(w) })
}

func (s *search) workerBlocked(w *worker) bool {
	if !slices.ContainsFunc(w.calls, func(c *caller) bool { return s.stuck(c.op) }) {
		return false
	}
	s.name(w.lane.stage)
	return true
}

func (s *search) name(st *stage) {
	if !slices.Contains(s.path, st) {
		s.path = append(s.path, st)
	}
}

// earlierSendBlocked reports whether a Send that must pass o's barrier first is stuck.
func (s *search) earlierSendBlocked(o *op) bool {
	f := o.flow()
	holdsUp := func(e *op) bool {
		return e.is(isSend) && e.flow() == f && e.pos < o.pos && e.seq < o.seq && s.stuck(e)
	}
	for e := range s.rt.calling {
		if holdsUp(e) {
			return true
		}
	}
	for _, st := range f.steps[:o.pos] {
		for e := range st.detained {
			if holdsUp(e) {
				return true
			}
		}
		for i, ln := range st.lines {
			if l := st.stage.lanes[i]; len(l.suspended) < st.stage.config.Limit {
				continue
			}
			for p := ln.first; p != nil; p = p.next {
				if slices.ContainsFunc(p.ops[p.head:], holdsUp) {
					return true
				}
			}
		}
	}
	return false
}
