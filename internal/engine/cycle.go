package engine

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// mayBeEndless is false where a nested operation plainly waits for work that can go on.
func (rt *Runtime) mayBeEndless(o *op) bool { return len(rt.calling) > 0 || o.place != inLane }

// quickSearch is how many operations a search may look at as a wait begins.
// A cycle among more is left to the reaper, whose searches share what they find.
const quickSearch = 128

// failIfEndless fails a nested operation, and says so, if what it waits for
// waits for it.
func (rt *Runtime) failIfEndless(o *op) bool {
	if !rt.mayBeEndless(o) {
		return false
	}
	s := search{rt: rt, steps: quickSearch}
	return s.failIfEndless(o)
}

func (s *search) failIfEndless(o *op) bool {
	if s.origin = o; !s.findsCycle() {
		return false
	}
	slices.Reverse(s.path)
	o.fail(unknownIf(o.has(begun), fmt.Errorf("%w: %s", ErrCycle, chain(append(s.path, s.path[0])))))
	return true
}

// A search follows waits from its origin. It supposes that each operation it
// meets is stuck, until it finds a way for that one to go on. A lane is stuck
// only if all its handlers are, so a plain search for a loop would not do.
type search struct {
	rt    *Runtime
	steps int // how many more operations it may look at

	// What is known to be able to go on. That holds for any origin.
	free      map[*op]bool
	freeUntil map[*barrier]uint64 // all the Sends before this seq

	origin   *op
	supposed map[*op]bool // to be stuck
	revised  bool         // some answers may rest on a wrong supposition
	looped   bool         // the waits led back to the origin
	path     []*stage     // the stages whose handlers wait, last first
}

func (s *search) findsCycle() bool {
	for {
		s.supposed, s.revised, s.looped, s.path = nil, false, false, nil
		if !s.blocked(s.origin) && !s.blockedAhead(s.origin) {
			return false
		}
		if !s.revised {
			return s.looped
		}
	}
}

// stuck reports whether o can never finish. It is nil if it already has.
func (s *search) stuck(o *op) bool {
	switch s.steps--; {
	case o == s.origin:
		s.looped = true
		return true
	case s.supposed[o]:
		return true
	case o == nil || s.free[o] || s.steps < 0:
		return false
	}
	put(&s.supposed, o, true)
	if s.blocked(o) {
		return true
	}
	delete(s.supposed, o)
	put(&s.free, o, true)
	s.revised = true
	return false
}

// put sets an entry in a map that is made when first needed.
func put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}

// blocked reports whether what o waits for now is stuck.
func (s *search) blocked(o *op) bool {
	if w := s.rt.calling[o]; w != nil {
		return s.workerBlocked(w)
	}
	switch o.place {
	case forChildren, keepsKey:
		for c := o.join.children; c != nil && s.steps >= 0; c = c.sibling {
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
	b := o.step().barrier
	if o.seq <= s.freeUntil[b] {
		return false
	}
	for e := range o.flow().sendsHeldBefore(o.pos) {
		if s.steps--; s.steps < 0 {
			return false
		}
		if e.seq < o.seq && s.stuck(e) {
			return true
		}
	}
	put(&s.freeUntil, b, o.seq)
	return false
}

// sendsHeldBefore yields the Sends upstream of a step that may be waiting for nested work.
func (f *flow) sendsHeldBefore(pos uint16) iter.Seq[*op] {
	return func(yield func(*op) bool) {
		for i := range pos {
			st := &f.steps[i]
			for o := range st.detained {
				if !yield(o) {
					return
				}
			}
			for i, l := range st.stage.lanes {
				if len(l.suspended) < st.stage.config.Limit {
					continue
				}
				for p := st.lines[i].first; p != nil; p = p.next {
					// They all wait for the same, so the earliest stands for the rest.
					if ops := p.ops[p.head:]; len(ops) > 0 && !yield(slices.MinFunc(ops, bySeq)) {
						return
					}
				}
			}
		}
	}
}

func bySeq(a, b *op) int { return cmp.Compare(a.seq, b.seq) }

func (o *op) detain() {
	if s := o.step(); o.is(isSend) && s.flow.steps[o.pos+1].inOrder {
		put(&s.detained, o, struct{}{})
	}
}

func (o *op) undetain() {
	if detained := o.step().detained; len(detained) > 0 {
		delete(detained, o)
	}
}
