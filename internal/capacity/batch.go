package capacity

import "time"

// batches follows how many jobs end together, as those of a group commit do. Such a
// back end does less with a smaller crowd, however its times look.
type batches struct {
	last   time.Duration // when a job ended
	gap    time.Duration // the mean time between ends
	before int           // how many ended together with it, and before it
	mean   float64       // of that
}

// add takes in the end of a job. Ends are together if they are far closer than usual.
func (b *batches) add(now, latency time.Duration, crowd int) {
	gap := now - b.last
	if b.before++; gap > min(b.gap, latency/time.Duration(crowd))/enough {
		b.before = 0
	}
	b.last, b.gap = now, b.gap+(min(gap, latency)-b.gap)/enough
	b.mean += (float64(b.before) - b.mean) / enough
}

// level returns room for one batch to run while the next gathers and grows.
func (b *batches) level() int { return int(6*b.mean) + 1 }
