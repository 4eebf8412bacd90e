package policy

import "time"

// A found level is judged as jobs finish. This file is for when they do not.

func (f *finder) beginHolding(now time.Duration) {
	f.window.held = true
	f.progressed = max(f.progressed, now)
}

// stallsAt returns when the level doubles if nothing finishes first. The jobs
// that fill it may be hung, or be waiting for those that it holds back.
func (f *finder) stallsAt() time.Duration {
	return f.progressed + max(time.Duration(8*f.longest), 250*time.Millisecond)
}

// strandedAt returns when the oldest job, if it still runs, must be queued
// behind others' work in a first-come back end of which we get a small part.
func (a *Admitter[T]) strandedAt() time.Duration {
	f, oldest := &a.finder, a.crowd.oldest.first
	if !f.firstCome || f.capacity >= 1.5 || oldest == nil {
		return Never
	}
	since := max(oldest.Arrived, f.longEnded)
	if !f.isIdleForUs() {
		since = max(since, f.progressed)
	}
	return since + stranded + 4*usualLength(oldest)
}

// longStallsAt returns when the long level is forgotten, if none of its jobs finishes first.
func (a *Admitter[T]) longStallsAt() time.Duration {
	if !a.holdsLong() {
		return Never
	}
	return a.long.moved + time.Duration(16*a.long.witness.profile.length)
}

func (a *Admitter[T]) unstall(now time.Duration) {
	switch f := &a.finder; {
	case now >= a.strandedAt():
		f.blameOthers(now)
	case now >= f.stallsAt():
		if f.progressed = now; a.counted() >= f.level {
			f.level *= 2
		}
		f.probe.left = 0
	default:
		return
	}
	a.setLevel()
	a.tellLevel(now, true)
}
