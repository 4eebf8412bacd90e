package admit

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
)

// This file has the rules for a level that was found. It holds a job back only
// where other work can gain by that.

// Short work passes a found level. It waits itself at mostPerSlot times the level,
// or at overloadedPerSlot once the overload has outlasted a burst.
const overloadedPerSlot, mostPerSlot = 8, 64

// passesLevel reports whether a found level lets a job pass without waiting.
func (s *slots[T]) passesLevel(j *Job[T], now time.Duration) bool {
	budget := &s.budget
	switch {
	case !budget.Finding || j.Class == nil || j.Band == policy.Unmeasured:
		return false
	case j.exempt():
		return true
	case budget.Found > 0 && s.queue.Len() == 0 && j.slowRun(s.counted, budget) < min(policy.MinAllowance, j.Target-now)/2:
		return true // nothing is near late, and a wait would cost two goroutine switches
	case budget.Found == 0 || s.queue.Shared() || now < budget.SharedUntil || now < budget.MissingUntil || budget.Probing:
		return false
	case j.startBy != 0 && now+j.slowRun(s.counted, budget) > j.startBy:
		return false // in this crowd it would miss its deadline
	}
	b, arrivals := int(j.usualBand()), budget.Arrivals
	shorter, alike, longer := arrivals.Sum(0, b-policy.Gap+1), arrivals.Sum(b-1, b+2), arrivals.Sum(b+policy.Gap, int(policy.Bands))
	// Where lengths vary much, sharing beats any queue, unless far more short work gains by it.
	needed := 0.25
	if !budget.FirstCome {
		needed = max(needed, math.Expm1(j.baseline().Variance())-0.7)
	}
	switch {
	case float64(shorter) >= needed*float64(alike):
		return false
	case needed > 1:
		return true
	case budget.Overloaded && s.queue.Starving() && longer+int(s.byBand[policy.Unmeasured]) > 0:
		return false // so that longer work that starves gets its share
	}
	// Nothing gains by its waiting, but the back end must not drown. That is not
	// our doing where we get less than a processor.
	perSlot := mostPerSlot
	if budget.Overloaded {
		perSlot = overloadedPerSlot
	}
	return s.byBand.Sum(0, b+2) < perSlot*budget.Level || budget.Capacity < 1
}

// shortWorkOverflows reports whether work much shorter than band b, which passes
// a found level, is more than the back end can keep up with.
func (s *slots[T]) shortWorkOverflows(b policy.Band) bool {
	most := capacity.CrowdPerSlot * s.budget.Level
	return s.budget.Found > 0 && s.counted >= most && s.byBand.Sum(0, int(b)-policy.Gap+1) >= most
}

// longLevelIsFull reports whether band b has a level of its own, and enough of it runs already.
func (s *slots[T]) longLevelIsFull(b policy.Band) bool {
	long := &s.budget.Long
	// Jobs that have paused are in the band of what remains of them, so their class is counted too.
	return long.Covers(b) && max(s.byBand.Sum(int(long.Band)-1, int(long.Band)+2), long.Running) >= long.Level
}

// keepsWorkersFed reports whether a job may wait just inside a first-come back end,
// so that a worker is not idle while the next job is on its way.
func (s *slots[T]) keepsWorkersFed(b policy.Band) bool {
	budget := &s.budget
	return budget.FirstCome && budget.Found > 0 && s.counted <= budget.Level+budget.Level/8 &&
		b != policy.Unmeasured && !budget.Arrivals.HasShorter(b)
}
