package policy

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// StarvingAfter is how far past its target a job counts as starving.
	StarvingAfter = time.Second
	// StarvingShare is the part of all service time that starving jobs earn: about 7%.
	StarvingShare = 14
)

// A guard keeps endless short work from starving long work. While some job
// starves, all service earns credit, and the job starts once that covers its length.
type guard struct {
	credit time.Duration
	served [bands]time.Duration // when a waiting job of each band last started without it
	from   int                  // the first of the waiting tenants that it looks at, if there are many
}

func (g *guard) earn(served time.Duration, starving bool) {
	if starving {
		g.credit += served / StarvingShare
	} else {
		g.credit = 0
	}
}

// getsTurns looks at the bands on either side too, as a learned length wanders.
func (g *guard) getsTurns(b band, now time.Duration) bool {
	return now-slices.Max(g.served[max(b, 1)-1:b+2]) < StarvingAfter
}

func (g *guard) affords(length time.Duration) bool { return g.credit >= length }

// refund settles up for a job whose length was not as expected.
func (g *guard) refund(unused time.Duration) { g.credit = max(g.credit+unused, 0) }

// rescue charges the guard for part, if the job that it is of starves.
func (a *Admitter[T]) rescue(whole, part *Job[T], now time.Duration) {
	if g := &a.guard; whole == a.starving(now) && g.affords(whole.Length) {
		g.credit -= whole.Length
		part.state |= rescued
	} else {
		g.served[usualBand(whole)] = now
	}
}

// starving returns the job furthest past its target, if that is far enough. Of
// many tenants it looks at only a few, and at the hungriest so far.
func (a *Admitter[T]) starving(now time.Duration) (oldest *Job[T]) {
	if a.config.Unguarded {
		return nil
	}
	tenants := a.shares.waiting
	if len(tenants) > fewTenants {
		if t := a.shares.hungriest; t != nil {
			oldest = a.hungriestOf(t, nil, now)
		}
		from := min(a.guard.from, len(tenants)-fewTenants)
		tenants = tenants[from : from+fewTenants]
	}
	for _, t := range tenants {
		oldest = a.hungriestOf(t, oldest, now)
	}
	return oldest
}

// nextStarving is starving, with the next few tenants in turn.
func (a *Admitter[T]) nextStarving(now time.Duration) *Job[T] {
	if a.guard.from += fewTenants; a.guard.from >= len(a.shares.waiting) {
		a.guard.from = 0
	}
	j := a.starving(now)
	if j != nil {
		a.shares.hungriest = j.group.tenant
	}
	return j
}

// hungriestOf returns one of t's starving jobs if it is hungrier than oldest, and otherwise that.
func (a *Admitter[T]) hungriestOf(t *tenant[T], oldest *Job[T], now time.Duration) *Job[T] {
	for _, g := range t.groups {
		for set := g.occupied; set != 0 && g.hasQuota(); set &= set - 1 {
			j := g.queues[bits.TrailingZeros32(set)].LongestLate()
			if j != nil && j.Target < now-StarvingAfter && (oldest == nil || hungrier(&a.guard, j, oldest, now)) {
				oldest = j
			}
		}
	}
	return oldest
}

// hungrier reports whether j needs the guard more than k. A length that gets no
// turns comes before one that does, and much longer work before shorter, unless
// that has waited far longer: ASETS serves short work as soon as it can.
func hungrier[T any](g *guard, j, k *Job[T], now time.Duration) bool {
	const farLonger = 15 * StarvingAfter
	jTurns, kTurns := g.getsTurns(usualBand(j), now), g.getsTurns(usualBand(k), now)
	apart := int(usualBand(j)) - int(usualBand(k))
	switch {
	case jTurns != kTurns:
		return kTurns
	case max(apart, -apart) >= gap && (j.Target-k.Target).Abs() < farLonger:
		return apart > 0
	}
	return j.Target < k.Target
}
