package capacity

import (
	"math"
	"time"
)

// An intake is the work that a back end has been given while it had no core to spare.
// If it were any larger than that work needs, it would have emptied. That holds
// in whatever order it serves its jobs, where the models each assume some order.
type intake struct {
	since       time.Duration
	least       float64 // crowd since then
	running     amount  // the jobs that run now
	given, done amount  // given includes those that ran at the start
}

// An amount is a sum of lengths in nanoseconds, and its variance.
type amount struct{ mean, variance float64 }

func (a *amount) add(b amount, times float64) {
	a.mean, a.variance = a.mean+times*b.mean, a.variance+times*b.variance
}

// start takes in a job that joins a crowd, on a back end that is thought to have the given size.
func (i *intake) start(work amount, crowd, size float64, now time.Duration) {
	if i.least < size {
		i.since, i.given, i.done, i.least = now, i.running, amount{}, crowd+1
	} else if span := now - i.since; span > baselineMemory {
		i.since += span / 2
		i.given.add(i.done, -0.5)
		i.done.add(i.done, -0.5)
	}
	i.running.add(work, 1)
	i.given.add(work, 1)
}

// stop takes in a job that leaves the given crowd behind, finished or not.
func (i *intake) stop(work amount, crowd float64) {
	i.least = min(i.least, crowd)
	i.running.add(work, -1)
}

// most returns the greatest size that the back end can have. Work that does not finish shows
// nothing, as it may be waiting for something else. Nor do a few jobs, which may just be long.
func (i *intake) most(crowd int, now time.Duration) float64 {
	if now == i.since || crowd < enough/4 || i.done.mean < i.given.mean/4 {
		return math.Inf(1)
	}
	const margin = 1.2 // for lengths that are not well known, and the gaps between models
	most := margin * (i.given.mean + 2*math.Sqrt(max(i.given.variance, 0))) / float64(now-i.since)
	if most >= i.least {
		return math.Inf(1) // a larger one would have done no more
	}
	return most
}
