package capacity

import (
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// Long jobs have a level of their own. The finder goes by jobs as they finish,
// so nearly all that it sees is short work. But a kernel runs short work ahead
// of long, which hides the crowd from it; and by the time that long jobs finish
// slowly, a whole burst of them has started.

// A longFinder finds that level from one class, whose jobs speak while they
// still run: the predictable long class that brings the most work.
type longFinder struct {
	witness *Baseline
	era     uint32  // of its baseline
	lead    float64 // how much more work it has lately brought than the other candidates

	watched []watch // a sample of its jobs that have begun
	share   float64 // a clock that runs at one over the crowd, in nanoseconds
	misfit  misfit  // of those that have finished

	level  int     // zero while their times need no knee to explain them
	knee   float64 // the capacity behind the level
	fitted time.Duration
	moved  time.Duration // when a watched job last finished, or the level was set
	told   teller
}

// A watch is how long a job has run, by the wall clock and by the share clock.
// While it runs, each is less that clock's reading.
type watch struct {
	job        *Run
	ran, share float64
}

// shortestLong is the band from 33 ms up.
const shortestLong policy.Band = 16

const (
	mostWatched = 16
	// Work that varies more than this shows little, and does better sharing than queueing.
	mostLongVariance = 0.4
)

func (e *Estimator) mayWitness(p *Baseline) bool {
	return p.band >= shortestLong && p.samples > 0 && p.era == e.finder.era && !p.exempt &&
		p.variance < mostLongVariance && e.arrivals.HasShorter(p.band)
}

// watchStart follows a job that starts or resumes, if it is one of the sample.
func (e *Estimator) watchStart(j *Run, now time.Duration) {
	if !j.resumed && j.baseline != nil && e.finder.on && e.mayWitness(j.baseline) {
		if l := e.elect(j.baseline); l.witness == j.baseline && len(l.watched) < mostWatched {
			l.watched = append(l.watched, watch{job: j})
			j.watched = true
		}
	}
	if j.watched {
		e.long.turn(j, -float64(now), -e.long.share)
	}
}

// elect counts a job's length as votes for its class, by Boyer and Moore's rule.
func (e *Estimator) elect(c *Baseline) *longFinder {
	if e.long == nil {
		e.long = &longFinder{witness: c, era: e.finder.era}
	}
	l, length := e.long, c.length
	if l.witness == c {
		l.lead = min(l.lead+length, 64*length)
	} else {
		l.lead -= length
	}
	if l.lead < 0 || l.era != e.finder.era {
		l.forget()
		l.witness, l.era, l.lead = c, e.finder.era, 8*length
	}
	return l
}

func (l *longFinder) forget() {
	for _, w := range l.watched {
		w.job.watched = false
	}
	l.watched, l.misfit, l.level = slices.Delete(l.watched, 0, len(l.watched)), misfit{}, 0
}

func (l *longFinder) find(j *Run) int {
	return slices.IndexFunc(l.watched, func(w watch) bool { return w.job == j })
}

func (l *longFinder) turn(j *Run, now, share float64) {
	w := &l.watched[l.find(j)]
	w.ran, w.share = w.ran+now, w.share+share
}

// unwatch learns from a watched job that has stopped for good.
func (e *Estimator) unwatch(j *Run, now time.Duration, o policy.Outcome) {
	l := e.long
	i := l.find(j)
	w := l.watched[i]
	l.watched = slices.Delete(l.watched, i, i+1)
	if o != policy.Void {
		l.misfit.add(j.baseline, w.ran, w.share, o == policy.Finished)
		l.misfit.forgive()
	}
	if l.level > 0 {
		j.served = min(j.served, time.Duration(w.share*l.knee))
	}
	if o == policy.Finished { // others can only speak for a lower level
		l.moved = now
	}
	e.fitLong(now, l.level+1+l.level/mostWatched)
}

// fitLong sets the long level by all the evidence, the running jobs' ages
// included. While jobs wait it rises no higher than most, since what starts on
// a moment's doubt stays.
func (e *Estimator) fitLong(now time.Duration, most int) {
	l := e.long
	p, m := l.witness, l.misfit
	for _, w := range l.watched {
		if w.job.running {
			m.add(p, w.ran+float64(now), w.share+l.share, false)
		}
	}
	was := l.level
	l.level, l.fitted = 0, now
	if knee, ok := m.knee(); ok {
		// A level above the knee keeps the slowdown, and with it the knee, in sight.
		l.knee, l.level = knee, max(int(knee*1.1*math.Exp(p.variance/2))+1, 2, e.config.MinLevel)
	}
	switch {
	case !e.mayWitness(l.witness):
		l.forget()
	case was == 0:
		l.moved = now
	case e.holding && (l.level == 0 || l.level > most):
		l.level, l.knee = most, max(l.knee, float64(most-1))
	}
	d := Decision{At: now, Why: LongSlowsDown, To: l.level, Capacity: l.knee}
	if l.level == 0 || l.told.level > 0 && l.level > l.told.level {
		d.Why = LongHasRoom
	}
	l.told.tell(e.config.OnDecision, d)
}

// holdsLong reports whether the long level is in force.
func (e *Estimator) holdsLong() bool {
	f, l := &e.finder, e.long
	return l != nil && l.level > 0 && l.era == f.era && f.on && !f.firstCome && !f.trial.on && f.until == 0
}

// longBudget returns how many jobs like the witness's may run.
func (e *Estimator) longBudget() LongBudget {
	f, p, most := &e.finder, e.long.witness, math.MaxInt
	if e.holdsLong() {
		most = e.long.level
	}
	// While shorter work is slowed, long work needs no headroom to keep the knee in sight.
	if f.slowed && f.capacity >= 2 && !f.firstCome && !f.trial.on && e.tick >= f.sharedUntil && e.mayWitness(p) {
		most = min(most, max(int(f.capacity*math.Exp(p.variance/2)*0.85), 2, e.config.MinLevel))
	}
	return LongBudget{Level: most, Band: p.band, Running: int(p.running)}
}

// isCrowdedLong reports whether a job ran in a crowd that slows its class.
func (e *Estimator) isCrowdedLong(j *Run, crowd float64) bool {
	return e.holdsLong() && j.baseline == e.long.witness && crowd > e.long.knee*slowedAt
}
