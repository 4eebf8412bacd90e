package capacity

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// headroom is how far above the cores the level is, so that they stay busy and the slowdown stays in sight.
	headroom = 1.25
	// leastLevel keeps one job that turns out long from stopping all the others.
	leastLevel = 3
	// predictable is the variance of log length below which a queue beats sharing.
	// Queueing theory puts the tie at ln 2, where lengths vary by as much as their mean.
	predictable = 0.5
	// doubling is how fast the level rises once its model has fallen. Letting the whole
	// queue go at once would drown a back end that is still there.
	doubling = 100 * time.Millisecond
)

// choose takes the model that the scores give. One that falls while it holds jobs back
// has failed its experiment, as where other clients make the crowd, so the next must wait.
func (e *Estimator) choose(now time.Duration) {
	was := e.chosen
	e.best = e.scores.best()
	if e.chosen = e.scores.choose(was, e.best, &e.crowd); now < e.failures.until {
		e.chosen = noContention
	} else if e.chosen == noContention && was != noContention && e.holding && e.missedAt == 0 {
		e.failures.wait(time.Second, now)
	}
	// A pool that gives its workers queues what they cannot take, so a larger size would only lose the order.
	if c := &e.crowd; c.told && models[e.chosen].size(c.workers) > float64(c.workers) {
		e.chosen = onlyWorkers
	}
}

// setBudget follows each change in the evidence.
func (e *Estimator) setBudget(now time.Duration) {
	b := &e.budget
	switch {
	case e.chosen != noContention:
		b.model, b.Backend = e.chosen, e.model().backend(&e.crowd)
		b.Backend.Batches = e.batches.level() > 1
		b.Predictable, b.Missing = e.variance < predictable, e.missedAt > 0
		if b.Level, b.Workers = e.level(now), b.Backend.Workers; b.Workers > 0 {
			b.Workers = max(b.Workers+e.crowd.unseen, b.Level)
		}
		e.setRate(now)
	case b.Level > 0 && !e.holding:
		e.dropBudget()
	case b.Backend != Backend{}:
		b.Backend, b.Level, b.Workers, e.doubled = Backend{}, max(b.Level, e.crowd.size), 0, now
	}
	e.tell(now)
}

func (e *Estimator) level(now time.Duration) int {
	m := e.model()
	size := m.size(e.crowd.workers)
	// In a large crowd, more cores and longer jobs look like fewer and shorter, and only a
	// smaller crowd tells them apart. That is worth its risk while deadlines are being missed.
	if e.missedAt > 0 {
		size = min(size, models[e.best].size(e.crowd.workers))
		if least := e.scores.least(e.crowd.workers); least <= size/2 && now < e.missedAt+enough/4*e.budget.latency {
			size = max(least, size/4)
		}
	}
	// Less predictable work needs more room: a job that turns out long keeps short ones from its slot.
	level := max(int(math.Ceil(size*headroom*math.Exp(e.variance/2))), leastLevel)
	if workers := m.backend(&e.crowd).Workers; workers > 0 {
		level = min(level, workers)
	}
	return max(level, e.batches.level(), e.config.MinLevel)
}

func (e *Estimator) dropBudget() {
	e.budget = Budget{latency: e.budget.latency}
	for j := e.crowd.jobs.First(); j != nil; j = j.link.Next() {
		j.cost, j.aside = 0, false
	}
}

// Wake returns when a Tick would raise the level, or Never.
func (e *Estimator) Wake() time.Duration {
	if e.budget.Level > 0 && e.chosen == noContention {
		return e.doubled + doubling
	}
	return policy.Never
}

// Tick takes in that the Budget still holds so many jobs back at this time.
func (e *Estimator) Tick(now time.Duration, waiting int) {
	b := &e.budget
	if e.chosen == noContention {
		if now >= e.Wake() {
			b.Level, e.doubled = 2*min(b.Level, math.MaxInt32/2), now
		}
		return
	}
	// In a steady crowd all models predict about alike, and the proof can fade. A trial renews it or ends it.
	fading := e.scores[noContention] > -2*proof && now > max(e.trial.ended, e.trial.queued)+enough/4*b.latency
	if b.Trial == 0 && e.trial.due(b.Level, waiting, fading, b.Backend.Batches, now) {
		b.Trial, e.trial.level = wide(b.Level), b.Level
	}
	e.audit(now)
}
