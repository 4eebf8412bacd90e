package admit

import "time"

// A backlog is how long the back end would need for all that has come, if none had been held back.
type backlog struct {
	work    time.Duration
	at      time.Duration // when work was brought up to date
	queued  time.Duration // when an arrival last found others waiting
	longest time.Duration // the highest cost of the jobs that have come
	mean    time.Duration // of their costs

	// Clients that wait for each answer send again sooner when short work goes first, so
	// their backlog grows by our own doing, while their number does not. So the wait with
	// no gate is the highest work, but it grows only with the number of jobs.
	wait     time.Duration
	mostJobs int
	grew     time.Duration // when that was last set
	closed   bool          // the backlog stands, with no more jobs: the clients are of that kind
}

func (b *backlog) workAt(now time.Duration) time.Duration { return max(b.work-(now-b.at), 0) }

// reset starts again from the running jobs, when none waits.
func (b *backlog) reset(busy time.Duration, jobs int, now time.Duration) {
	*b = backlog{work: busy, at: now, mean: b.mean, wait: busy, mostJobs: jobs, grew: now}
}

// add takes in an arrival that finds so many jobs waiting or running.
func (b *backlog) add(cost time.Duration, jobs int, now time.Duration) {
	b.work, b.at, b.longest = b.workAt(now)+cost, now, max(b.longest, cost)
	b.mean += (cost - b.mean) / mixMemory
	switch {
	case jobs > b.mostJobs:
		b.wait, b.closed = max(b.wait, min(b.wait+b.longest, b.work)), false
		b.mostJobs, b.grew = jobs, now
	case 2*jobs < b.mostJobs:
		b.mostJobs, b.grew = jobs, now
	case b.work >= b.wait && now-b.grew > max(b.wait, time.Second):
		b.wait, b.closed = b.mean*time.Duration(jobs), true
	}
}
