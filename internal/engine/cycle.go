package engine

import (
	"fmt"
	"slices"
)

// quickSearch is how many operations a search may look at as a wait begins.
// A cycle among more is left to the reaper, whose searches share what they find.
const quickSearch = 128

// locate notes where the nested operations of a chunk have got to, and fails those that wait for themselves.
func (st *step) locate(c *chunk) {
	if c.traits&isNested == 0 || st.stage.exit && !st.reorders {
		return
	}
	for i := range c.items {
		it := &c.items[i]
		if !it.op.is(isNested) || it.err != nil {
			continue
		}
		nested := it.op.receiver.waiter()
		nested.key.Store(st.stage.keyOf(it))
		nested.seq.Store(it.seq)
		if nested.at.Store(st); st.flow.rt.cyclic.Load() {
			if err := st.flow.rt.findCycles(quickSearch, nested)[nested]; err != nil {
				st.stop(it, err)
			}
		}
	}
}

// findCycles returns an error for each of the operations that must fail, as what it waits for waits for it.
func (rt *Runtime) findCycles(steps int, origins ...*caller) (endless map[*caller]error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	s := search{steps: steps}
	for _, s.origin = range origins {
		if s.findsCycle() {
			s.origin.at.Store(nil) // which frees the others in the cycle
			slices.Reverse(s.path)
			put(&endless, s.origin, fmt.Errorf("%w: %s", ErrCycle, chain(append(s.path, s.path[0]))))
		}
	}
	for _, stage := range s.locked {
		stage.mu.Unlock()
	}
	return endless
}

// A search follows waits from its origin. It supposes that each operation it
// meets is stuck, until it finds a way for that one to go on. A lane is stuck
// only if all its handlers are, so a plain search for a loop would not do.
// It keeps each stage locked once it has looked, so all that it saw holds at once.
type search struct {
	steps  int // how many more operations it may look at
	locked []*stage
	free   map[*wait]bool // known to be able to end, for any origin

	origin   *caller
	supposed map[*wait]bool // to be stuck
	revised  bool           // some answers may rest on a wrong supposition
	looped   bool           // the waits led back to the origin
	path     []*stage       // the stages whose handlers wait, last first
}

func (s *search) lock(stage *stage) {
	if !slices.Contains(s.locked, stage) {
		stage.mu.Lock()
		s.locked = append(s.locked, stage)
	}
}

func (s *search) findsCycle() bool {
	for {
		s.supposed, s.revised, s.looped, s.path = nil, false, false, nil
		if !s.blocked(s.origin) {
			return false
		}
		if !s.revised {
			return s.looped
		}
	}
}

// stuck reports whether a wait, which may be nil, can never end.
func (s *search) stuck(j *wait) bool {
	if j == nil || s.free[j] || s.supposed[j] {
		return s.supposed[j]
	}
	put(&s.supposed, j, true)
	for c := j.callers; c != nil && s.steps > 0; c = c.sibling {
		if s.steps--; (j.isParent() || c.by.Load() == j) && (c == s.origin || s.blocked(c)) {
			if s.looped = s.looped || c == s.origin; !slices.Contains(s.path, j.step.stage) {
				s.path = append(s.path, j.step.stage)
			}
			return true
		}
	}
	delete(s.supposed, j)
	put(&s.free, j, true)
	s.revised = true
	return false
}

// blocked reports whether what a nested operation needs now is stuck.
func (s *search) blocked(c *caller) bool {
	st := c.at.Load()
	if st == nil {
		return false
	}
	// It cannot leave a stage that is locked.
	if s.lock(st.stage); c.at.Load() != st {
		return false
	}
	if j := st.stage.waits[c]; j != nil {
		return c != s.origin && s.stuck(j)
	}
	return s.keyBlocked(st.stage, c.key.Load()) || st.reorders && s.earlierSendBlocked(st, c) || c == s.origin && s.blockedAhead(st)
}

// blockedAhead looks at the exclusive stages that the origin has still to pass,
// so that it fails before it has done half of its flow.
func (s *search) blockedAhead(st *step) bool {
	return slices.ContainsFunc(st.flow.stages[min(st.pos+1, len(st.flow.stages)):], func(stage *stage) bool {
		return stage.kind == exclusive && s.keyBlocked(stage, 0)
	})
}

func (s *search) keyBlocked(stage *stage, key uint64) bool {
	s.lock(stage)
	l := stage.laneOf(key)
	h := l.holds[key]
	return h != nil && s.stuck(h.owner) || s.laneBlocked(l)
}

func (s *search) laneBlocked(l *lane) bool {
	return len(l.suspended) >= l.stage.config.Limit && !slices.ContainsFunc(l.suspended, func(j *wait) bool { return !s.stuck(j) })
}

// earlierSendBlocked reports whether a Send that must pass a barrier before c is stuck upstream.
func (s *search) earlierSendBlocked(at *step, c *caller) bool {
	seq := c.seq.Load()
	for st := &at.flow.steps[0]; st != at; st = st.next {
		precedes := func(it item) bool {
			s.steps--
			return it.seq < seq && it.op.is(isSend) && (!at.keyed() || it.op.receiver.(*ticket).sequence == c.op.receiver.(*ticket).sequence)
		}
		hasOne := func(q *queue) bool {
			for c := q.first; c != nil && s.steps > 0; c = c.next {
				if c.step == st && slices.ContainsFunc(c.items[c.head:], precedes) {
					return true
				}
			}
			return false
		}
		s.lock(st.stage)
		for it, j := range st.detained {
			if s.steps <= 0 || precedes(it) && s.stuck(j) {
				return s.steps > 0
			}
		}
		for _, l := range st.stage.lanes {
			for p := l.parcels.First(); p != nil && len(l.suspended) > 0; p = p.link.Next() {
				if hasOne(&p.queue) && s.laneBlocked(l) {
					return true
				}
			}
			for _, h := range l.holds {
				if s.steps--; s.steps <= 0 || hasOne(&h.waiting) && (s.stuck(h.owner) || s.laneBlocked(l)) {
					return s.steps > 0
				}
			}
		}
	}
	return false
}
