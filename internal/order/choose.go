package order

import (
	"math/bits"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// Next returns the waiting job that should start now, or nil if the Rules allow none.
// A starving job that the guard can pay for needs no leave from them.
func (s *Scheduler[T]) Next(now time.Duration) *Job[T] {
	best := s.choose(now, true)
	if j := s.nextStarved(now); j != nil && s.starvation.affords(j.Length) {
		return j
	}
	return best
}

// Best returns the most urgent waiting job, whether or not it may start.
func (s *Scheduler[T]) Best(now time.Duration) *Job[T] { return s.choose(now, false) }

// choose returns the most urgent job of the tenants that are not ahead of their share.
func (s *Scheduler[T]) choose(now time.Duration, mustStart bool) *Job[T] {
	switch tenants := s.tenants.waiting; len(tenants) {
	case 0:
		return nil
	case 1:
		return s.bestOf(tenants[0], now, mustStart).job
	}
	r := &s.tenants.tree
	r.update(now)
	q := search[T]{scheduler: s, now: now, mustStart: mustStart, bands: allBands}
	if mustStart && len(s.tenants.waiting) > fewTenants {
		q.bands = s.startable(r.root.all.bands, now)
	}
	// Where those furthest behind have nothing that may start, the next have their turn.
	for q.above = -policy.Never; ; q.above = q.upTo {
		least := r.leastAbove(q.above)
		if least == policy.Never {
			return nil
		}
		q.upTo = least + fairWithin
		if q.visit(r.root); q.best.job != nil || !s.rules.BandMayStart(0, now) && !s.rules.BandMayStart(policy.Unheld, now) {
			return q.best.job
		}
	}
}

// startable returns those of a set of bands whose jobs may start.
func (s *Scheduler[T]) startable(set uint32, now time.Duration) (may uint32) {
	for set &= 1<<policy.Bands - 1; set != 0; set &= set - 1 {
		if b := bits.TrailingZeros32(set); s.rules.BandMayStart(policy.Band(b), now) {
			may |= 1 << b
		}
	}
	return may
}

// A search is for the most urgent job of the tenants whose service is in a range.
type search[T any] struct {
	scheduler   *Scheduler[T]
	now         time.Duration
	above, upTo time.Duration
	mustStart   bool
	bands       uint32 // no others are worth looking for
	best        entry[T]
}

func (q *search[T]) mayGain(o *bound) bool {
	return o.bands&q.bands != 0 && (q.best.job == nil || o.earliest(q.now).before(q.best.rank))
}

// visit searches a subtree, the most promising part first.
func (q *search[T]) visit(t *tenant[T]) {
	if t == nil || !q.mayGain(&t.all) {
		return
	}
	switch {
	case t.at.key <= q.above:
		q.visit(t.right)
	case t.at.key > q.upTo:
		q.visit(t.left)
	default:
		first, second := t.left, t.right
		if first == nil || second != nil && second.all.earliest(q.now).before(first.all.earliest(q.now)) {
			first, second = second, first
		}
		if t.own.earliest(q.now) != t.all.earliest(q.now) {
			q.visit(first)
			first = nil
		}
		if q.mayGain(&t.own) {
			q.best = sooner(q.best, q.scheduler.bestOf(t, q.now, q.mustStart))
			t.own = t.bound(q.now)
		}
		q.visit(first)
		q.visit(second)
	}
	t.rebound()
}

func sooner[T any](a, b entry[T]) entry[T] {
	if a.job == nil || b.job != nil && b.before(a.rank) {
		return b
	}
	return a
}

func (s *Scheduler[T]) bestOf(t *tenant[T], now time.Duration, mustStart bool) (best entry[T]) {
	for _, g := range t.groups {
		if g.occupied == 0 || mustStart && !g.hasQuota() {
			continue
		}
		s.rankMeasured(g, now)
		for set := g.occupied; set != 0; set &= set - 1 {
			b := policy.Band(bits.TrailingZeros32(set))
			head := g.queues[b].head(now)
			head.key = g.weighted(head.key, now)
			if (best.job == nil || head.before(best.rank)) && (!mustStart || s.rules.MayStart(head.job.Owner, now)) {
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
	return now + time.Duration(min(float64(key-now)/g.weight, float64(policy.Never/2)))
}

// rankMeasured gives jobs that queued on a guess the length learned since.
func (s *Scheduler[T]) rankMeasured(g *group[T], now time.Duration) {
	for g.occupied&(1<<policy.Unmeasured) != 0 {
		j := g.queues[policy.Unmeasured].Peek(now)
		length, ok := s.rules.Measured(j.Owner)
		if !ok {
			return
		}
		s.Update(j, func() { j.Length, j.Band = length, policy.BandOf(length) })
	}
}
