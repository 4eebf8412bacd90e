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
	if j := a.starving(now); j != nil && a.guard.affords(j.Length) && a.running < a.ceiling {
		return j
	}
	return best
}

// Best returns the most urgent waiting job, whether or not it may start.
func (a *Admitter[T]) Best(now time.Duration) *Job[T] { return a.choose(now, false) }

// choose returns the most urgent job of the tenants that are not ahead of their share.
func (a *Admitter[T]) choose(now time.Duration, mustStart bool) *Job[T] {
	tenants := a.shares.waiting
	if len(tenants) == 1 {
		return a.bestOf(tenants[0], now, mustStart).job
	}
	// Where those furthest behind have nothing that may start, the next have their turn.
	for above := -Never; ; {
		least := Never
		for _, t := range tenants {
			if t.served > above {
				least = min(least, t.served)
			}
		}
		if least == Never {
			return nil
		}
		var best entry[T]
		for _, t := range tenants {
			if above < t.served && t.served <= least+fairWithin {
				best = sooner(best, a.bestOf(t, now, mustStart))
			}
		}
		if best.job != nil || !a.mayStart(0, now) && !a.mayStart(free, now) {
			return best.job
		}
		above = least + fairWithin
	}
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
			if g.weight != 1 {
				// The weighted rule takes the least max(slack, length) / weight.
				head.key = now + time.Duration(min(float64(head.key-now)/g.weight, float64(Never/2)))
			}
			if (best.job == nil || head.before(best.rank)) && (!mustStart || a.mayPass(head.job, now)) {
				best = head
			}
		}
	}
	return best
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
