package policy

import "time"

// A found level is judged as jobs finish. This file is for when they do not.

func (f *finder) beginHolding(now time.Duration) {
	f.window.held = true
	f.progressed = max(f.progressed, now)
}

// noteEnd takes in the end of a job, and reports whether it ran through a stall,
// and so says nothing of the crowd.
func (a *Admitter[T]) noteEnd(j *Job[T], now time.Duration, o Outcome) (stalled bool) {
	f := &a.finder
	if f.progressed = now; o == Finished && f.stalls > 0 {
		f.thawed, f.stalls, f.window, f.trial = now, 0, window{since: now}, trial{}
		if j == a.crowd.oldest.first && f.level > 0 { // it was slow, and not stuck
			f.level = f.levelForCapacity()
			a.setLevel()
		}
	}
	return f.stalls > 0 || j.Arrived < f.thawed
}

// doubtLevel doubles a level that holds work back while the jobs that end give no
// samples to judge it by: they have paused, or their classes are all new.
func (a *Admitter[T]) doubtLevel(now time.Duration) {
	const blindFor, endsPerSample = 2 * time.Second, 64
	f, w := &a.finder, &a.finder.window
	if f.level == 0 || a.waiting == 0 {
		return
	}
	if w.ends++; w.ends == 1 {
		w.firstEnd = now
	}
	if w.ends > endsPerSample*(w.samples+1) && now-w.firstEnd > blindFor {
		f.level, f.capacity = 2*min(f.level, a.ceiling), 2*min(f.capacity, float64(a.ceiling))
		f.slowed, f.probe, f.trial, f.window = false, probe{}, trial{}, window{since: now}
		a.setLevel()
		a.tellLevel(now, false)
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
func (a *Admitter[T]) strandedAt() time.Duration {
	f, oldest := &a.finder, a.crowd.oldest.first
	if !f.firstCome || f.capacity >= 1.5 || oldest == nil || f.stalls > 0 || a.tick < f.pressedUntil {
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
			f.level, f.stalls = 2*f.level, f.stalls+1
		}
		f.probe.left, f.slowed = 0, false // the last window no longer speaks for the back end
	default:
		return
	}
	a.setLevel()
	a.tellLevel(now, true)
}
