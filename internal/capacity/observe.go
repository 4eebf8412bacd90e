package capacity

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A window sums up the jobs that finished since the level was last judged.
// Each is compared with its own class, so a change in the mix moves nothing.
type window struct {
	since   time.Duration
	samples int
	held    bool // some job waited

	ends     int // jobs that ended while others waited, sampled or not
	firstEnd time.Duration

	// Sums, each term weighted by how predictable its class is.
	weight, slowdown, crowd float64 // the last two of logarithms

	// Plain sums.
	delay, elapsed, variance, atStart, atEnd, baselineCrowd float64

	done     float64       // the baselines of all that finished, sampled or not
	deepest  int           // the most jobs seen in service at once; see sample
	longest  float64       // baseline
	quickest time.Duration // the least time that any took
}

const (
	shortestWindow = 10 * time.Millisecond
	// slowWindow is when a window may close on few samples.
	slowWindow = 100 * time.Millisecond
	// fullWindow is how many samples are enough. At high rates the rest are skipped.
	fullWindow = 256
	// wantedError is the standard error of its slowdown at which a window closes.
	wantedError = 0.15
	// briefest is the least that a job counts as taking: less is the clock's and the scheduler's noise.
	briefest = 50 * time.Microsecond
)

// observe teaches the finder from a running job that is about to leave.
func (e *Estimator) observe(j *Run, s Sample, now time.Duration) {
	f, w, o := &e.finder, &e.finder.window, s.Outcome
	counts := !j.exempt
	if counts {
		if j.Length > stranded/4 {
			f.longEnded = now
		}
		if e.noteEnd(j, now, o) {
			return
		}
		if o == policy.Finished && j.baseline != nil {
			e.doubtLevel(now)
			w.done += j.baseline.length
			f.meanLength += (j.baseline.length - f.meanLength) / 256
		}
	}
	if o == policy.Void || j.baseline == nil || j.resumed || w.samples >= fullWindow && now-w.since < shortestWindow {
		return
	}
	p := j.baseline
	if p.era != f.era {
		p.era, p.samples = f.era, 0
	}
	elapsed := float64(max(now-j.started, briefest))
	x, crowd := math.Log(elapsed), max(float64(j.ahead+e.counted)/2, 1)
	if o == policy.CutOff && counts && s.OutOfTime {
		// It ran out of time, so it says only that it is slower than it shows.
		f.pressedUntil = now + pressureLasts
		if p.samples == 0 {
			p.mean = x
		}
		x, elapsed = max(x, p.mean)+1, max(elapsed, math.Exp(p.mean))*math.E
		if !p.warm(now) {
			e.sample(j, elapsed, crowd, now)
			e.judgeIfDue(now)
			return
		}
	} else if o == policy.CutOff && (!p.warm(now) || x < p.mean-2*math.Sqrt(p.variance)) { // a fast failure
		return
	}
	expected, wasExempt := e.expectedSlowdown(j, now), p.exempt
	// Shorter work is the witness that there was crowding for a class to ignore.
	hasWitness := p.samples > 0 && e.arrivals.HasShorter(p.band)
	if p.warm(now) {
		p.test(x-p.mean, expected, now)
		p.exempt = p.exempt && hasWitness
		if counts {
			e.sample(j, elapsed, crowd, now)
		}
	}
	if o == policy.Finished {
		mood := f.moodAt(crowd, counts)
		if e.isCrowdedLong(j, crowd) || mood == crowded && hasWitness && crowd > 2*p.crowd+1 {
			mood = outrun
		}
		p.learn(x, crowd, now, mood)
		if !f.slowed && !e.holding {
			others := e.counted - 1
			if !counts {
				others += int(p.running)
			}
			p.presume(int(p.running)-1, others, hasWitness)
		}
	}
	if p.exempt && !wasExempt {
		f.done = throughput{} // its work was taken for the back end's
		if p.tested {
			f.until = 0
		}
	}
	e.judgeIfDue(now)
}

func (e *Estimator) judgeIfDue(now time.Duration) {
	if e.finder.windowIsFull(now) {
		if e.shadow {
			e.finder.trial = trial{} // a level that holds nothing cannot be tried
		}
		e.finder.judge(now)
		e.setLevel()
		e.tellLevel(now, false)
	}
	if l := e.long; l != nil && len(l.watched) > 0 && now-l.fitted >= shortestWindow {
		e.serviceClock(now)
		e.fitLong(now, l.level)
	}
}

// expectedSlowdown returns the logarithm of how much crowding should have slowed a job.
func (e *Estimator) expectedSlowdown(j *Run, now time.Duration) float64 {
	f, elapsed := &e.finder, now-j.started
	switch {
	case elapsed < briefest, j.exempt && !f.slowed:
		return 0
	case f.firstCome && float64(j.ahead) <= f.capacity:
		return 0 // it found a worker free
	case f.firstCome:
		return math.Log1p(min(f.delay, float64(elapsed)) / math.Exp(j.baseline.mean))
	}
	served := j.served + e.serviceClock(now)
	if served >= elapsed {
		return 0
	}
	return math.Log(float64(elapsed) / float64(max(served, 1)))
}

func (e *Estimator) sample(j *Run, elapsed, crowd float64, now time.Duration) {
	w, p := &e.finder.window, j.baseline
	baseline := math.Exp(p.mean)
	// Jobs far shorter than the mean say little, however many: a kernel runs them first.
	say := min(4*max(p.length, baseline)/e.finder.meanLength, 1)
	weight := say * say / max(p.variance, leastVariance)
	w.samples++
	w.longest = max(w.longest, baseline)
	w.held = w.held || e.holding
	w.weight += weight
	w.slowdown += weight * (math.Log(elapsed) - p.mean)
	w.crowd += weight * math.Log(crowd)
	w.delay += elapsed - p.length
	w.elapsed += elapsed
	w.variance += p.variance
	w.baselineCrowd += p.crowd
	w.atStart += float64(j.ahead)
	w.atEnd += float64(e.counted)

	// A job's depth counts it and those that started before it and still run. A back end
	// with a first-come queue was serving them all, so it has at least that many workers.
	// The quickest jobs go deepest, so those are always measured, and others as time allows.
	const stepsPerSample, mostSteps = 32, 1024
	f := &e.finder
	f.steps = min(max(f.steps, -4*mostSteps)+stepsPerSample, mostSteps)
	quickest := w.samples == 1 || now-j.started < w.quickest
	if quickest {
		w.quickest = now - j.started
	}
	if quickest || f.steps > 0 {
		d := j.link.Position()
		f.steps -= d
		w.deepest = max(w.deepest, d)
	}
}

func (f *finder) windowIsFull(now time.Duration) bool {
	w := &f.window
	age, n := now-w.since, float64(w.samples)
	switch {
	case w.samples < 4 || age < shortestWindow:
		return false
	case w.weight*wantedError*wantedError >= 1:
		return true
	}
	const gross = 3 // a slowdown of twenty times needs few samples
	return age >= slowWindow && (float64(age) >= 4*w.elapsed/n || w.slowdown > gross*w.weight)
}

// A reading is what a window says of the back end.
type reading struct {
	crowd            float64 // how many jobs ran at once
	slowdown         float64 // the logarithm of how much longer than usual they took
	doubt            float64 // two standard errors of that
	deepest          float64
	baselineCrowd    float64 // how many ran at once while the baselines were learned
	longest, elapsed float64
	ahead            float64 // how many ran when each started
	draining         bool    // the crowd shrank while they ran
	held             bool
}

func (w *window) read() reading {
	return reading{
		crowd:         math.Exp(w.crowd / w.weight),
		slowdown:      w.slowdown / w.weight,
		doubt:         2 / math.Sqrt(w.weight),
		deepest:       float64(w.deepest),
		longest:       w.longest,
		elapsed:       w.elapsed / float64(w.samples),
		baselineCrowd: w.baselineCrowd / float64(w.samples),
		ahead:         w.atStart / float64(w.samples),
		draining:      w.atEnd < 0.85*w.atStart,
		held:          w.held,
	}
}

// surelySlower reports whether jobs took more than factor times as long as usual.
func (r reading) surelySlower(factor float64) bool { return r.slowdown-r.doubt > math.Log(factor) }
