package order

import (
	"math/bits"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// starvation is a Scheduler's Guard, and what it needs to pick the job to spend it on.
type starvation[T any] struct {
	Guard
	served [policy.Bands]time.Duration // when a job of each band last left the queue without the guard's help
	from   int                         // the first of the waiting tenants to look at, if there are many
	tenant *tenant[T]                  // whose job was last found starving
}

// getsTurns looks at the bands on either side too, as a learned length wanders.
func (g *starvation[T]) getsTurns(b policy.Band, now time.Duration) bool {
	return now-slices.Max(g.served[max(b, 1)-1:b+2]) < StarvingAfter
}

// Starving reports whether some job is earning credit with the guard.
func (s *Scheduler[T]) Starving() bool { return s.starvation.credit > 0 }

// Chosen notes that a waiting job, or a part of it, is about to start. It reports
// whether the guard has paid for that.
func (s *Scheduler[T]) Chosen(j *Job[T], now time.Duration) (paid bool) {
	if j == s.mostStarved(now) && s.starvation.spend(j.Length) {
		return true
	}
	s.starvation.served[s.rules.UsualBand(j.Owner)] = now
	return false
}

// Refund settles up for a job that the guard paid for, and whose length was not as expected.
func (s *Scheduler[T]) Refund(unused time.Duration) {
	s.starvation.credit = max(s.starvation.credit+unused, 0)
}

// mostStarved returns the starving job that most needs the guard, or nil. Of many
// tenants it looks at only a few, and at the one that had that job last time.
func (s *Scheduler[T]) mostStarved(now time.Duration) (worst *Job[T]) {
	if s.unguarded {
		return nil
	}
	tenants := s.tenants.waiting
	if len(tenants) > fewTenants {
		if t := s.starvation.tenant; t != nil {
			worst = s.mostStarvedOf(t, nil, now)
		}
		from := min(s.starvation.from, len(tenants)-fewTenants)
		tenants = tenants[from : from+fewTenants]
	}
	for _, t := range tenants {
		worst = s.mostStarvedOf(t, worst, now)
	}
	return worst
}

// nextStarved is mostStarved, with the next few tenants in turn.
func (s *Scheduler[T]) nextStarved(now time.Duration) *Job[T] {
	g := &s.starvation
	if g.from += fewTenants; g.from >= len(s.tenants.waiting) {
		g.from = 0
	}
	j := s.mostStarved(now)
	if j != nil {
		g.tenant = j.group.tenant
	}
	return j
}

// mostStarvedOf returns one of t's jobs if it starves worse than worst, and otherwise that.
func (s *Scheduler[T]) mostStarvedOf(t *tenant[T], worst *Job[T], now time.Duration) *Job[T] {
	for _, g := range t.groups {
		for set := g.occupied; set != 0 && g.hasQuota(); set &= set - 1 {
			j := g.queues[bits.TrailingZeros32(set)].LongestLate()
			if j != nil && j.Starving(now) && (worst == nil || s.starvesWorse(j, worst, now)) {
				worst = j
			}
		}
	}
	return worst
}

// starvesWorse reports whether j needs the guard more than k. A length that gets no
// turns comes before one that does, and much longer work before shorter, unless
// that has waited far longer: ASETS serves short work as soon as it can.
func (s *Scheduler[T]) starvesWorse(j, k *Job[T], now time.Duration) bool {
	const farLonger = 15 * StarvingAfter
	jBand, kBand := s.rules.UsualBand(j.Owner), s.rules.UsualBand(k.Owner)
	jTurns, kTurns := s.starvation.getsTurns(jBand, now), s.starvation.getsTurns(kBand, now)
	apart := int(jBand) - int(kBand)
	switch {
	case jTurns != kTurns:
		return kTurns
	case max(apart, -apart) >= policy.Gap && (j.Target-k.Target).Abs() < farLonger:
		return apart > 0
	}
	return j.Target < k.Target
}
