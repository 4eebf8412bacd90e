package engine

import (
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// cohortBudget is about the longest that a cohort should run. It is long
	// enough to fill a cache, and short beside any target.
	cohortBudget = 500 * time.Microsecond
	// maxOtherTenants is how many of their parcels a batch looks past for more of its own tenant's.
	maxOtherTenants = 32
)

// startAtOnce makes c a worker's cohort with no wait in a lane, if nothing else at the stage could go first.
func (s *stage) startAtOnce(w *worker, c *chunk, carried bool) bool {
	l := s.laneOf(c.items[0].key)
	switch {
	case s.ready.Len()+l.waiting+len(l.holds)+s.config.MinCohort > 0 || l.running >= s.config.Limit || l.hasLevel():
		return false
	case c.len() > 1 && (c.len() > l.cohortSize(c.items[0].op) || l.separatesTenants(c)):
		return false
	case len(s.lanes) > 1 && slices.ContainsFunc(c.items, func(it item) bool { return s.laneOf(it.key) != l }):
		return false
	case !s.mayTakeWorker(carried) || !s.equip(w, l):
		return false
	}
	s.begin(w, l, c)
	return true
}

// start gives a worker the stage's most urgent cohort, if the stage may have it without asking dispatch.
func (s *stage) start(w *worker, carried bool) bool {
	if s.ready.Len() == 0 {
		return false
	}
	if s.mayTakeWorker(carried) && s.startCohort(w) {
		return true
	}
	s.setWanting(!s.uncounted)
	return false
}

// startCohort is start, once the stage has leave.
func (s *stage) startCohort(w *worker) bool {
	for s.ready.Len() > 0 {
		l := s.nextLane()
		if !s.equip(w, l) {
			// Where each partition has its own processor, another's may be idle.
			i := slices.IndexFunc(s.lanes, func(l *lane) bool { return s.config.NoBalance && l.isReady && s.equip(w, l) })
			if i < 0 {
				return false
			}
			l = s.lanes[i]
		}
		c := l.take(w)
		if c != nil {
			s.begin(w, l, c)
		} else { // they all wait for their keys
			l.leave(w, policy.Void)
			s.unequip(w, false)
		}
		if l.review(); c != nil {
			return true
		}
	}
	return false
}

// nextLane returns the most urgent ready lane or, now and then, the one longest overdue.
func (s *stage) nextLane() *lane {
	next := s.ready.Peek(s.now)
	if s.ready.Len() > 1 && s.guard.GivesTurn() {
		if late := s.ready.LongestLate(); late != nil && late.Starving(s.now) {
			next = late
		}
	}
	return next.Owner
}

// formsCohorts reports whether operations run back to back. A serial lane's would not run side by side anyway.
func (l *lane) formsCohorts() bool {
	s := l.stage
	return s.fast() || s.keepsOrder() && 0 < s.perCall() && s.perCall() < cohortBudget/2
}

// cohortSize returns the most operations like o to run at once.
func (l *lane) cohortSize(o *op) int {
	s := l.stage
	switch {
	case l.style == batchStyle:
		return s.config.MaxCohort
	case !l.formsCohorts() || !s.fast() && !o.is(isSend):
		return 1
	}
	_, given := o.labels.Kind()
	if s.exit {
		given = 0
	}
	return min(max(int(cohortBudget/max(s.perCall(), given)), 1), s.config.MaxCohort)
}

// take removes a cohort from a ready lane. It is one chunk, or for a batch a list of them.
func (l *lane) take(w *worker) *chunk {
	now, p := l.stage.now, l.parcels.First()
	if l.ranked {
		head := l.admitter.Next(now)
		if head == nil { // time alone can undo what made the lane ready, but not use up its limit
			head = l.admitter.Best(now)
		}
		l.admitter.Split(head, &w.slot, now)
		p = head.Owner
		l.tellDeadline(w, p)
	}
	var taken queue
	var otherTenants []*parcel
	for p = p.due(); ; p = p.due() {
		most := l.cohortSize(p.front().op)
		if taken.n >= most || taken.n > 0 && l.style != batchStyle && p.first.tag != taken.first.tag {
			break
		}
		if taken.n == 0 || l.mayShareBatch(taken.front().op, p.front().op) {
			l.takeFrom(p, &taken, most-taken.n)
		} else if p.inLine || len(otherTenants) == maxOtherTenants {
			break
		} else {
			l.admitter.Withdraw(&p.job)
			otherTenants = append(otherTenants, p)
		}
		if l.count == len(otherTenants) || taken.n >= most {
			break
		}
		if p = l.parcels.First(); l.ranked {
			p = l.admitter.Best(now).Owner
		}
	}
	for _, p := range otherTenants {
		l.admitter.Enqueue(&p.job, now)
	}
	if taken.n > 0 && l.style != batchStyle {
		return taken.pop(taken.n)
	}
	return taken.first
}

// tellDeadline lets the admitter see when a crowd in the back end makes calls time out.
func (l *lane) tellDeadline(w *worker, p *parcel) {
	s, o := l.stage, p.front().op
	deadline, timeout := o.deadline, o.deadline-o.arrived
	if p.first.step.regardless(o) {
		deadline = policy.Never
	}
	if limit := s.config.Timeout; limit > 0 && limit < deadline-s.now {
		deadline, timeout = s.now+limit, limit
	}
	l.admitter.SetDeadline(&w.slot, deadline, timeout, l.waiting, s.now)
}

func (l *lane) mayShareBatch(a, b *op) bool {
	return l.style != batchStyle || l.stage.config.MixTenants || a.labels.Tenant() == b.labels.Tenant()
}

// due returns the parcel to take from when p is the most urgent: p itself, or
// the Sends that must go before it, which so inherit its urgency.
func (p *parcel) due() *parcel {
	if first := p.line.sends.First(); first != nil && (p.inLine || p.state == fresh && p.front().seq > first.front().seq) {
		return first
	}
	return p
}

// takeFrom moves up to n operations of p to a cohort.
func (l *lane) takeFrom(p *parcel, taken *queue, n int) {
	if l.count > 1 && n > 1 {
		n = p.leading(n)
	}
	c := p.pop(n)
	l.addWaiting(-c.len())
	l.shrink(p)
	if len(l.holds) > 0 && c.state == fresh {
		l.queueForKeys(c)
	}
	if c.len() > 0 {
		taken.link(c)
	} else {
		c.release()
	}
}

// leading returns how many of the parcel's first n operations no other parcel's belong between.
func (p *parcel) leading(n int) int {
	sends, until := p.line.sends.First(), p.front().op.target+sameTarget
	if p.inLine || p.state != fresh {
		sends = nil
	}
	items := p.first.items[p.first.head:]
	items = items[:min(n, len(items))]
	for i, it := range items[1:] {
		if !p.mixed && it.op.target > until || sends != nil && it.seq > sends.front().seq {
			return i + 1
		}
	}
	return len(items)
}
