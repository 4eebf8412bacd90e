package capacity

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A found level is judged as jobs finish. This file is for when they do not.

func (f *finder) beginHolding(now time.Duration) {
	f.window.held = true
	f.progressed = max(f.progressed, now)
}

// noteEnd takes in the end of a job, and reports whether it ran through a stall,
// and so says nothing of the crowd.
func (e *Estimator) noteEnd(j *Run, now time.Duration, o policy.Outcome) (stalled bool) {
	f := &e.finder
	if f.progressed = now; o == policy.Finished && f.stalls > 0 {
		f.thawed, f.stalls, f.window, f.trial = now, 0, window{since: now}, trial{}
		if j == e.running.First() && f.level > 0 { // it was slow, and not stuck
			f.level = f.levelForCapacity()
			e.setLevel()
		}
	}
	return f.stalls > 0 || j.started < f.thawed
}

// doubtLevel doubles a level that holds work back while the jobs that end give no
// samples to judge it by: they have paused, or their classes are all new.
func (e *Estimator) doubtLevel(now time.Duration) {
	const blindFor, endsPerSample = 2 * time.Second, 64
	f, w := &e.finder, &e.finder.window
	if f.level == 0 || !e.holding {
		return
	}
	if w.ends++; w.ends == 1 {
		w.firstEnd = now
	}
	if w.ends > endsPerSample*(w.samples+1) && now-w.firstEnd > blindFor {
		f.level, f.capacity = 2*min(f.level, e.limit), 2*min(f.capacity, float64(e.limit))
		f.slowed, f.probe, f.trial, f.window = false, probe{}, trial{}, window{since: now}
		e.setLevel()
		e.tellLevel(now, false)
	}
}

// stallsAt returns when the level doubles if nothing finishes first. The jobs
// that fill it may be hung, or be waiting for those that it holds back. Or the
// back end is frozen, and will thaw under all that was let in, so each doubling waits longer.
func (f *finder) stallsAt() time.Duration {
	return f.progressed + time.Duration(max(8*f.longest, float64(250*time.Millisecond))*(1+float64(f.stalls)/2))
}

// strandedAt returns when the oldest job, if it still runs, must be queued
// behind others' work in a first-come back end of which we get a small part.
func (e *Estimator) strandedAt() time.Duration {
	f, oldest := &e.finder, e.running.First()
	if !f.firstCome || f.capacity >= 1.5 || oldest == nil || f.stalls > 0 || e.tick < f.pressedUntil {
		return policy.Never
	}
	since := max(oldest.started, f.longEnded)
	if !f.isIdleForUs() {
		since = max(since, f.progressed)
	}
	return since + stranded + 4*oldest.usualLength()
}

// longStallsAt returns when the long level is forgotten, if none of its jobs finishes first.
func (e *Estimator) longStallsAt() time.Duration {
	if !e.holdsLong() {
		return policy.Never
	}
	return e.long.moved + time.Duration(16*e.long.witness.length)
}

func (e *Estimator) unstall(now time.Duration) {
	switch f := &e.finder; {
	case now >= e.strandedAt():
		f.blameOthers(now)
	case now >= f.stallsAt():
		if f.progressed = now; e.counted >= f.level {
			f.level, f.stalls = 2*f.level, f.stalls+1
		}
		f.probe.left, f.slowed = 0, false // the last window no longer speaks for the back end
	default:
		return
	}
	e.setLevel()
	e.tellLevel(now, true)
}
