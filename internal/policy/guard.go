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
type guard struct{ credit time.Duration }

func (g *guard) earn(served time.Duration, starving bool) {
	if starving {
		g.credit += served / StarvingShare
	} else {
		g.credit = 0
	}
}

func (g *guard) affords(length time.Duration) bool { return g.credit >= length }

func (g *guard) spend(length time.Duration, starving bool) {
	if starving {
		g.credit = max(g.credit-length, 0)
	}
}

// starving returns the job furthest past its target, if that is far enough.
func (a *Admitter[T]) starving(now time.Duration) *Job[T] {
	if a.config.Unguarded {
		return nil
	}
	var oldest *Job[T]
	for _, t := range a.shares.waiting {
		for _, g := range t.groups {
			for set := g.occupied; set != 0 && g.hasQuota(); set &= set - 1 {
				j := g.queues[bits.TrailingZeros32(set)].LongestLate()
				if j != nil && j.Target < now-StarvingAfter && (oldest == nil || j.Target < oldest.Target) {
					oldest = j
				}
			}
		}
	}
	return oldest
}
