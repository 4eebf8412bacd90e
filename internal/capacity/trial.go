package capacity

import (
	"math"
	"time"
)

// A trial doubles the crowd for a moment, to see whether the level does any good.
// If no more gets done, the level comes back. If more does, the slowdown has
// another cause: others' work, or jobs that now take longer in any crowd.
type trial struct {
	on       bool
	since    time.Duration // when it began, or else when the slowdown did, or the last trial ended
	costly   int           // windows in a row in which less got done than usual
	last     verdict
	failures uint // trials since the last calm that spoke for it

	before, during sighting
}

// A verdict is what a trial showed.
type verdict uint8

const (
	upheld verdict = iota // a larger crowd got no more done
	gained                // it did
	idle                  // nothing waited, so the crowd did not grow
)

// A sighting is the mean of the last few windows, as logarithms.
type sighting struct {
	windows, crowd, capacity float64
	held                     bool
}

func (s *sighting) add(r reading, capacity float64) {
	s.held = s.held || r.held
	s.windows = min(s.windows+1, trialWindows)
	s.crowd += (math.Log(r.crowd) - s.crowd) / s.windows
	s.capacity += (math.Log(capacity) - s.capacity) / s.windows
}

const (
	trialWindows = 3
	// trialAfter is how long a slowdown lasts before the level is tried. It doubles with each failure.
	trialAfter = 5 * time.Second
	// costlyBelow is the share of the usual throughput under which the level is tried at once.
	costlyBelow = 0.7
	// worthwhile is how much more a trial must get done.
	worthwhile = 1.45
)

// planTrial takes in a slowed window outside a trial.
func (f *finder) planTrial(r reading, now time.Duration) {
	t := &f.trial
	if t.since == 0 || f.isDraining(r) {
		t.since = now
	}
	t.before.add(r, f.capacityShown(r))
	if t.costly++; !r.held || f.isDraining(r) || f.done.age < 2*time.Second || !f.fallsShort(now) {
		t.costly = 0
	}
	switch {
	case t.costly >= trialWindows && t.last == gained && now >= f.pressedUntil:
		f.blameOthers(now) // the gain went with the trial
	case !r.draining && (t.costly >= trialWindows || now-t.since > trialAfter<<t.failures):
		t.on, t.since, t.during = true, now, sighting{}
		if now >= max(f.sharedUntil, f.pressedUntil) { // much of the crowd has passed the level
			f.level = min(max(f.level, int(r.crowd)), 2*CrowdPerSlot*f.level)
		}
		f.level *= 2
	}
}

// tries takes in a window, and reports whether it was part of a trial.
func (f *finder) tries(r reading, now time.Duration) bool {
	t := &f.trial
	if !f.slowed {
		*t = trial{}
	}
	// The first to finish in a new crowd are the short ones, so they do not count.
	settling := 3 * r.elapsed
	if f.firstCome { // there they finish in turn
		settling = r.elapsed
	}
	if !t.on || float64(now-t.since) < settling {
		return t.on
	}
	if t.during.add(r, f.capacityShown(r)); t.during.windows == trialWindows {
		f.judgeTrial(now)
	}
	return true
}

// To let go by mistake is dear, so it takes two verdicts against the level.
func (f *finder) judgeTrial(now time.Duration) {
	t, v := &f.trial, f.verdict()
	t.since = now
	switch {
	case v == gained && t.last == gained:
		f.blameOthers(now)
		return
	case v == idle && t.last != upheld:
		f.relearn(now) // the crowd is steady with no help from the level, so this is the new normal
		f.letGo()
		return
	case v == gained && t.costly > 0:
		f.capacity = math.Exp(t.during.capacity) // it may have come back by itself
	case v == gained:
		t.since -= trialAfter << t.failures // try again at once
	case v == upheld && t.costly > 0:
		f.done.usual = costlyBelow * min(f.done.usual, f.capacity) // the capacity has fallen
	case v == upheld:
		t.failures = min(t.failures+1, maxFailures)
	}
	t.on, t.costly, t.last, f.level = false, 0, v, f.levelForCapacity()
}

func (f *finder) verdict() verdict {
	t := &f.trial
	larger, had, got := math.Exp(t.during.crowd-t.before.crowd), math.Exp(t.before.capacity), math.Exp(t.during.capacity)
	needed := worthwhile * had
	if t.last != upheld {
		needed = (needed + had) / 2
	}
	if f.firstCome { // one worker more or less is within what it shows by chance
		needed = max(needed, had+1)
	}
	finishing := f.done.recent > got/8 // jobs that are cut off seem as slow in any crowd
	switch {
	case (larger > worthwhile || t.costly > 0) && got > max(needed, 0.85*f.done.usual) && finishing:
		return gained
	case !t.during.held && 1/worthwhile < larger && larger <= worthwhile:
		return idle
	}
	return upheld
}
