package engine

import (
	"slices"
	"time"
)

const (
	// cohortBudget is about the longest that a cohort should run. It is long
	// enough to fill a cache, and short beside any target.
	cohortBudget = 500 * time.Microsecond
	// lifoFrom is the cohort size from which the first results are colder than the last.
	lifoFrom = 64
	// maxOtherTenants is how many of their parcels a batch looks past for more of its own tenant's.
	maxOtherTenants = 32
)

// take fills a worker's cohort with the most urgent operations of a ready lane.
// The cohort may come out empty, if they all turn out to wait for their keys.
func (l *lane) take(w *worker) {
	rt := l.rt
	head := l.admitter.Next(rt.now)
	if head == nil {
		// Time alone can undo what made the lane ready, but not use up its limit.
		head = l.admitter.Best(rt.now)
	}
	l.admitter.Split(head, &w.slot, rt.now)
	most, budget := l.cohortSize(l.waiting), rt.budget()
	var otherTenants []*parcel
	for p := head.Owner; ; {
		p = p.due()
		if len(w.ops) > 0 && l.style == batchStyle && !l.mayShareBatch(w.ops[0], p.first()) {
			if p.inLine || len(otherTenants) == maxOtherTenants {
				break
			}
			l.admitter.Withdraw(&p.job)
			otherTenants = append(otherTenants, p)
		} else {
			n := most - len(w.ops)
			if cost := l.cost(p); cost > 0 {
				if n = min(n, int(budget/cost)); n == 0 && len(w.ops) > 0 {
					break
				}
				n = max(n, 1)
				budget -= cost * time.Duration(l.takeFrom(p, w, n))
			} else {
				l.takeFrom(p, w, n)
			}
		}
		next := l.admitter.Best(rt.now)
		if next == nil || len(w.ops) >= most || budget <= 0 {
			break
		}
		p = next.Owner
	}
	for _, p := range otherTenants {
		l.admitter.Enqueue(&p.job, rt.now)
	}
	l.touch()
}

// due returns the parcel to take from when p is the most urgent: p itself, or
// the Sends that must go before it, which so inherit its urgency.
func (p *parcel) due() *parcel {
	if first := p.line.first; first != nil && (p.inLine || p.first().follows(first)) {
		return first
	}
	return p
}

// follows reports whether o, which is not in line, must wait for a parcel that is.
func (o *op) follows(sends *parcel) bool {
	return o.seq > sends.first().seq && o.place == inLane && o.join == nil
}

// takeFrom moves up to n operations from p to the worker, and says how many.
func (l *lane) takeFrom(p *parcel, w *worker, n int) int {
	ops := p.ops[p.head:]
	ops = ops[:min(n, len(ops))]
	if len(l.parcels) > 1 {
		ops = ops[:p.leading(ops)]
	}
	if len(l.holds) == 0 {
		w.ops = append(w.ops, ops...)
	} else {
		for _, o := range ops {
			if !l.queueForKey(o) {
				w.ops = append(w.ops, o)
			}
		}
	}
	clear(ops)
	l.addWaiting(-len(ops))
	if p.head += len(ops); p.head == len(p.ops) {
		l.drop(p)
	} else if o := p.first(); !p.mixed {
		l.admitter.Rerank(&p.job, o.target, o.remaining())
	}
	return len(ops)
}

// leading returns how many of ops, the parcel's first, no other parcel's belong between.
func (p *parcel) leading(ops []*op) int {
	sends := p.line.first
	if p.inLine {
		sends = nil
	}
	until := ops[0].target + sameTarget
	if p.mixed || sends == nil && p.top <= until {
		return len(ops)
	}
	for i, o := range ops[1:] {
		if o.target > until || sends != nil && o.follows(sends) {
			return i + 1
		}
	}
	return len(ops)
}

// cohortSize returns the most operations to run at once, out of those on offer.
func (l *lane) cohortSize(offered int) int {
	s := l.stage
	switch {
	case l.style == batchStyle:
		return s.config.MaxCohort
	case !s.fast():
		return 1
	}
	most := min(s.config.MaxCohort, s.cohortLimit)
	if idle := l.rt.idleProcessors; idle > 0 && offered > 1 && !s.serial() {
		// Leave idle processors their share, if it is worth waking them for.
		most = min(most, max((offered+idle)/(idle+1), int(cohortBudget/2/s.perCall.Value())))
	}
	return most
}

// cost returns what each of a parcel's operations adds to a cohort's time. It
// is zero for a batch, where the cost is mostly that of the call.
func (l *lane) cost(p *parcel) time.Duration {
	s := l.stage
	switch {
	case l.style == batchStyle:
		return 0
	case l.style == stepsStyle || s.exit:
		return s.perCall.Value()
	}
	o := p.first()
	class, length := o.labels.Kind()
	return max(s.length(class), length/time.Duration(len(o.flow().stages)))
}

func (l *lane) mayShareBatch(a, b *op) bool {
	return l.stage.config.MixTenants || a.labels.Tenant() == b.labels.Tenant()
}

// budget returns how long a cohort may run without making other work late.
func (rt *Runtime) budget() time.Duration {
	if other := rt.swept.Peek(rt.now); other != nil {
		if slack := other.Target - other.Length - rt.now; slack > 0 {
			return min(cohortBudget, max(slack, fastBelow))
		}
	}
	return cohortBudget
}

// carry makes the arrivals the worker's next cohort, with no wait in a lane, if
// they are all for one idle lane. So results stay on their processor.
func (rt *Runtime) carry(w *worker) *lane {
	ops := rt.arrivals
	head := ops[0]
	l := head.lane()
	s := l.stage
	if !s.fast() || l.waiting > 0 || len(l.holds) > 0 || s.config.MinCohort > 0 ||
		l.admitter.Running() >= l.admitter.Level() || !w.processor.mayRun(l) {
		return nil
	}
	if s.isHolding || rt.recruiter.Dances() || rt.refuses(s) {
		return nil
	}
	if n := len(ops); n > 1 {
		if n > l.cohortSize(n) || l.style != batchStyle && time.Duration(n)*s.perCall.Value() > cohortBudget {
			return nil
		}
		all, ok := rt.row.traits, rt.row.n == n && l.style != batchStyle
		if !ok {
			if all, ok = l.alike(ops); !ok {
				return nil
			}
		}
		if head.pos == 0 && all&(hasTarget|hasDeadline) != 0 && !inTargetOrder(ops) {
			return nil // no lane has put them in order yet
		}
		if n >= lifoFrom && head.pos > 0 && all&(hasTarget|hasDeadline) == 0 &&
			!head.step().inOrder && !s.serial() && l.style == eachStyle {
			slices.Reverse(ops)
		}
	}
	w.ops, rt.arrivals, rt.row = ops, w.ops, row{}
	w.slot.Class = nil
	l.admitter.Start(&w.slot, rt.now)
	return l
}

// alike reports whether ops can be one cohort in l, and returns the traits of any of them.
func (l *lane) alike(ops []*op) (all traits, ok bool) {
	head := ops[0]
	for _, o := range ops {
		if o.page.flow != head.page.flow || o.pos != head.pos || o.partition != head.partition ||
			l.style == batchStyle && !l.mayShareBatch(head, o) {
			return 0, false
		}
		all |= o.traits
	}
	return all, true
}

func inTargetOrder(ops []*op) bool {
	top := ops[0].target
	for _, o := range ops {
		if o.target < top-sameTarget {
			return false
		}
		top = max(top, o.target)
	}
	return true
}
