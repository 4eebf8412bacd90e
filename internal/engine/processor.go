package engine

import "slices"

// A processor is the right to run cohorts of fast operations. There are about
// as many as there are CPUs, and a worker holds one for a cohort at a time.
type processor struct {
	id       int
	worker   *worker // nil while idle
	at       int     // the id of the stage that its sweep last ran
	backward bool
}

func (p *processor) mayRun(l *lane) bool {
	c := &l.stage.config
	if c.NoBalance {
		return l.home == p.id
	}
	return len(c.Processors) == 0 || slices.Contains(c.Processors, p.id)
}

// sweep returns the next lane for the worker's processor, or nil. A lane with
// no time to spare goes first. Otherwise the processor moves through the stages
// forward and back, so that it turns round among those still in its cache.
func (rt *Runtime) sweep(w *worker) *lane {
	urgent := rt.swept.Peek(rt.now)
	if urgent == nil || w.processor == nil {
		return nil
	}
	if rt.hasPlacement && !rt.hasWorkFor(w.processor) {
		other := rt.idleProcessorWithWork()
		if other == nil {
			return nil
		}
		rt.releaseProcessor(w)
		rt.giveProcessor(w, other)
	}
	p := w.processor
	if p.mayRun(urgent.Owner) && (rt.swept.Len() == 1 || urgent.Target-urgent.Length-rt.now < 2*cohortBudget) {
		return urgent.Owner
	}
	after, _ := rt.findReady(p.at + 1)
	for range 2 {
		from, by := after, 1
		if p.backward {
			from, by = after-1, -1
			if from >= 0 && rt.ready[from].id == p.at {
				from--
			}
		}
		for i := from; 0 <= i && i < len(rt.ready); i += by {
			if l := rt.laneFor(p, rt.ready[i]); l != nil {
				return l
			}
		}
		p.backward = !p.backward
	}
	return rt.laneFor(p, rt.ready[after-1]) // only the stage that it is at has work
}

// laneFor returns a ready lane of s for p: one of its own, or else another's.
func (rt *Runtime) laneFor(p *processor, s *stage) (other *lane) {
	for _, l := range s.ready {
		switch {
		case l.readyIn != &rt.swept || !p.mayRun(l):
		case l.home == p.id:
			return l
		case other == nil:
			other = l
		}
	}
	return other
}

func (rt *Runtime) hasWorkFor(p *processor) bool {
	return slices.ContainsFunc(rt.ready, func(s *stage) bool { return rt.laneFor(p, s) != nil })
}

func (rt *Runtime) idleProcessorWithWork() *processor {
	for i := range rt.processors {
		if p := &rt.processors[i]; p.worker == nil && rt.hasWorkFor(p) {
			return p
		}
	}
	return nil
}

// acquireProcessor gives a worker an idle processor, if there is one: for
// choice the one that it had last.
func (rt *Runtime) acquireProcessor(w *worker) {
	if w.processor != nil || rt.idleProcessors == 0 {
		return
	}
	i := w.lastProcessor
	for rt.processors[i].worker != nil {
		i = (i + 1) % len(rt.processors)
	}
	rt.giveProcessor(w, &rt.processors[i])
}

func (rt *Runtime) giveProcessor(w *worker, p *processor) {
	p.worker, w.processor, w.lastProcessor = w, p, p.id
	rt.idleProcessors--
}

func (rt *Runtime) releaseProcessor(w *worker) {
	if w.processor != nil {
		w.processor.worker, w.processor = nil, nil
		rt.idleProcessors++
	}
}
