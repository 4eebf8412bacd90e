package event

import (
	"math"
	"time"
)

// A ShareClock runs at the speed of one job among those that share some cores
// equally. A job's work is how far this clock moves while the job runs.
type ShareClock struct {
	Cores float64

	at      time.Duration
	reading float64 // in nanoseconds; a crowd moves it by fractions of one
}

// Advance brings the clock to now, given how many jobs have run since the last
// call, and returns its reading.
func (c *ShareClock) Advance(now time.Duration, jobs int) float64 {
	switch passed := float64(now - c.at); {
	case jobs == 0:
		c.reading = 0 // nobody holds a reading, and small ones are precise
	case float64(jobs) <= c.Cores:
		c.reading += passed
	default:
		c.reading += passed * c.Cores / float64(jobs)
	}
	c.at = now
	return c.reading
}

// A Processor shares its cores equally among its jobs, at most one core to each.
// Jobs are kept by the ShareClock reading at which they end, which no arrival or
// departure changes, so every operation takes O(log n) time.
type Processor struct {
	clock ShareClock
	jobs  Agenda // by the bits of the reading, which sort as the readings do
	due   time.Duration
}

// NewProcessor returns an idle Processor.
func NewProcessor(cores int) Processor {
	return Processor{clock: ShareClock{Cores: float64(cores)}, due: Never}
}

// Cores returns the number of cores.
func (p *Processor) Cores() float64 { return p.clock.Cores }

// Len returns the number of jobs.
func (p *Processor) Len() int { return p.jobs.Len() }

// Has reports whether id is among the jobs.
func (p *Processor) Has(id ID) bool { return p.jobs.Has(id) }

// Due returns when First ends if nothing changes, or Never.
func (p *Processor) Due() time.Duration { return p.due }

// First returns the job with the least work left.
func (p *Processor) First() ID { return p.jobs.First() }

// Add starts a job that would take work on a core of its own.
func (p *Processor) Add(id ID, work, now time.Duration) {
	ends := p.clock.Advance(now, p.Len()) + float64(work)
	p.jobs.Add(id, time.Duration(math.Float64bits(ends)))
	p.plan()
}

// Remove takes out a job, whether or not its work is done.
func (p *Processor) Remove(id ID, now time.Duration) {
	p.clock.Advance(now, p.Len())
	p.jobs.Remove(id)
	p.plan()
}

// Resize changes the number of cores. With none, no job ends.
func (p *Processor) Resize(cores float64, now time.Duration) {
	p.clock.Advance(now, p.Len())
	p.clock.Cores = cores
	p.plan()
}

func (p *Processor) plan() {
	n := float64(p.Len())
	if n == 0 || p.clock.Cores == 0 {
		p.due = Never
		return
	}
	left := math.Float64frombits(uint64(p.jobs.Due())) - p.clock.reading
	if n > p.clock.Cores {
		left = left * n / p.clock.Cores
	}
	p.due = p.clock.at + max(time.Duration(left+0.5), 0)
}
