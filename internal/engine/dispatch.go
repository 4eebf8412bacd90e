package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/recruit"
)

// While workers are plentiful, a stage takes one with an atomic count. When it cannot be sure
// that it may, it becomes wanting, and dispatch decides between the stages under the runtime's lock.

func (rt *Runtime) idle() int { return rt.config.Workers - int(rt.busy.Load()) }

func (rt *Runtime) hasPlenty() bool { return rt.recruiter.Plenty(rt.idle() - int(rt.promised.Load())) }

func (s *stage) setWanting(on bool) {
	if on && !s.wanting {
		s.rt.wanting.Add(1)
	} else if s.wanting && !on {
		s.rt.wanting.Add(-1)
	}
	s.wanting = on
}

// mayTakeWorker reports whether the stage surely may have a worker.
func (s *stage) mayTakeWorker(outOfTurn bool) bool {
	rt := s.rt
	if s.uncounted {
		return true
	}
	others := rt.wanting.Load()
	if s.wanting {
		others--
	}
	return (others == 0 || outOfTurn) && len(s.resumers) == 0 && rt.recruiter.Surely(s.pool, rt.idle()-int(rt.promised.Load()), s.now)
}

// claimWorker counts one more against Workers, if one is idle.
func (rt *Runtime) claimWorker() bool {
	for {
		n := rt.busy.Load()
		if int(n) >= rt.config.Workers {
			return false
		}
		if rt.busy.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// equip counts a worker as the stage's, and gives it a processor if l needs one. It fails if either is lacking.
func (s *stage) equip(w *worker, l *lane) bool {
	if s.uncounted {
		return true
	}
	c := &s.config
	if (len(c.Processors) > 0 || c.NoBalance || s.rt.bounded && s.fast() && s.suspect == 0) && !l.claimProcessor(w) {
		return false
	}
	if !s.rt.claimWorker() {
		s.rt.releaseProcessor(w)
		return false
	}
	s.countWorker(w)
	return true
}

// countWorker follows claimWorker.
func (s *stage) countWorker(w *worker) {
	w.counted = true
	s.pool.Start(&w.tenure, s.now)
}

// unequip undoes equip. succeeded says that the worker's cohort has ended well.
func (s *stage) unequip(w *worker, succeeded bool) {
	if s.rt.releaseProcessor(w); w.counted {
		w.counted = false
		s.pool.Stop(&w.tenure, s.now, succeeded)
		s.rt.busy.Add(-1)
	}
}

// claimProcessor tries the processor that the lane was dealt to, and then any other that it may use.
func (l *lane) claimProcessor(w *worker) bool {
	c, all := &l.stage.config, l.stage.rt.processors
	choices := cmp.Or(len(c.Processors), len(all))
	for try := range choices {
		p := (l.index + try) % choices
		if len(c.Processors) > 0 {
			p = c.Processors[p]
		}
		if !all[p].Load() && !all[p].Swap(true) {
			w.processor = p
			return true
		}
		if c.NoBalance {
			break
		}
	}
	return false
}

func (rt *Runtime) releaseProcessor(w *worker) {
	if w.processor != noProcessor {
		rt.processors[w.processor].Store(false)
		w.processor = noProcessor
	}
}

// A bid is a stage's claim on an idle worker. The earliest goes first.
type bid struct {
	stage    *stage
	due      time.Duration
	starving bool
}

// dispatch gives idle workers to the stages that want them. It follows whatever
// frees a worker or makes a stage want one, once no lock is held.
// One goroutine does that for all who ask meanwhile, so that they do not queue for the runtime's lock.
func (rt *Runtime) dispatch() {
	if rt.wanting.Load() == 0 || rt.idle() <= 0 || rt.dispatches.Add(1) > 1 {
		return
	}
	if rt.grantWorkers(); rt.dispatches.Add(-1) == 0 {
		return
	}
	go func() { // the caller has work of its own
		for asked := rt.dispatches.Load(); asked > 0; asked = rt.dispatches.Add(-asked) {
			rt.grantWorkers()
		}
	}()
}

func (rt *Runtime) grantWorkers() {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for idle := rt.idle(); idle > 0 && rt.wanting.Load() > 0; idle = rt.idle() {
		now, bids := rt.clock.Now(), rt.bids[:0]
		var demand recruit.Demand
		for _, s := range rt.stages {
			s.lock(now)
			if demand.Add(s.pool, s.now); s.wanting {
				bids = append(bids, s.bid())
			}
			s.mu.Unlock()
		}
		if rt.bids = bids; len(bids) > 1 && rt.guard.GivesTurn() {
			for i := range bids {
				if b := &bids[i]; b.starving { // so that endless short work elsewhere cannot starve it
					b.due = b.stage.granted - policy.Never/2
				}
			}
		}
		slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(a.due, b.due) })
		if !slices.ContainsFunc(bids, func(b bid) bool { return b.stage.grant(idle, demand, now) }) {
			if at := demand.Wake(now); at != policy.Never && !rt.recruiter.Dances() {
				rt.setTimer(&rt.retry, at, rt.dispatch)
			}
			return
		}
	}
}

func (s *stage) bid() bid {
	if len(s.resumers) > 0 { // they go before new work, oldest first
		return bid{stage: s, due: s.resumers[0].since - policy.Never}
	}
	head := s.ready.Peek(s.now)
	if head != nil && head.Owner.count > 1 {
		head.Owner.review() // time alone changes which of its parcels is the most urgent
		head = s.ready.Peek(s.now)
	}
	if head == nil {
		return bid{stage: s, due: policy.Never}
	}
	return bid{s, max(head.Target, s.now+head.Length), head.Starving(s.now)}
}

// grant gives the stage one of the idle workers, if the recruiter allows that and it can use one.
func (s *stage) grant(idle int, demand recruit.Demand, now time.Duration) (granted bool) {
	rt := s.rt
	s.lock(now)
	defer s.unlock()
	if idle = min(idle, rt.idle()); !rt.recruiter.Allows(s.pool, idle, demand, s.now) {
		s.tellHeldBack(idle)
		return false
	}
	if len(s.resumers) > 0 {
		return s.resumeNext()
	}
	w := rt.newWorker(s)
	if !s.startCohort(w) {
		w.home = nil
		rt.spareWorkers.Put(w)
		return false
	}
	s.granted = now
	rt.goroutines.Add(1)
	go w.work()
	return true
}

// dance reports how long a cohort's operations have waited for the stage. Under the
// dance every cohort starts by dispatch, so the runtime's lock is held.
func (s *stage) dance(c *chunk) {
	for _, it := range c.items {
		from := s.feeder
		if c.step.pos > 0 {
			from = c.step.flow.stages[c.step.pos-1]
		} else if from == nil || !it.op.is(isNested|fromHandler) {
			continue
		}
		quota, upstreamQuota := s.pool.Quota(), from.pool.Quota()
		s.rt.recruiter.Waited(s.pool, from.pool, s.now-c.queued)
		s.tellQuota(quota, s.now)
		from.tellQuota(upstreamQuota, s.now)
	}
}
