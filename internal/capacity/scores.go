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
		if sc[i] += lead; b.steady() {
			sc[i] += max(-proof-f.support-lead, 0) - max(-proof-f.support, 0)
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

// restart gives the best model's baseline to one that has fallen as far behind as it
// can. That one then stands for the chance that the back end has just become what it says.
func (b *Baseline) restart(i, best int, s *sample) {
	from, work := b.fits[best], s.work(models[best])
	switch {
	case i == noContention || !from.applies():
		return
	case best == noContention: // the present times may be crowded ones
		from.mean += math.Log(s.work(models[i]) / work)
	case models[best].shape == batching && work < 0.9*s.elapsed: // in a crowd, that baseline is no length
		return
	}
	from.support = max(b.fits[i].support, 0)
	b.fits[i] = from
}

// best returns the best model of contention. Batching bends to fit much else, such as
// a back end that serves its crowd unfairly. So unless jobs are seen to end together,
// it must have disproved the rest by the greatest margin.
func (sc *scores) best(together bool) int {
	best, top := noContention, math.Inf(-1)
	for i := noContention + 1; i < len(models); i++ {
		score := sc[i]
		if models[i].shape == batching && !together {
			score -= 2 * proof
		}
		if score > top {
			best, top = i, score
		}
	}
	return best
}

// least returns the size of the strictest model that is not disproved.
func (sc *scores) least(workers int) float64 {
	least := math.Inf(1)
	for i, m := range models {
		if sc[i] > -proof/2 && m.shape != batching {
			least = min(least, m.size(workers))
		}
	}
	return least
}

// choose returns the most generous model that the best has not disproved. The last choice
// stays until it is disproved itself, or a more generous one is under half as far behind.
func (sc *scores) choose(last, best int, c *crowd) (chosen int) {
	top := max(sc[best], sc[noContention])
	most, margin, batches := 0.0, top-proof, models[best].shape == batching
	if sc[last] > margin && (batches || models[last].shape != batching) {
		if chosen, most, margin = last, models[last].size(c.workers), top-proof/2; float64(c.size) > enough*most {
			margin = math.Inf(1) // so large a crowd says nothing of the size
		}
	}
	for i, m := range models {
		size := m.size(c.workers)
		if sc[i] > margin && size > most && (batches || m.shape != batching) || size == most && sc[i] > sc[chosen]+doubt {
			chosen, most = i, size
		}
	}
	if most >= float64(c.peak) {
		return noContention // no crowd has been large enough for it to say anything else
	}
	return chosen
}
