package stage

import (
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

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

// touch notes that a lane has changed. It is reviewed before the next choice.
func (l *lane) touch() {
	if !l.touched {
		l.touched = true
		l.rt.touched = append(l.rt.touched, l)
	}
}

func (rt *Runtime) reviewLanes() {
	for i, l := range rt.touched {
		rt.touched[i], l.touched = nil, false
		rt.review(l)
	}
	rt.touched = rt.touched[:0]
	if len(rt.holding) > 0 {
		rt.recall()
	}
}

// touchSome has a few ready lanes reviewed, in rotation. Time alone changes
// which of a lane's parcels is the most urgent.
func (rt *Runtime) touchSome() {
	const stages, lanesEach = 4, 2
	rt.turn++
	for i := range uint(min(stages, len(rt.ready))) {
		ready := rt.ready[(rt.turn*stages+i)%uint(len(rt.ready))].ready
		for j := range uint(min(lanesEach, len(ready))) {
			if l := ready[(rt.turn*lanesEach+j)%uint(len(ready))]; len(l.parcels) > 1 {
				l.touch()
			}
		}
	}
}

// review makes a lane ready, with its head's urgency, if it has work that may start.
func (rt *Runtime) review(l *lane) {
	head := l.admitter.Peek(rt.now)
	if l.stage.config.MinCohort > 0 && rt.lingers(l) {
		head = nil
	}
	if head == nil {
		if at := l.admitter.Wake(); at != policy.Never {
			rt.reviewAt(l, at)
		}
		rt.unready(l)
		return
	}
	s := l.stage
	held := l.readyIn == &s.held
	if (held || l.readyIn == rt.queueFor(s)) && l.urgency.Target == head.Target && l.urgency.Length == head.Length {
		return
	}
	l.urgency.Target, l.urgency.Length = head.Target, head.Length
	if held || l.readyIn == nil && (s.isHolding || rt.refuses(s)) {
		rt.holdBack(l)
	} else {
		rt.makeReady(l)
	}
}

func (rt *Runtime) queueFor(s *stage) *policy.Queue[*lane] {
	if s.swept() {
		return &rt.swept
	}
	return &rt.pooled
}

// makeReady queues a lane that is not held back, by its urgency.
func (rt *Runtime) makeReady(l *lane) {
	s := l.stage
	if l.readyIn != nil {
		l.readyIn.Remove(&l.urgency)
	} else if s.ready = append(s.ready, l); len(s.ready) == 1 {
		i, _ := rt.findReady(s.id)
		rt.ready = slices.Insert(rt.ready, i, s)
	}
	l.readyIn = rt.queueFor(s)
	l.readyIn.Push(&l.urgency)
}

func (rt *Runtime) unready(l *lane) {
	s, queue := l.stage, l.readyIn
	if queue == nil {
		return
	}
	queue.Remove(&l.urgency)
	if l.readyIn = nil; queue == &s.held {
		return
	}
	i := slices.Index(s.ready, l)
	if s.ready = slices.Delete(s.ready, i, i+1); len(s.ready) == 0 {
		i, _ := rt.findReady(s.id)
		rt.ready = slices.Delete(rt.ready, i, i+1)
	}
}

func (rt *Runtime) findReady(id int) (int, bool) {
	return slices.BinarySearchFunc(rt.ready, id, func(s *stage, id int) int { return s.id - id })
}

// lingers reports whether a lane should wait for a larger cohort, and sees that it is woken.
func (rt *Runtime) lingers(l *lane) bool {
	if l.waiting == 0 {
		l.gathered = policy.Never
	} else if l.waiting >= l.stage.config.MinCohort {
		l.gathered = 0 // all of these go, though it may take several cohorts
	}
	if l.waiting == 0 || rt.now >= l.gathered || rt.phase != open {
		return false
	}
	rt.reviewAt(l, l.gathered)
	return true
}

// reviewAt has a lane reviewed by a given time, though nothing else happens to it.
func (rt *Runtime) reviewAt(l *lane, at time.Duration) {
	rt.timed[l] = struct{}{}
	rt.setAlarm(at)
}

// maxCarries bounds how many cohorts in a row go round the queues while other
// work waits. An operation that loops would otherwise keep its processor.
const maxCarries = 16

// assign gives a worker its next cohort, if there is one that it may run.
func (rt *Runtime) assign(w *worker) bool {
	if len(rt.resuming) > 0 {
		rt.resumeHandlers()
	}
	if rt.mayStartWorker() {
		rt.acquireProcessor(w)
	} else {
		rt.releaseProcessor(w)
	}
	// Its own results come first, and then new work, unless other work waits.
	if len(rt.arrivals) == 0 {
		rt.collect()
		if rt.reviewLanes(); len(rt.ready) > 0 {
			rt.lodgeArrivals()
		}
	}
	if len(rt.arrivals) > 0 && w.processor != nil && (w.carries < maxCarries || len(rt.ready)+len(rt.posted) == 0) {
		if l := rt.carry(w); l != nil {
			w.carries++
			rt.begin(w, l)
			return true
		}
	}
	w.carries = 0
	rt.collect()
	for {
		rt.lodgeArrivals()
		rt.touchSome()
		rt.reviewLanes()
		l := rt.choose(w)
		if l == nil {
			rt.releaseProcessor(w)
			return false
		}
		if rt.refuses(l.stage) {
			rt.holdBack(l)
			continue
		}
		if l.readyIn == &rt.pooled {
			rt.releaseProcessor(w)
		}
		rt.unready(l)
		if l.take(w); len(w.ops) > 0 {
			rt.begin(w, l)
			return true
		}
		l.admitter.Leave(&w.slot, rt.now, policy.Void)
		rt.acquireProcessor(w)
	}
}

// choose returns the lane that a worker should run, or nil.
func (rt *Runtime) choose(w *worker) *lane {
	if len(rt.ready) == 0 || !rt.mayStartWorker() {
		return nil
	}
	if l := rt.starvingLane(w); l != nil {
		return l
	}
	swept := rt.sweep(w)
	pooled := rt.pooled.Peek(rt.now)
	if pooled == nil || swept != nil && rt.dueAt(&swept.urgency) < rt.dueAt(pooled) {
		return swept
	}
	return pooled.Owner
}

func (rt *Runtime) dueAt(j *policy.Job[*lane]) time.Duration { return max(j.Target, rt.now+j.Length) }

// starvingLane gives one turn in every few to the lanes that are far past their
// targets, in rotation, so that endless short work elsewhere cannot starve them.
func (rt *Runtime) starvingLane(w *worker) *lane {
	if rt.turn%policy.StarvingShare != 0 {
		return nil
	}
	for _, l := range rt.ready[rt.turn/policy.StarvingShare%uint(len(rt.ready))].ready {
		if l.urgency.Target < rt.now-policy.StarvingAfter &&
			(l.readyIn == &rt.pooled || w.processor != nil && w.processor.mayRun(l)) {
			return l
		}
	}
	return nil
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
