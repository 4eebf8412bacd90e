package policy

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
	hinted   bool          // the last trial spoke against the level
	failures uint          // trials since the last calm that spoke for it

	before, during sighting
}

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
	if t.costly++; !r.held || f.isDraining(r) || f.flow.age < 2*time.Second || !f.fallsShort(now) {
		t.costly = 0
	}
	if !r.draining && (t.costly >= trialWindows || now-t.since > trialAfter<<t.failures) {
		t.on, t.since, t.during = true, now, sighting{}
		f.level = 2 * min(max(f.level, int(r.crowd)), 2*crowdPerSlot*f.level)
	}
}

// tries takes in a window, and reports whether it was part of a trial.
func (f *finder) tries(r reading, now time.Duration) bool {
	t := &f.trial
	if !f.slowed {
		*t = trial{}
	}
	// The first to finish in a new crowd are the short ones, so they do not count.
	if !t.on || float64(now-t.since) < 3*r.elapsed {
		return t.on
	}
	if t.during.add(r, f.capacityShown(r)); t.during.windows < trialWindows {
		return true
	}
	f.judgeTrial(now)
	return true
}

func (f *finder) judgeTrial(now time.Duration) {
	t := &f.trial
	larger, got := math.Exp(t.during.crowd-t.before.crowd), math.Exp(t.during.capacity)
	needed := worthwhile
	if t.hinted {
		needed = (1 + worthwhile) / 2
	}
	gained := larger > worthwhile && got > needed*math.Exp(t.before.capacity) && got > 0.85*f.flow.usual &&
		f.flow.recent > got/8 // and not only by jobs that were cut off
	idle := !t.during.held && 1/worthwhile < larger && larger <= worthwhile
	switch {
	case gained && t.costly > 0 && now >= f.pressedUntil, gained && t.hinted:
		f.blameOthers(now)
		return
	case idle && t.hinted:
		f.relearn(now) // the crowd is steady with no help from the level, so this is the new normal
		f.letGo()
		return
	case gained: // to let go by mistake is dear, so it must be seen again
		t.hinted, t.since = true, now-trialAfter<<t.failures
	case idle:
		t.hinted, t.since = true, now
	case t.costly > 0:
		f.flow.usual = costlyBelow * min(f.flow.usual, f.capacity) // the capacity has fallen
		t.hinted, t.since = false, now
	default:
		t.hinted, t.since, t.failures = false, now, min(t.failures+1, maxFailures)
	}
	t.on, t.costly, f.level = false, 0, f.levelForCapacity()
}

// A flow is how much work gets done, in baselines finished for each unit of time.
type flow struct {
	recent, usual float64
	age           time.Duration
}

// How far back each figure of a flow looks.
const recentFlow, usualFlow = 250 * time.Millisecond, 10 * time.Second

func (m *flow) add(done float64, over time.Duration, slowed bool) {
	rate := done / float64(over)
	m.age = min(m.age+over, usualFlow)
	m.recent += (rate - m.recent) * min(float64(over)/float64(min(m.age, recentFlow)), 1)
	if slowed {
		rate *= costlyBelow
	}
	m.usual += (rate - m.usual) * min(float64(over)/float64(m.age), 1)
}

// fallsShort reports whether the capacity is too little for what usually gets done.
func (f *finder) fallsShort(now time.Duration) bool {
	usual := f.flow.usual
	if now < f.pressedUntil {
		usual /= 2 // a trial would make more jobs miss their deadlines
	}
	if f.firstCome { // its capacity is a whole number of workers
		return f.flow.recent < costlyBelow*usual && f.capacity < 1.25*usual
	}
	return f.capacity < usual
}
