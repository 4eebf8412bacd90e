package admit

import "time"

// standsFor is how long a backlog stands with no more jobs before its clients are taken
// for closed loops. One that swells meanwhile shows it sooner.
const standsFor = 2 * time.Second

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
	closed   bool // the backlog has stood with no more jobs, so the clients are of that kind

	// These are as they were when the jobs last grew, or were looked at.
	then struct {
		at, work time.Duration
		jobs     int
	}
	since int // arrivals
}

func (b *backlog) workAt(now time.Duration) time.Duration { return max(b.work-(now-b.at), 0) }

// noGateWait returns how long a job that came now would wait with no gate.
func (b *backlog) noGateWait(now time.Duration) time.Duration {
	if b.closed {
		return b.wait
	}
	return b.workAt(now)
}

// reset starts again from the running jobs, when none waits.
func (b *backlog) reset(busy time.Duration, jobs int, now time.Duration) {
	*b = backlog{work: busy, at: now, mean: b.mean, wait: busy, mostJobs: jobs}
	b.mark(jobs, now)
}

func (b *backlog) mark(jobs int, now time.Duration) {
	b.then.at, b.then.work, b.then.jobs, b.since = now, b.work, jobs, 0
}

// add takes in an arrival that finds so many jobs waiting or running.
func (b *backlog) add(cost time.Duration, jobs int, now time.Duration) {
	b.work, b.at, b.longest = b.workAt(now)+cost, now, max(b.longest, cost)
	b.mean += (cost - b.mean) / mixMemory
	b.since++
	swells := b.work > b.then.work*5/4+4*b.longest && now > b.then.at+standsFor/8
	switch {
	case jobs > b.mostJobs:
		b.wait, b.mostJobs, b.closed = max(b.wait, min(b.wait+b.longest, b.work)), jobs, false
	case 2*jobs < b.mostJobs:
		b.mostJobs = jobs
	case !swells && now < b.then.at+standsFor || b.since <= jobs: // each client must have had a turn
		return
	case b.closed || b.work >= b.then.work && 10*jobs >= 9*b.then.jobs:
		b.wait, b.mostJobs, b.closed = b.mean*time.Duration(jobs), jobs+jobs/4, true
	}
	b.mark(jobs, now)
}
