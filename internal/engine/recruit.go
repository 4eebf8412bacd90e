package engine

import (
	"slices"
	"time"

	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/recruit"
)

// A share is a stage's part in the division of the workers. A flow's exit has
// no pool: callbacks take any idle worker.
type share struct {
	pool *recruit.Pool

	// held is the lanes that have work to start, while the recruiter refuses the
	// stage a worker. They come back one at a time, so that a refusal costs the
	// same however many partitions wait.
	held      order.Queue[*lane]
	isHolding bool        // the stage is in Runtime.holding
	guard     order.Guard // of held

	resumers []resumer // oldest first

	feeder *stage // the latest whose handlers were seen to use a flow that starts here
}

func (rt *Runtime) mayStartWorker() bool { return rt.busy < rt.config.Workers }

// refuses reports whether a worker is idle, but not for s.
func (rt *Runtime) refuses(s *stage) bool {
	idle := rt.config.Workers - rt.busy
	return !rt.recruiter.Plenty(idle) && idle > 0 && !s.exit && !rt.recruiter.Allows(s.pool, idle, rt.now)
}

// mayRecall reports whether s, which has work set aside, may have a worker. If
// not, it sees that the question is asked again once time could change the answer.
func (rt *Runtime) mayRecall(s *stage) bool {
	if rt.refuses(s) {
		rt.setAlarm(rt.recruiter.Wake())
		return false
	}
	return rt.mayStartWorker()
}

// count makes a worker count against Workers, and as its stage's.
func (rt *Runtime) count(w *worker) {
	if w.counted {
		return
	}
	w.counted = true
	rt.busy++
	if s := w.lane.stage; s.exit {
		rt.busyInCallbacks++
	} else {
		rt.recruiter.Start(s.pool, &w.tenure, rt.now)
	}
}

// uncount undoes count. succeeded says that the worker's cohort has ended well.
func (rt *Runtime) uncount(w *worker, succeeded bool) {
	if !w.counted {
		return
	}
	w.counted = false
	rt.busy--
	if s := w.lane.stage; s.exit {
		rt.busyInCallbacks--
	} else {
		rt.recruiter.Stop(s.pool, &w.tenure, rt.now, succeeded)
	}
}

// holdBack sets a lane aside, with the urgency that it has, until recall.
func (rt *Runtime) holdBack(l *lane) {
	s := l.stage
	rt.unready(l)
	l.readyIn = &s.held
	s.held.Push(&l.urgency)
	if !s.isHolding {
		s.isHolding = true
		rt.tellHeldBack(s)
		rt.holding = append(rt.holding, s)
	}
}

// recall sees that each stage which may have a worker again has a ready lane.
func (rt *Runtime) recall() {
	rt.holding = slices.DeleteFunc(rt.holding, func(s *stage) bool {
		if s.held.Len() > 0 && len(s.ready) == 0 && rt.mayRecall(s) {
			l := s.nextHeld(rt.now)
			rt.unready(l)
			rt.makeReady(l)
		}
		s.isHolding = s.held.Len() > 0
		return !s.isHolding
	})
}

// nextHeld returns the most urgent held lane or, now and then, the one longest overdue.
func (s *stage) nextHeld(now time.Duration) *lane {
	next := s.held.Peek(now)
	if s.guard.GivesTurn() {
		if late := s.held.LongestLate(); late != nil && late.Starving(now) {
			next = late
		}
	}
	return next.Owner
}

// noteQueued starts the wait that the dance and a Tracer go by.
func (rt *Runtime) noteQueued(ops []*op) {
	for _, o := range ops {
		if o.page.queued == nil {
			o.page.queued = new(column[time.Duration])
		}
		o.page.queued[o.index] = rt.now
	}
}

// dance reports how long the operations that start at s have waited for it.
func (rt *Runtime) dance(s *stage, ops []*op) {
	for _, o := range ops {
		if from := o.upstream(); from != nil && !s.exit {
			quota, upstreamQuota := s.pool.Quota(), from.pool.Quota()
			rt.recruiter.Waited(s.pool, from.pool, rt.now-o.page.queued[o.index])
			rt.tellQuota(s, quota)
			rt.tellQuota(from, upstreamQuota)
		}
	}
}

// upstream returns the stage that an operation came from, or nil.
func (o *op) upstream() *stage {
	switch {
	case o.pos > 0:
		return o.flow().stages[o.pos-1]
	case o.is(isNested | fromHandler):
		return o.step().stage.feeder
	}
	return nil
}
