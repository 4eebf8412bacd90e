package capacity

import "time"

// batches follows how many jobs end together, as those of a group commit do. Such a
// back end does less with a smaller crowd, however its times look.
type batches struct {
	last   time.Duration // when a job ended
	before int           // how many ended together with it, and before it
	mean   float64       // of that
}

// add takes in the end of a job. Ends are together if they are far closer than usual.
func (b *batches) add(now, usual time.Duration) {
	if b.before++; now-b.last > usual/enough {
		b.before = 0
	}
	b.last = now
	b.mean += (float64(b.before) - b.mean) / enough
}

// level returns room for one batch to run while the next gathers and grows.
func (b *batches) level() int { return int(6*b.mean) + 1 }
