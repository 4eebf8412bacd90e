package capacity

import (
	"cmp"
	"math"
	"time"
)

// Scoring a job takes a few microseconds, so only some are probed.
const (
	// probeEvery is the least time between probes of one class, and an eighth of it between any two.
	probeEvery = 2 * time.Millisecond
	// maxProbes bounds those that run at once. One class may have a quarter of them.
	maxProbes = 256
	// briefest is the least that a job counts as taking: less is the clock's and the scheduler's noise.
	briefest = float64(50 * time.Microsecond)
)

// A probe is what is kept of a sampled job while it runs.
type probe struct {
	// Each clock is less the Estimator's reading at the job's start.
	running crowdClock
	served  crowdClock // the part of that in which a first-come back end would have served it

	// These are as they were at its start.
	forecast forecast // zero for a class that had no sample yet
	scores   scores
	demand   demand
	crowd    int
	held     bool // some job waited
}

// A sample is a probed job that has ended.
type sample struct {
	running, served []spell
	elapsed         float64
	weight          float64 // see crowd
	forecast        forecast
	crowd           float64 // as it ended
	workers         int
	wasServed       bool
	// The number of workers is not exact, and jobs change places on the way. These say
	// that the job was only just in the queue, as it began and as it ended.
	beganNearFront, nearlyServed bool
	finished                     bool // and not cut off
}

// work returns how much service the job had, if m is right.
func (s *sample) work(m model) float64 {
	if m.shape == firstCome && s.wasServed {
		return s.workIn(s.served, m)
	}
	return s.workIn(s.running, m)
}

func (s *sample) workIn(spells []spell, m model) (work float64) {
	for _, spell := range spells {
		work += spell.time * m.speed(spell.crowd, s.workers)
	}
	return max(work, briefest*m.speed(s.crowd, s.workers))
}

func (e *Estimator) startProbe(j *Run, now time.Duration) {
	b := j.baseline
	if now < b.nextProbe || now < e.nextProbe && b.fits != nil || e.given > 0 || e.probes == maxProbes || b.probes == maxProbes/4 {
		return
	}
	// Jobs that run side by side meet the same luck, so more of them would prove no more.
	b.nextProbe = now + max(time.Duration(float64(probeEvery)/max(e.crowd.weight(j), 1.0/4)), max(j.length, e.budget.latency)/enough)
	e.nextProbe = now + probeEvery/8
	b.probes++
	e.probes++
	if n := len(e.spare); n > 0 {
		j.probe, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		j.probe = new(probe)
	}
	*j.probe = probe{scores: e.scores, demand: e.demand, crowd: e.crowd.size + 1, held: e.holding}
	if b.fits != nil {
		j.probe.forecast = b.forecast()
	}
}

func (e *Estimator) endProbe(j *Run) {
	e.spare = append(e.spare, j.probe)
	j.probe = nil
	e.probes--
	j.baseline.probes--
}

// learn scores the models by a probed job that has just ended, and sets the budget.
func (e *Estimator) learn(j *Run, finished, missed bool, now time.Duration) {
	b, p := j.baseline, j.probe
	if j.exempt {
		b.learnExempt(max(float64(j.total), briefest), finished, now)
		return
	}
	var buffers [2][crowdBuckets]spell
	depth := j.link.Position(maxWorkers)
	s := sample{
		running: p.running.spells(buffers[0][:0]), served: p.served.spells(buffers[1][:0]),
		crowd: float64(e.crowd.size), workers: e.crowd.workers, wasServed: j.served, finished: finished, weight: e.crowd.weight(j),
		beganNearFront: j.nearFront, nearlyServed: depth <= Fed(e.crowd.workers),
	}
	s.elapsed = s.work(models[noContention])
	switch {
	case b.fits == nil && finished:
		b.begin(&s, now)
	case b.fits == nil || b.exempt || e.given > 0:
		return
	default:
		s.forecast = cmp.Or(p.forecast, b.forecast())
		last := e.scores
		// Where work already misses its deadlines, a wrong guess has little to spoil.
		if e.scores.add(&s, b, now); !missed {
			e.scores.limitFall(&p.scores, &last, e.demand.surgeSince(p.demand, now), e.crowd.workers)
		}
	}
	if finished {
		e.crowd.addDepth(depth, b)
		e.crowd.countWorkers()
	}
	// The intake goes by lengths, so it counts only once it is disproved that they have changed.
	if most := e.intake.most(e.crowd.size, now); most < e.size() && e.scores[noContention] <= -proof {
		e.scores.ruleOut(most, e.crowd.workers)
	}
	if e.choose(now); e.chosen == noContention || e.budget.Trial > 0 && p.crowd >= e.budget.Trial && e.trial.observe(e.level(now), now) {
		e.budget.Trial = 0
	}
	b.follow(e.chosen, e.best, e.scores[noContention] <= -proof)
	// A large crowd adds noise of its own, which is no reason to allow a large crowd.
	if work := s.work(models[e.best]); finished && b.samples > 1 && 4*work > s.elapsed {
		err := math.Log(work) - b.fits[e.best].mean
		e.weighed = min(e.weighed+s.weight, 4*enough)
		e.variance += s.weight * (min(err*err, 9*b.variance) - e.variance) / (e.weighed + enough/4)
	}
	e.setBudget(now)
	e.budget.noteCost(b, p.held, now)
}
