package capacity

import (
	"math"
	"time"
)

// release is how a finder lets go when others crowd the back end.
type release struct {
	until    time.Duration // nothing is held back before the first calm after this; zero if it may be
	respite  time.Duration // how long that was, the last time that others were to blame
	blamedAt time.Duration
	blamed   float64       // the slowdown then
	calmAt   time.Duration // the last window that was not slowed
	halfway  float64       // the crowd, half of lasting after that
}

const (
	// hopeless is the slowdown at which a sharing back end is taken to be crowded by others.
	hopeless = 20
	// stranded is the same for a first-come one: this long a wait with none of our own jobs in service.
	stranded = 160 * time.Millisecond
	// After that, nothing is held back for a time that grows between these.
	shortestRespite = time.Minute
	longestRespite  = time.Hour
	// hiccup is how soon the slowdown must end for that to be called off.
	hiccup = 400 * time.Millisecond
	// lasting is how long a slowdown outlasts a release before it is no burst.
	lasting = 4 * time.Second
)

// isReleased takes in a window, and reports whether nothing may be held back for now.
func (f *finder) isReleased(r reading, now time.Duration) bool {
	if !f.slowed {
		f.calmAt = now
	}
	// Some deadlines are missed in any crowd, so jobs must also have grown slower.
	missed := now < f.pressedUntil && f.pressedUntil-pressureLasts > f.blamedAt+hiccup &&
		r.slowdown-r.doubt > f.blamed+math.Log(worthwhile)
	switch slowFor := now - max(f.calmAt, f.blamedAt); {
	case f.until == 0:
	case !f.slowed && now-f.blamedAt < hiccup:
		f.until, f.respite = 0, f.respite/16
	case !f.slowed && now >= f.until:
		f.until = 0 // to begin holding in mid-burst would do the most harm
	case slowFor > 2*lasting, missed && slowFor > lasting/4:
		f.until, f.respite = 0, 0 // the back end is drowning, whoever is to blame
	case slowFor < lasting/2:
		f.halfway = r.crowd
	case slowFor > lasting && r.crowd < 1.3*f.halfway:
		f.relearn(now) // it is the new normal
	}
	return f.until != 0
}

func (f *finder) relearn(now time.Duration) {
	f.era++
	f.slowed, f.calmAt, f.done = false, now, throughput{}
}

// blameOthers lets go for a good while: their work would only take the place of ours.
func (f *finder) blameOthers(now time.Duration) {
	if now-f.blamedAt > 10*f.respite {
		f.respite = 0
	}
	f.respite, f.blamedAt = min(max(4*f.respite, shortestRespite), longestRespite), now
	f.until, f.blamed = now+f.respite, f.slowdown
	f.letGo()
}

func (f *finder) letGo() { f.level, f.capacity, f.probe, f.trial = 0, 0, probe{}, trial{} }

// othersCrowdIt reports whether a slowed window shows that with no need of a trial.
func (f *finder) othersCrowdIt(r reading, now time.Duration) bool {
	switch {
	case !r.held, f.isDraining(r), now < f.pressedUntil:
		return false
	case f.firstCome && (r.ahead < 4 || r.deepest < 0.75*r.ahead):
		// If most of ours are in service and still slow, it is sharing after all.
		return r.deepest <= 1 && f.isIdleForUs() && float64(now-f.longEnded) > r.elapsed &&
			f.delay > (float64(stranded)+2*r.longest)*max(1, r.ahead/2)
	}
	return r.surelySlower(hopeless) && !r.draining && f.capacity < 0.5
}

// isDraining reports whether the crowd is ours, from before the level held it.
func (f *finder) isDraining(r reading) bool {
	return f.overloaded && r.crowd > (2*CrowdPerSlot)*float64(f.level)
}

// isIdleForUs reports whether our own jobs are too few to keep one worker busy.
func (f *finder) isIdleForUs() bool { return f.done.recent < 0.6 }
