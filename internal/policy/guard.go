package policy

import (
	"math/bits"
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
}

func (g *guard) earn(served time.Duration, starving bool) {
	if starving {
		g.credit += served / StarvingShare
	} else {
		g.credit = 0
	}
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
		g.served[whole.band] = now
	}
}

// starving returns the job furthest past its target, if that is far enough.
// Jobs of a length that gets no turns at all come before those of one that does.
func (a *Admitter[T]) starving(now time.Duration) *Job[T] {
	if a.config.Unguarded {
		return nil
	}
	var oldest *Job[T]
	hungrier := func(j, k *Job[T]) bool {
		jTurns, kTurns := now-a.guard.served[j.band] < StarvingAfter, now-a.guard.served[k.band] < StarvingAfter
		return !jTurns && kTurns || jTurns == kTurns && j.Target < k.Target
	}
	for _, t := range a.shares.waiting {
		for _, g := range t.groups {
			for set := g.occupied; set != 0 && g.hasQuota(); set &= set - 1 {
				j := g.queues[bits.TrailingZeros32(set)].LongestLate()
				if j != nil && j.Target < now-StarvingAfter && (oldest == nil || hungrier(j, oldest)) {
					oldest = j
				}
			}
		}
	}
	return oldest
}
