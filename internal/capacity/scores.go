package capacity

import (
	"math"
	"slices"
	"time"
)

const (
	// proof is the log of the odds at which a model is disproved.
	proof = 8
	// doubt is the log of the odds at which one account is preferred to another.
	doubt = proof / 4
	// remembered is the furthest that any model falls behind, so that old evidence gives way.
	remembered = 3 * proof
	// mostSupport bounds the evidence that is kept for one class, either way.
	mostSupport = 2 * proof
	// mostPerJob is the most that one job counts against a model.
	mostPerJob = 3
	// mostPerRound is the most that jobs which run side by side count against a model, for a stricter one.
	mostPerRound = 2.5
	// noise is a lead too small to count. In a steady crowd all models predict alike,
	// and such leads would let their scores wander.
	noise = 0.1
)

// scores are a log likelihood for each model.
type scores [len(models)]float64

// predict returns each model's log likelihood of a job of class b, and lets the models learn from it.
func (b *Baseline) predict(s *sample, now time.Duration) (likelihoods scores) {
	gain := b.gain(now)
	likelihoods[noContention] = s.forecast.likelihood(s.elapsed, s.finished)
	b.learnFree(s.elapsed, gain, s.finished)
	for i := noContention + 1; i < len(models); i++ {
		m, f := models[i], &b.fits[i]
		if m.shape == firstCome && s.workers == maxWorkers {
			likelihoods[i] = math.Inf(-1) // jobs end from as deep as we look
			continue
		}
		if m.shape == firstCome && !s.wasServed {
			if likelihoods[i] = likelihoods[noContention]; s.finished && !s.nearlyServed {
				likelihoods[i] = math.Inf(-1) // it could not have finished from the queue
			}
			continue
		}
		work := s.work(m)
		err := math.Log(work) - f.mean
		speed := m.speed(s.crowd, s.workers)
		likelihoods[i] = f.likelihood(err, speed*s.elapsed/work, s.finished)
		if m.shape == firstCome && s.beganNearFront {
			// It may not have queued at all.
			work := s.workIn(s.running, m)
			other := math.Log(work) - f.mean
			if l := f.likelihood(other, speed*s.elapsed/work, s.finished) - math.Ln2; l > likelihoods[i] {
				likelihoods[i], err = l, other
			}
		}
		// A model that claims to describe the class must do so with a settled baseline.
		least := gain
		if !f.applies() {
			least = 1.0 / enough
		}
		f.learn(err, max(least, f.weigh(work/s.elapsed)), b.samples, s.finished)
	}
	return likelihoods
}

// add scores each model by how well it predicted a job of class b.
func (sc *scores) add(s *sample, b *Baseline, now time.Duration) {
	likelihoods := b.predict(s, now)
	floor, best := slices.Max(likelihoods[:])-mostPerJob, noContention
	b.slowed = false
	for i := range sc {
		// A steady class that a model does not describe counts against it only for a while.
		// Otherwise one route that waits on a partner would hide the cores that the rest share.
		f, lead := &b.fits[i], max(likelihoods[i], floor)-max(likelihoods[noContention], floor)
		lead -= min(max(lead, -noise), noise)
		if sc[i] += s.weight * lead; b.steady() {
			sc[i] += s.weight * (max(-proof-f.support-lead, 0) - max(-proof-f.support, 0))
		}
		f.support = min(max(f.support+lead, -mostSupport), mostSupport)
		b.slowed = b.slowed || f.support > doubt
		if sc[i] > sc[best] {
			best = i
		}
	}
	top := sc[best]
	for i := range sc {
		if sc[i] -= top; sc[i] < -remembered {
			sc[i] = -remembered
			b.restart(i, best, s)
		}
	}
}

// limitFall keeps the more generous models near where they were when a job began.
// One change of lengths surprises every job then running, and makes the crowd grow,
// but proves nothing. It is otherwise if the crowd grew because more jobs came.
func (sc *scores) limitFall(began, last *scores, surge float64, workers int) {
	most, size := mostPerRound*max(surge*surge, 1), models[slices.Index(sc[:], 0)].size(workers)
	for i, m := range models {
		if m.size(workers) > size {
			sc[i] = max(sc[i], min(last[i], began[i]-most))
		}
	}
}

// ruleOut disproves the models of contention that are larger than most. What
// they had shown against no contention passes to the best of the others.
func (sc *scores) ruleOut(most float64, workers int) {
	top, left := slices.Max(sc[noContention+1:]), math.Inf(-1)
	for i, m := range models {
		if m.size(workers) <= most {
			left = max(left, sc[i])
		}
	}
	for i := noContention + 1; i < len(models) && !math.IsInf(left, -1); i++ {
		if models[i].size(workers) <= most {
			sc[i] += top - left
		} else {
			sc[i] = min(sc[i], top-proof)
		}
	}
}

// restart gives the best model's baseline to one that has fallen as far behind as it
// can. That one then stands for the chance that the back end has just become what it says.
func (b *Baseline) restart(i, best int, s *sample) {
	from := b.fits[best]
	if i == noContention || !from.applies() {
		return
	}
	if best == noContention { // the present times may be crowded ones
		from.mean += math.Log(s.work(models[i]) / s.elapsed)
	}
	from.support = max(b.fits[i].support, 0)
	b.fits[i] = from
}

// best returns the best model of contention.
func (sc *scores) best() int {
	rivals := sc[noContention+1:]
	return noContention + 1 + slices.Index(rivals, slices.Max(rivals))
}

// least returns the size of the strictest model that is not disproved.
func (sc *scores) least(workers int) float64 {
	least := math.Inf(1)
	for i, m := range models {
		if sc[i] > -proof/2 {
			least = min(least, m.size(workers))
		}
	}
	return least
}

// choose returns no contention unless that is disproved, and otherwise the most generous
// model that is not far behind the best. The last choice stays until it is disproved
// itself, or a more generous one is half as far behind as that.
func (sc *scores) choose(last, best int, c *crowd) (chosen int) {
	top := max(sc[best], sc[noContention])
	most, margin := 0.0, float64(proof)
	if sc[last] > top-proof {
		if chosen, most, margin = last, models[last].size(c.workers), proof/2; float64(c.size) > enough*most {
			return last // so large a crowd says nothing of the size
		}
	}
	if sc[noContention] > top-margin {
		return noContention
	}
	for i, m := range models {
		if size := m.size(c.workers); sc[i] > top-margin/2 && size > most || size == most && sc[i] > sc[chosen]+doubt {
			chosen, most = i, size
		}
	}
	if most >= float64(c.peak) {
		return noContention // no crowd has been large enough for it to say anything else
	}
	return chosen
}
