package policy

import (
	"math"
	"time"
)

// A found level holds a job back only where other work can gain by that.

const (
	// Short work passes a found level. With crowdPerSlot times the level of it
	// running, longer work waits; and it waits itself at mostPerSlot, or at
	// overloadedPerSlot once the overload has outlasted a burst.
	crowdPerSlot, overloadedPerSlot, mostPerSlot = 3, 8, 64
	// pressureLasts is how long after a missed deadline, or a second tenant, the level holds everything.
	pressureLasts = 2 * time.Second
)

// mayPass reports whether a job may start now, under the level or past it.
func (a *Admitter[T]) mayPass(j *Job[T], now time.Duration) bool {
	return a.mayStart(j.band, now) || j.band != free && a.isFree(j, now) && a.mayStart(free, now)
}

// isFree reports whether a found level lets a job pass without waiting.
func (a *Admitter[T]) isFree(j *Job[T], now time.Duration) bool {
	f := &a.finder
	switch {
	case !f.on || j.Class == nil || j.band == unmeasured:
		return false
	case j.Class.profile.exempt:
		return true
	case f.level > 0 && a.waiting == 0 && a.slowRun(j) < min(MinAllowance, j.Target-now)/2:
		return true // nothing is near late, and a wait would cost two goroutine switches
	case f.level == 0 || len(a.shares.tenants) > 1 || now < f.sharedUntil || now < f.pressedUntil || f.probe.probing():
		return false
	case j.startBy != 0 && now+a.slowRun(j) > j.startBy:
		return false // in this crowd it would miss its deadline
	}
	b := int(usualBand(j))
	arrivals := &a.crowd.arrivals
	shorter, alike, longer := sum(arrivals, 0, b-gap+1), sum(arrivals, b-1, b+2), sum(arrivals, b+gap, int(bands))
	// Where lengths vary much, sharing beats any queue, unless far more short work gains by it.
	needed := 0.25
	if !f.firstCome {
		needed = max(needed, math.Expm1(j.Class.profile.variance)-0.7)
	}
	switch {
	case float64(shorter) >= needed*float64(alike):
		return false
	case needed > 1:
		return true
	case f.overloaded && a.guard.credit > 0 && longer+int(a.crowd.running[unmeasured]) > 0:
		return false // so that longer work that starves gets its share
	}
	// Nothing gains by its waiting, but the back end must not drown. That is not
	// our doing where we get less than a processor.
	perSlot := mostPerSlot
	if f.overloaded {
		perSlot = overloadedPerSlot
	}
	return sum(&a.crowd.running, 0, b+2) < perSlot*a.level || f.capacity < 1
}

// usualLength returns a job's length on a calm back end.
func usualLength[T any](j *Job[T]) time.Duration {
	if c := j.Class; c != nil && c.profile.samples > 0 {
		return max(j.Length, time.Duration(c.profile.length))
	}
	return j.Length
}

// usualBand returns the band of a job's length on a calm back end. A learned
// length swells in a crowd, until the level is found.
func usualBand[T any](j *Job[T]) band {
	if c := j.Class; c != nil && c.profile.samples > 0 && (j.Length == c.profile.planned || j.Length == c.mean.Value()) {
		return c.profile.band
	}
	if j.band == unmeasured {
		return unmeasured
	}
	return bandOf(j.Length)
}

// shortWorkOverflows reports whether work much shorter than band b, which passes
// a found level, is more than the back end can keep up with.
func (a *Admitter[T]) shortWorkOverflows(b band) bool {
	most := crowdPerSlot * a.level
	return a.finder.level > 0 && a.counted() >= most && sum(&a.crowd.running, 0, int(b)-gap+1) >= most
}
