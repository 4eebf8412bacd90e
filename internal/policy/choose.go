package policy

import (
	"math/bits"
	"time"
)

// Peek returns the waiting job that should start now, or nil if none may.
func (a *Admitter[T]) Peek(now time.Duration) *Job[T] {
	a.crowd.keptUntil, a.peeked = 0, now
	if a.waiting == 0 || a.running >= a.limit {
		return nil
	}
	if a.finder.level > 0 {
		a.unstall(now)
	}
	if now >= a.longStallsAt() {
		a.long.forget()
	}
	best := a.choose(now, true)
	if j := a.nextStarving(now); j != nil && a.guard.affords(j.Length) && a.running < a.ceiling {
		return j
	}
	return best
}

// Best returns the most urgent waiting job, whether or not it may start.
func (a *Admitter[T]) Best(now time.Duration) *Job[T] { return a.choose(now, false) }

// choose returns the most urgent job of the tenants that are not ahead of their share.
func (a *Admitter[T]) choose(now time.Duration, mustStart bool) *Job[T] {
	switch tenants := a.shares.waiting; len(tenants) {
	case 0:
		return nil
	case 1:
		return a.bestOf(tenants[0], now, mustStart).job
	}
	r := &a.shares.roster
	r.update(now)
	s := search[T]{a: a, now: now, mustStart: mustStart, bands: allBands}
	if mustStart && len(a.shares.waiting) > fewTenants {
		s.bands = a.startable(r.root.all.bands, now)
	}
	// Where those furthest behind have nothing that may start, the next have their turn.
	for s.above = -Never; ; s.above = s.upTo {
		least := r.leastAbove(s.above)
		if least == Never {
			return nil
		}
		s.upTo = least + fairWithin
		if s.visit(r.root); s.best.job != nil || !a.mayStart(0, now) && !a.mayStart(free, now) {
			return s.best.job
		}
	}
}

// startable returns those of a set of bands whose jobs may start.
func (a *Admitter[T]) startable(set uint32, now time.Duration) (may uint32) {
	for set &= 1<<bands - 1; set != 0; set &= set - 1 {
		if b := bits.TrailingZeros32(set); a.mayStart(band(b), now) {
			may |= 1 << b
		}
	}
	return may
}

// A search is for the most urgent job of the tenants whose service is in a range.
type search[T any] struct {
	a           *Admitter[T]
	now         time.Duration
	above, upTo time.Duration
	mustStart   bool
	bands       uint32 // no others are worth looking for
	best        entry[T]
}

func (s *search[T]) mayGain(o *outlook) bool {
	return o.bands&s.bands != 0 && (s.best.job == nil || o.soonest(s.now).before(s.best.rank))
}

// visit searches a subtree, the most promising part first.
func (s *search[T]) visit(t *tenant[T]) {
	if t == nil || !s.mayGain(&t.all) {
		return
	}
	switch {
	case t.at.key <= s.above:
		s.visit(t.right)
	case t.at.key > s.upTo:
		s.visit(t.left)
	default:
		first, second := t.left, t.right
		if first == nil || second != nil && second.all.soonest(s.now).before(first.all.soonest(s.now)) {
			first, second = second, first
		}
		if t.own.soonest(s.now) != t.all.soonest(s.now) {
			s.visit(first)
			first = nil
		}
		if s.mayGain(&t.own) {
			s.best = sooner(s.best, s.a.bestOf(t, s.now, s.mustStart))
			t.own = t.outlook(s.now)
		}
		s.visit(first)
		s.visit(second)
	}
	t.summed()
}

func sooner[T any](a, b entry[T]) entry[T] {
	if a.job == nil || b.job != nil && b.before(a.rank) {
		return b
	}
	return a
}

func (a *Admitter[T]) bestOf(t *tenant[T], now time.Duration, mustStart bool) (best entry[T]) {
	for _, g := range t.groups {
		if g.occupied == 0 || mustStart && !g.hasQuota() {
			continue
		}
		a.rankMeasured(g, now)
		for set := g.occupied; set != 0; set &= set - 1 {
			b := band(bits.TrailingZeros32(set))
			head := g.queues[b].head(now)
			head.key = g.weighted(head.key, now)
			if (best.job == nil || head.before(best.rank)) && (!mustStart || a.mayPass(head.job, now)) {
				best = head
			}
		}
	}
	return best
}

// weighted applies the weighted rule to a key: the least max(slack, length) / weight goes first.
func (g *group[T]) weighted(key, now time.Duration) time.Duration {
	if g.weight == 1 {
		return key
	}
	return now + time.Duration(min(float64(key-now)/g.weight, float64(Never/2)))
}

// rankMeasured gives jobs that queued on a guess the length learned since.
func (a *Admitter[T]) rankMeasured(g *group[T], now time.Duration) {
	for g.occupied&(1<<unmeasured) != 0 {
		j := g.queues[unmeasured].Peek(now)
		if !j.Class.Measured() {
			return
		}
		seq := g.queues[unmeasured].seq(j)
		a.pull(j)
		j.Length = j.Class.Length()
		j.band = bandOf(j.Length)
		a.push(j, seq)
	}
}
