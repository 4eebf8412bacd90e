package policy

import (
	"math"
	"time"
)

// release is how a finder lets go when holding work back does not help.
type release struct {
	peak       reading // the worst of the present slowdown
	doubts     int     // windows in a row in which a far smaller crowd was no faster
	doubtSince time.Duration
	slowSince  time.Duration // since when jobs are slower than the level explains, or zero
	trend      trend         // of the present slowdown
	calmAt     time.Duration // the last window that was not slowed

	until    time.Duration // nothing is held back before this
	respite  time.Duration // how long that was, the last time that others were to blame
	blamedAt time.Duration
}

const (
	// hopeless is the slowdown at which a sharing back end is taken to be crowded by others.
	hopeless = 20
	// stranded is the same for a first-come one: this long a wait with none of our own jobs in service.
	stranded = 160 * time.Millisecond
	// After that, nothing is held back for a time that doubles between these.
	shortestRespite = 30 * time.Second
	longestRespite  = 10 * time.Minute
	// hiccup is how soon the slowdown must end for that to be called off.
	hiccup = 400 * time.Millisecond
	// A slowdown is the new normal once it has outlasted a cut in the crowd by
	// doubtFor, a level by slowFor, or a release by relearnAfter.
	doubtFor     = 300 * time.Millisecond
	slowFor      = 3 * time.Second
	relearnAfter = 4 * time.Second
)

// isReleased reports whether nothing may be held back for now.
func (f *finder) isReleased(now time.Duration) bool {
	if !f.slowed {
		f.peak, f.doubts, f.slowSince, f.calmAt = reading{}, 0, 0, now
		if now < f.until && now-f.blamedAt < hiccup {
			f.until, f.respite = now, f.respite/4
		}
	}
	if now < f.until && now-f.calmAt > relearnAfter {
		f.relearn(now)
	}
	return now < f.until
}

func (f *finder) relearn(now time.Duration) {
	f.era++
	f.slowed, f.calmAt = false, now
}

// checkUse lets go if a slowed window shows that the level does no good.
func (f *finder) checkUse(r reading, now time.Duration) {
	switch {
	case r.crowd > (freePerSlot+2)*float64(f.level) && (f.overloaded || !r.held):
		f.slowSince = 0 // the crowd is ours, from before the level held it
	case r.held && f.othersCrowdIt(r):
		f.blameOthers(now)
	case f.cutDidNotHelp(r, now) || f.staysSlow(r, now) || !f.firstCome && f.trend.isFlat(r, now):
		f.letGo(now + time.Second)
		f.relearn(now)
	}
}

// blameOthers lets go for a good while: their work would only take the place of ours.
func (f *finder) blameOthers(now time.Duration) {
	if now-f.blamedAt > 10*f.respite {
		f.respite = 0
	}
	f.respite, f.blamedAt = min(max(2*f.respite, shortestRespite), longestRespite), now
	f.letGo(now + f.respite)
}

func (f *finder) letGo(until time.Duration) {
	f.level, f.capacity, f.until = 0, 0, until
	f.peak, f.doubts, f.slowSince, f.probe, f.trend = reading{}, 0, 0, probe{}, trend{}
}

func (f *finder) othersCrowdIt(r reading) bool {
	// If most of ours are in service and still slow, it is sharing after all.
	if f.firstCome && (r.ahead < 4 || r.deepest < 0.75*r.ahead) {
		return r.deepest <= 1 && f.delay > (float64(stranded)+2*r.longest)*max(1, r.ahead/2)
	}
	return r.surelySlower(hopeless) && !r.draining
}

// cutDidNotHelp reports whether half the crowd or less has long been about as slow as the whole.
func (f *finder) cutDidNotHelp(r reading, now time.Duration) bool {
	if r.crowd >= 0.8*f.peak.crowd && (r.crowd > f.peak.crowd || r.slowdown > f.peak.slowdown) {
		f.peak = r
	}
	cut := f.peak.crowd / r.crowd
	behindOwnJobs := f.firstCome && r.deepest > 1 && 4*r.deepest >= r.crowd
	if !r.held || cut < 2 || behindOwnJobs || r.slowdown-r.doubt < f.peak.slowdown-math.Log(cut)/4 {
		f.doubts = 0
		return false
	}
	if f.doubts++; f.doubts == 1 {
		f.doubtSince = now
	}
	return f.doubts >= 3 && now-f.doubtSince > doubtFor
}

// staysSlow reports whether jobs have long been slower than their crowd can explain.
func (f *finder) staysSlow(r reading, now time.Duration) bool {
	slow := r.crowd < float64(f.level) && r.surelySlower(slowedAt*r.crowd/max(f.capacity, 1))
	if r.held {
		slow = !f.firstCome && r.surelySlower(2*max(float64(f.level), r.crowd)/max(f.capacity, 1))
	}
	switch {
	case !slow:
		f.slowSince = 0
	case f.slowSince == 0:
		f.slowSince = now
	}
	return f.slowSince != 0 && now-f.slowSince > slowFor
}

// A trend is a least-squares line of slowdown against crowd, both as logarithms.
type trend struct {
	since, last     time.Duration
	n, x, y, xx, xy float64
}

// isFlat takes in a slowed window, and reports whether, after seconds of them,
// a larger crowd has been no slower than a smaller one.
func (t *trend) isFlat(r reading, now time.Duration) bool {
	const span, gap, windows = 5 * time.Second, time.Second, 30
	if now-t.last > gap || t.n == 0 {
		*t = trend{since: now}
	}
	x := math.Log(r.crowd)
	t.last, t.n, t.x, t.y, t.xx, t.xy = now, t.n+1, t.x+x, t.y+r.slowdown, t.xx+x*x, t.xy+x*r.slowdown
	if now-t.since < span || t.n < windows {
		return false
	}
	variance, covariance := t.xx/t.n-t.x*t.x/t.n/t.n, t.xy/t.n-t.x*t.y/t.n/t.n
	slow := t.y/t.n > math.Ln2 // a full level alone makes jobs slower, but not this much
	*t = trend{}
	return slow && variance > 0.02 && covariance < 0.3*variance
}
