package policy

import (
	"math"
	"time"
)

// A found level holds a job back only where other work can gain by that.

const (
	// freePerSlot bounds the short work that passes a found level.
	freePerSlot = 4
	// pressureLasts is how long after a missed deadline the level holds everything.
	pressureLasts = 2 * time.Second
)

// isFree reports whether a found level lets a job pass without waiting.
func (a *Admitter[T]) isFree(j *Job[T], now time.Duration) bool {
	f := &a.finder
	switch {
	case !f.on || j.Class == nil || j.band == unmeasured:
		return false
	case j.Class.profile.exempt:
		return true
	case f.level == 0 || len(a.shares.tenants) > 1 || now < f.pressedUntil || a.guard.credit > 0 || f.probe.probing():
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
	case 512*longer <= alike && a.crowd.running[unmeasured] == 0:
		return !f.overloaded // nothing gains by its waiting, but the back end must not drown
	}
	// It is the short work that the rest makes way for, until it crowds out the rest.
	// That is not its doing where we get less than a processor.
	return a.counted() < freePerSlot*a.level || f.capacity < 1
}

// usualBand returns the band of a job's length on a calm back end. A learned
// length swells in a crowd, until the level is found.
func usualBand[T any](j *Job[T]) band {
	if c := j.Class; c != nil && c.profile.samples > 0 && j.Length == c.mean.Value() {
		return c.profile.band
	}
	if j.band == unmeasured {
		return unmeasured
	}
	return bandOf(j.Length)
}

// crowdsItsKind reports whether enough work as long as band b runs already. A
// long job outlasts many estimates of the capacity, so it goes by the low ones.
func (a *Admitter[T]) crowdsItsKind(b band, now time.Duration) bool {
	f := &a.finder
	if f.level == 0 || f.firstCome || b.ceiling() < 4*MinAllowance || b == unmeasured ||
		now >= max(f.suffers[b-1], f.suffers[b], f.suffers[b+1]) || !a.crowd.hasShorter(b) {
		return false
	}
	most := max(f.trough*math.Exp(f.variance/2), 2, float64(a.config.MinLevel))
	return float64(sum(&a.crowd.running, int(b)-1, int(b)+gap)) >= most
}
