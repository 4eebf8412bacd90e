package policy

import (
	"math"
	"slices"
	"time"
)

// Long jobs have a level of their own. The finder goes by jobs as they finish,
// so nearly all that it sees is short work. But a kernel runs short work ahead
// of long, which hides the crowd from it; and by the time that long jobs finish
// slowly, a whole burst of them has started.

// A longFinder finds that level from one class, whose jobs speak while they
// still run: the predictable long class that brings the most work.
type longFinder[T any] struct {
	witness *Class
	era     uint32  // of its baseline
	lead    float64 // how much more work it has lately brought than the other candidates

	watched []watch[T] // a sample of its jobs that have begun
	share   float64    // a clock that runs at one over the crowd, in nanoseconds
	misfit  misfit     // of those that have finished

	level  int     // zero while their times need no knee to explain them
	knee   float64 // the capacity behind the level
	fitted time.Duration
	moved  time.Duration // when a watched job last finished, or the level was set
	told   teller
}

// A watch is how long a job has run, by the wall clock and by the share clock.
// While it runs, each is less that clock's reading.
type watch[T any] struct {
	job        *Job[T]
	ran, share float64
}

// shortestLong is the band from 33 ms up.
const shortestLong band = 16

const (
	mostWatched = 16
	// Work that varies more than this shows little, and does better sharing than queueing.
	mostLongVariance = 0.4
)

func (a *Admitter[T]) mayWitness(c *Class) bool {
	p := &c.profile
	return p.band >= shortestLong && p.samples > 0 && p.era == a.finder.era && !p.exempt &&
		p.variance < mostLongVariance && a.crowd.hasShorter(p.band)
}

// watchStart follows a job that starts or resumes, if it is one of the sample.
func (a *Admitter[T]) watchStart(j *Job[T], now time.Duration) {
	if j.state&resumed == 0 && j.Class != nil && a.finder.on && a.mayWitness(j.Class) {
		if l := a.elect(j.Class); l.witness == j.Class && len(l.watched) < mostWatched {
			l.watched = append(l.watched, watch[T]{job: j})
			j.state |= watched
		}
	}
	if j.state&watched != 0 {
		a.long.turn(j, -float64(now), -a.long.share)
	}
}

// elect counts a job's length as votes for its class, by Boyer and Moore's rule.
func (a *Admitter[T]) elect(c *Class) *longFinder[T] {
	if a.long == nil {
		a.long = &longFinder[T]{witness: c, era: a.finder.era}
	}
	l, length := a.long, c.profile.length
	if l.witness == c {
		l.lead = min(l.lead+length, 64*length)
	} else {
		l.lead -= length
	}
	if l.lead < 0 || l.era != a.finder.era {
		l.forget()
		l.witness, l.era, l.lead = c, a.finder.era, 8*length
	}
	return l
}

func (l *longFinder[T]) forget() {
	for _, w := range l.watched {
		w.job.state &^= watched
	}
	l.watched, l.misfit, l.level = slices.Delete(l.watched, 0, len(l.watched)), misfit{}, 0
}

func (l *longFinder[T]) find(j *Job[T]) int {
	return slices.IndexFunc(l.watched, func(w watch[T]) bool { return w.job == j })
}

func (l *longFinder[T]) turn(j *Job[T], now, share float64) {
	w := &l.watched[l.find(j)]
	w.ran, w.share = w.ran+now, w.share+share
}

// unwatch learns from a watched job that has stopped for good.
func (a *Admitter[T]) unwatch(j *Job[T], now time.Duration, o Outcome) {
	l := a.long
	i := l.find(j)
	w := l.watched[i]
	l.watched = slices.Delete(l.watched, i, i+1)
	if o != Void {
		l.misfit.add(&j.Class.profile, w.ran, w.share, o == Finished)
		l.misfit.forgive()
	}
	if l.level > 0 {
		j.served = min(j.served, time.Duration(w.share*l.knee))
	}
	if o == Finished { // others can only speak for a lower level
		l.moved = now
	}
	a.fitLong(now, l.level+1+l.level/mostWatched)
}

// fitLong sets the long level by all the evidence, the running jobs' ages
// included. While jobs wait it rises no higher than most, since what starts on
// a moment's doubt stays.
func (a *Admitter[T]) fitLong(now time.Duration, most int) {
	l := a.long
	p, m := &l.witness.profile, l.misfit
	for _, w := range l.watched {
		if w.job.Running() {
			m.add(p, w.ran+float64(now), w.share+l.share, false)
		}
	}
	was := l.level
	l.level, l.fitted = 0, now
	if knee, ok := m.knee(); ok {
		// A level above the knee keeps the slowdown, and with it the knee, in sight.
		l.knee, l.level = knee, max(int(knee*1.1*math.Exp(p.variance/2))+1, 2, a.config.MinLevel)
	}
	switch {
	case !a.mayWitness(l.witness):
		l.forget()
	case was == 0:
		l.moved = now
	case a.waiting > 0 && (l.level == 0 || l.level > most):
		l.level, l.knee = most, max(l.knee, float64(most-1))
	}
	d := Decision{At: now, Why: LongSlowsDown, To: l.level, Capacity: l.knee}
	if l.level == 0 || l.told.level > 0 && l.level > l.told.level {
		d.Why = LongHasRoom
	}
	l.told.tell(a.OnDecision, d)
}

// holdsLong reports whether the long level is in force.
func (a *Admitter[T]) holdsLong() bool {
	f, l := &a.finder, a.long
	return l != nil && l.level > 0 && l.era == f.era && f.on && !f.firstCome && !f.trial.on && f.until == 0
}

// crowdsItsKind reports whether band b is the witness's, and enough of that runs already.
func (a *Admitter[T]) crowdsItsKind(b band) bool {
	if a.long == nil || b < shortestLong-1 {
		return false
	}
	f, p, most := &a.finder, &a.long.witness.profile, math.MaxInt
	if a.holdsLong() {
		most = a.long.level
	}
	// While shorter work is slowed, long work needs no headroom to keep the knee in sight.
	if f.slowed && f.capacity >= 2 && !f.firstCome && !f.trial.on && a.tick >= f.sharedUntil && a.mayWitness(a.long.witness) {
		most = min(most, max(int(f.capacity*math.Exp(p.variance/2)*0.85), 2, a.config.MinLevel))
	}
	kind := int(p.band) // jobs that have paused are in the band of what remains of them
	return kind-1 <= int(b) && int(b) <= kind+1 && max(sum(&a.crowd.running, kind-1, kind+2), int(p.running)) >= most
}

// isCrowdedLong reports whether a job ran in a crowd that slows its class.
func (a *Admitter[T]) isCrowdedLong(j *Job[T], crowd float64) bool {
	return a.holdsLong() && j.Class == a.long.witness && crowd > a.long.knee*slowedAt
}
