package policy

import (
	"math/bits"
	"time"
)

// Config is an Admitter's settings. Every field but Order must be positive.
type Config struct {
	Order   Order
	Limit   int           // jobs that may run, whatever the reason
	Level   int           // jobs that may run without overtaking; at most Limit
	Room    int           // new jobs that may wait
	MaxWait time.Duration // see Patience
}

// An Admitter decides which jobs run, and when.
//
// Offer a new job with Arrive. After every other event (Leave, Pause, Enqueue,
// Withdraw, or the time that Wake named), call Expire and Next until each
// returns nil.
//
// Only ASETS overtakes, keeps a slot and guards against starvation. The other
// orders stay as published, so that they can serve as baselines.
type Admitter[T any] struct {
	Lengths Lengths
	config  Config

	queues   []Queue[T] // by band
	occupied uint32     // bit b is set if queues[b] is not empty
	waiting  int
	backlog  time.Duration // the sum of the waiting lengths
	pushed   uint64
	expiring [Begun + 1]list[T] // by patience, oldest first

	running    int
	overtakers int // of those
	resting    int // of those; see Rest
	ceiling    int // on running jobs, unless they all rest
	crowd      crowd[T]
	guard      guard

	moved time.Duration // when a job last started or stopped
	lost  time.Duration // how far crowding has set the service clock back
	tick  time.Duration // when lost was brought up to date
}

// NewAdmitter returns an Admitter with nothing running or waiting.
func NewAdmitter[T any](c Config) *Admitter[T] { return &Admitter[T]{config: c, ceiling: c.Limit} }

// Running returns the number of jobs that hold a slot.
func (a *Admitter[T]) Running() int { return a.running }

// Waiting returns the number of jobs that wait for one.
func (a *Admitter[T]) Waiting() int { return a.waiting }

// Level returns how many jobs may run without overtaking.
func (a *Admitter[T]) Level() int { return a.config.Level }

// Backlog returns about how long the waiting jobs will take to clear.
func (a *Admitter[T]) Backlog() time.Duration { return a.backlog / time.Duration(a.config.Level) }

// SetCeiling keeps the running jobs to n, overtakers included, unless they all rest.
func (a *Admitter[T]) SetCeiling(n int) {
	a.ceiling = min(n, a.config.Limit)
	a.config.Level = min(a.config.Level, n)
}

// Rest says whether a running job is keeping its slot without working. When all
// do, they may be waiting for a job that waits, so one starts above the level.
func (a *Admitter[T]) Rest(j *Job[T], resting bool) {
	switch {
	case resting && !j.resting:
		a.resting++
	case !resting && j.resting:
		a.resting--
	}
	j.resting = resting
}

// A Request is what is known of work when it arrives.
type Request struct {
	Class    string
	Length   time.Duration // zero for the class's
	Target   time.Duration // Never for the default
	Deadline time.Duration // Never for none
	Begun    bool
}

// Plan fills in an idle job from its request and what has been learned.
func (a *Admitter[T]) Plan(j *Job[T], r Request, now time.Duration) {
	j.Class, j.Length, j.served = a.Lengths.Class(r.Class), min(r.Length, MaxLength), 0
	j.band = 0
	if j.Length <= 0 {
		j.Length = j.Class.Length()
		if !j.Class.Measured() {
			j.band = unmeasured
		}
	}
	if r.Target == Never {
		r.Target = now + Allowance(j.Length)
	}
	j.Target = min(r.Target, r.Deadline)
	switch {
	case r.Begun:
		j.Patience = Begun
	case r.Deadline != Never:
		j.Patience = Patient
	default:
		j.Patience = Bounded
	}
}

// Arrive starts a job, or makes it wait, or, if the waiting room is full,
// leaves it idle. Ask the job which.
func (a *Admitter[T]) Arrive(j *Job[T], now time.Duration) {
	a.classify(j)
	a.crowd.arrived[j.band] = max(now, 1)
	// Whatever could start has started, so those who wait cannot use this slot.
	if a.mayStart(j.band, now) {
		j.Arrived = now
		a.Start(j, now)
	} else if a.waiting < a.config.Room || j.Patience == Begun {
		a.Enqueue(j, now)
	}
}

// classify puts a job in its length's band, unless its length is still a guess.
func (a *Admitter[T]) classify(j *Job[T]) {
	switch {
	case a.config.Order != ASETS:
		j.band = 0
	case j.band != unmeasured:
		j.band = bandOf(j.Length)
	}
}

// Enqueue makes an idle job wait, even if it could start or the room is full.
func (a *Admitter[T]) Enqueue(j *Job[T], now time.Duration) {
	j.Arrived, j.state = now, waiting
	a.classify(j)
	a.waiting++
	a.expiring[j.Patience].add(admitterChain, j)
	a.pushed++
	a.push(j, a.pushed)
}

// Withdraw takes a waiting job out of the queue, and leaves it idle.
func (a *Admitter[T]) Withdraw(j *Job[T]) {
	a.pull(j)
	a.expiring[j.Patience].remove(admitterChain, j)
	a.waiting--
	j.state = idle
}

func (a *Admitter[T]) push(j *Job[T], seq uint64) {
	for len(a.queues) <= int(j.band) {
		a.queues = append(a.queues, Queue[T]{Order: a.config.Order})
	}
	a.queues[j.band].push(j, seq)
	a.occupied |= 1 << j.band
	a.backlog += j.Length
}

func (a *Admitter[T]) pull(j *Job[T]) {
	q := &a.queues[j.band]
	if q.Remove(j); q.Len() == 0 {
		a.occupied &^= 1 << j.band
	}
	a.backlog -= j.Length
}

// Peek returns the waiting job that should start now, or nil if none may.
func (a *Admitter[T]) Peek(now time.Duration) *Job[T] {
	a.crowd.keptUntil = 0
	if a.waiting == 0 || a.running >= a.config.Limit {
		return nil
	}
	a.rankMeasured(now)
	var best entry[T]
	for set := a.occupied; set != 0; set &= set - 1 {
		b := band(bits.TrailingZeros32(set))
		head := a.queues[b].head(now)
		if (best.job == nil || head.before(best.rank)) && a.mayStart(b, now) {
			best = head
		}
	}
	if j := a.starving(now); j != nil && a.guard.affords(j.Length) {
		return j
	}
	return best.job
}

// Best returns the most urgent waiting job, whether or not it may start.
func (a *Admitter[T]) Best(now time.Duration) *Job[T] {
	var best entry[T]
	for set := a.occupied; set != 0; set &= set - 1 {
		if head := a.queues[bits.TrailingZeros32(set)].head(now); best.job == nil || head.before(best.rank) {
			best = head
		}
	}
	return best.job
}

// rankMeasured gives jobs that queued on a guess the length learned since.
func (a *Admitter[T]) rankMeasured(now time.Duration) {
	for a.occupied&(1<<unmeasured) != 0 {
		head := a.queues[unmeasured].head(now)
		j := head.job
		if !j.Class.Measured() {
			return
		}
		a.pull(j)
		j.Length = j.Class.Length()
		j.band = bandOf(j.Length)
		a.push(j, head.seq)
	}
}

// Next starts and returns the job that Peek names.
func (a *Admitter[T]) Next(now time.Duration) *Job[T] {
	j := a.Peek(now)
	if j != nil {
		a.Start(j, now)
	}
	return j
}

// Start gives a slot to a waiting or idle job. The caller has made sure, with
// Peek or by counting, that the limit allows one more.
func (a *Admitter[T]) Start(j *Job[T], now time.Duration) {
	if j.state == waiting {
		a.guard.spend(j.Length, j == a.starving(now))
		a.Withdraw(j)
	}
	j.started = a.serviceClock(now)
	j.state = running
	if a.running-a.overtakers >= a.config.Level {
		j.state = overtaking
		a.overtakers++
	}
	a.running++
	a.crowd.add(j)
	a.moved = now
}

// Split starts part of a waiting job as the idle job part. The whole keeps its
// place: the caller goes on to Rerank or Withdraw it.
func (a *Admitter[T]) Split(whole, part *Job[T], now time.Duration) {
	a.guard.spend(whole.Length, whole == a.starving(now))
	part.Length, part.band = whole.Length, whole.band
	a.Start(part, now)
}

// Rerank gives a waiting job a new target and length. It still wins the ties
// that it would have won.
func (a *Admitter[T]) Rerank(j *Job[T], target, length time.Duration) {
	seq := a.queues[j.band].seq(j)
	a.pull(j)
	j.Target, j.Length = target, length
	a.classify(j)
	a.push(j, seq)
}

// Pause takes a running job's slot and leaves the job idle. To resume it, offer
// it again with Arrive or Enqueue: it is then Begun, and as long as what remains.
func (a *Admitter[T]) Pause(j *Job[T], now time.Duration) {
	served := a.stop(j, now)
	j.Patience = Begun
	if j.Length -= served; j.Length <= 0 {
		// Most work that outruns its estimate is nearly done, but some is far from it.
		j.Length = min(max(j.served/4, 1), MaxLength)
	}
}

// Leave ends a job that is running or paused, and learns from its service time.
func (a *Admitter[T]) Leave(j *Job[T], now time.Duration, o Outcome) {
	if j.Running() {
		a.stop(j, now)
	}
	if j.Class != nil {
		j.Class.Learn(j.served, o)
	}
	j.served = 0
}

// stop frees a job's slot, and returns its service time since it last started.
func (a *Admitter[T]) stop(j *Job[T], now time.Duration) time.Duration {
	served := max(a.serviceClock(now)-j.started, 0)
	j.served += served
	if j.state == overtaking {
		a.overtakers--
	}
	a.Rest(j, false)
	a.running--
	a.crowd.remove(j)
	j.state = idle
	a.moved = now
	a.guard.earn(served, a.starving(now) != nil)
	return served
}

// serviceClock runs at the speed of one job on a back end that shares Level
// processors, so the lengths that it measures are free of crowding.
func (a *Admitter[T]) serviceClock(now time.Duration) time.Duration {
	if excess := a.running - a.config.Level; excess > 0 {
		a.lost += (now - a.tick) / time.Duration(a.running) * time.Duration(excess)
	}
	a.tick = now
	return now - a.lost
}
