// Package admit decides which jobs run, and when. It joins three policies: length
// says how long a job will take, capacity how many may run, and order who goes next.
package admit

import (
	"cmp"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// An Admitter holds a set of slots, and the jobs that wait for them.
//
// Offer a new job with Plan and Arrive, and end it with Leave. After any other
// call that changes something, call Dispatch.
//
// Only ASETS finds its level, overtakes, keeps a slot, weighs jobs, refuses by
// deadline and guards against starvation. The other orders stay as published, to serve as baselines.
type Admitter[T any] struct {
	Lengths length.Table[capacity.Baseline]

	config      Config
	waitIsGiven bool // MaxWait is not the default
	queue       *order.Scheduler[*Job[T]]
	capacity    *capacity.Estimator
	slots       slots[T]
	expiring    [Begun + 1]policy.List[Job[T]] // the waiting jobs by kind, oldest first

	held heldJobs[T]

	driver Driver[T]
	alarm  time.Duration // what the driver's timer is set to, or Never
}

// New returns an Admitter with nothing running or waiting.
func New[T any](c Config, driver Driver[T]) *Admitter[T] {
	waitIsGiven := c.MaxWait != 0
	c = c.WithDefaults()
	a := &Admitter[T]{config: c, waitIsGiven: waitIsGiven, driver: driver, alarm: policy.Never}
	a.queue = order.NewScheduler(order.Config{
		Order: c.Order, Unguarded: c.Unguarded, ClassLimits: c.ClassLimits, TenantLimits: c.TenantLimits,
	}, &a.slots)
	a.capacity = capacity.New(capacity.Config{MinLevel: c.MinLevel, OnDecision: driver.Decided})
	a.slots = slots[T]{budget: a.capacity.Budget(), mayOvertake: c.Order == order.ASETS, queue: a.queue, lengths: &a.Lengths}
	a.SetLimit(c.Limit)
	a.SetLevel(c.Level)
	return a
}

// Running returns the number of jobs that hold a slot.
func (a *Admitter[T]) Running() int { return a.slots.running }

// Waiting returns the number of jobs that wait for one.
func (a *Admitter[T]) Waiting() int { return a.queue.Len() }

// Limit returns how many jobs may run, whatever the reason.
func (a *Admitter[T]) Limit() int { return a.slots.limit }

// SetLimit lowers the limit from the configured one, or puts it back.
func (a *Admitter[T]) SetLimit(n int) {
	a.slots.limit = min(n, a.config.Limit)
	a.slots.level = min(cmp.Or(a.config.Level, a.slots.limit), a.slots.limit)
}

// Level returns how many jobs may run without overtaking.
func (a *Admitter[T]) Level() int {
	return min(cmp.Or(a.slots.budget.Level, a.slots.level), a.slots.level)
}

// Backend returns what the jobs have been found to run on.
func (a *Admitter[T]) Backend() capacity.Backend { return a.slots.budget.Backend }

// SetLevel sets the level by hand or, with zero, starts to find it afresh.
func (a *Admitter[T]) SetLevel(n int) {
	a.config.Level = n
	if a.SetLimit(a.slots.limit); n > 0 || a.config.Order != order.ASETS {
		n = a.slots.level
	}
	a.capacity.Assume(n)
}

// Shadow reports what SetShadow was last told.
func (a *Admitter[T]) Shadow() bool { return a.slots.shadow }

// SetShadow says whether only the limits hold jobs back. The Admitter goes on
// learning either way, and Level is the one that it would use.
func (a *Admitter[T]) SetShadow(on bool) { a.slots.shadow = on }

// HasRoomToSpare reports whether any job that arrived now would start.
func (a *Admitter[T]) HasRoomToSpare() bool {
	return a.slots.running+1 < a.slots.level && a.slots.budget.Level == 0 && len(a.config.ClassLimits)+len(a.config.TenantLimits) == 0
}

// WithinLimits reports whether the limits allow a job to start, whatever the level.
func (a *Admitter[T]) WithinLimits(j *Job[T]) bool { return !a.slots.full() && j.WithinOwnLimits() }

// A Request is what is known of work when it arrives.
type Request struct {
	Class    string
	Features string
	Length   time.Duration // zero for the class's
	Target   time.Duration // Never for the default
	Deadline time.Duration // Never for none
	Weight   float64       // zero for 1
	Tenant   string
	Quota    string // the key of ClassLimits that it counts against, if not its class
	Begun    bool
}

// leadLengths is how many of its lengths early a job aims to finish under a found level.
// It will wait for a slot and then share the cores, so one that aims at its target just misses it.
const leadLengths = 3

// Plan fills in an idle job from its request and what has been learned.
func (a *Admitter[T]) Plan(j *Job[T], r Request, now time.Duration) {
	j.seen.Features = length.Features{Query: r.Features, Tenant: r.Tenant}
	j.Class, j.Length = a.Lengths.Class(r.Class).Part(&j.seen), min(r.Length, policy.MaxLength)
	j.Band, j.startBy, j.deadline, j.timeout = 0, 0, r.Deadline, r.Deadline-now
	if j.Length <= 0 {
		noise := 1.0
		if a.Waiting() > 0 {
			noise = 1.25 + j.baseline().Variance()
		}
		if j.Length = j.Class.Plan(cmp.Or(a.slots.budget.Length(j.baseline()), j.Class.Length()), noise); !j.Class.Measured() {
			j.Band = policy.Unmeasured
		}
	}
	j.soonest, j.resumed = now+j.Length, false
	given := r.Target != policy.Never
	if !given {
		r.Target = now + policy.Allowance(j.Length)
	}
	j.Target, j.Kind = min(r.Target, r.Deadline), NoDeadline
	if j.allowance, j.lead = j.Target-now, 0; given && a.slots.budget.Level > 0 {
		j.lead = min(leadLengths*j.Length, max(j.allowance, 0)/2)
	}
	if r.Deadline != policy.Never {
		j.Kind, j.startBy = HasDeadline, r.Deadline // Arrive makes that earlier, if the job must wait
	}
	if r.Begun {
		j.Kind = Begun
	}
	j.Job.Owner = j
	a.queue.Assign(&j.Job, r.Tenant, cmp.Or(r.Quota, j.Class.Name()), r.Weight)
}

// Assign says whose an idle job is and what it weighs, until it leaves. Plan does the same.
func (a *Admitter[T]) Assign(j *Job[T], tenant string, weight float64) {
	var class string
	if j.Job.Owner = j; j.Class != nil {
		class = j.Class.Name()
	}
	a.queue.Assign(&j.Job, tenant, class, weight)
}

// prepare assigns a job if nobody has, and puts it in its length's band unless that is a guess.
func (a *Admitter[T]) prepare(j *Job[T]) {
	if !j.Assigned() {
		a.Assign(j, "", 1)
	}
	switch {
	case a.config.Order != order.ASETS:
		j.Band = 0
	case j.Band != policy.Unmeasured:
		j.Band = policy.BandOf(j.Length)
	}
}

// Arrive starts a job, or makes it wait, or leaves it idle and says why. It needs no Dispatch.
func (a *Admitter[T]) Arrive(j *Job[T], now time.Duration) Refusal {
	a.prepare(j)
	a.slots.arrivals.add(j.lengthBand(), j.Length, j.exempt(), now)
	a.addToBacklog(j, now)
	// Whatever could start has started, so those who wait cannot use this slot.
	if j.WithinOwnLimits() && a.slots.MayStart(j, now) {
		a.start(j, now)
		return NotRefused
	}
	refusal := a.refusal(j, now)
	if refusal == NotRefused {
		a.enqueue(j, now)
		a.setAlarm(now)
	}
	return refusal
}

// Enqueue makes an idle job wait, even if it could start or the room is full.
func (a *Admitter[T]) Enqueue(j *Job[T], now time.Duration) {
	a.prepare(j)
	j.startBy = 0
	a.enqueue(j, now)
}

func (a *Admitter[T]) enqueue(j *Job[T], now time.Duration) {
	if a.Waiting() == 0 {
		a.capacity.QueueFormed()
	}
	if a.slots.unproven(j, now) {
		j.Band = policy.Unheld
	} else if a.slots.budget.Level > 0 && j.soonest != 0 && a.WithinLimits(j) {
		a.held.add(j, a.passTime(j, now))
		j.Grace = a.grace(j, now)
	}
	a.slots.stayContested = a.slots.contested(now)
	j.state, j.Target = j.state|waiting, j.Target-j.lead
	a.expiring[j.Kind].Add(&j.link, j)
	a.queue.Push(&j.Job, now)
}

// Withdraw takes a waiting job out of the queue, and leaves it idle.
func (a *Admitter[T]) Withdraw(j *Job[T]) {
	j.state &^= waiting
	a.expiring[j.Kind].Remove(&j.link)
	a.held.remove(j)
	a.queue.Remove(&j.Job)
	j.Grace = 0
	if j.Target += j.lead; a.Waiting() == 0 {
		a.capacity.QueueEmptied()
		a.slots.stayContested = false
	}
}

// Rerank gives a waiting job a new target and length. It still wins the ties
// that it would have won.
func (a *Admitter[T]) Rerank(j *Job[T], target, length time.Duration) {
	a.queue.Update(&j.Job, func() {
		j.Target, j.Length = target, length
		if a.prepare(j); a.slots.unproven(j, j.Arrived) {
			j.Band = policy.Unheld
		}
	})
}

// Start gives a slot to a waiting or idle job. The caller has made sure that the
// limit allows one more.
func (a *Admitter[T]) Start(j *Job[T], now time.Duration) {
	if j.Waiting() {
		if a.queue.Chosen(&j.Job, now) {
			j.state |= rescued
		}
		a.Withdraw(j)
	}
	if !j.Assigned() {
		a.Assign(j, "", 1)
	}
	a.start(j, now)
}

func (a *Admitter[T]) start(j *Job[T], now time.Duration) {
	if j.Band == policy.Unheld {
		a.prepare(j)
	}
	j.Arrived = now
	a.capacity.Start(&j.run, j.baseline(), j.Length, now)
	a.slots.take(j, now)
	a.queue.Started(&j.Job)
}

// Split starts part of a waiting job as the idle job part. The whole keeps its
// place: the caller goes on to Rerank or Withdraw it.
func (a *Admitter[T]) Split(whole, part *Job[T], now time.Duration) {
	if a.queue.Chosen(&whole.Job, now) {
		part.state |= rescued
	}
	a.slots.arrivals.add(whole.lengthBand(), whole.Length, whole.exempt(), now)
	part.allowance = whole.Target - whole.Arrived
	part.Job.Owner, part.Length, part.Band, part.Class = part, whole.Length, whole.Band, whole.Class
	a.queue.AssignLike(&part.Job, &whole.Job)
	a.Start(part, now)
}

// SetBlocked says whether a running job is keeping its slot without working. It may
// be waiting for a job that waits, so one starts above the level when all that run
// are blocked, or when some are and nothing has moved for a while.
func (a *Admitter[T]) SetBlocked(j *Job[T], on bool) { a.slots.setBlocked(j, on) }

// Moved records progress that took no new slot, so that Begun jobs wait on.
func (a *Admitter[T]) Moved(now time.Duration) { a.slots.moved = now }

// Pause takes a running job's slot and leaves the job idle. To resume it, offer
// it again with Arrive or Enqueue: it is then Begun, and as long as what remains.
func (a *Admitter[T]) Pause(j *Job[T], now time.Duration) {
	service := a.capacity.Pause(&j.run, now)
	a.stop(j, service.Last, now)
	j.Kind, j.startBy, j.resumed = Begun, 0, true
	if j.Length -= service.Last; j.Length <= 0 {
		// Most work that outruns its estimate is nearly done, but some is far from it.
		j.Length = min(max(service.Total/4, 1), policy.MaxLength)
	}
}

// Leave ends a job that is running or idle, and learns from its service time.
func (a *Admitter[T]) Leave(j *Job[T], now time.Duration, o policy.Outcome) {
	took := now - j.Arrived
	if j.Running() && took > j.allowance && !j.run.Exempt() {
		a.slots.noteLate(j, took, now)
	}
	missed := j.hasDeadline() && now >= j.deadline && 2*took >= j.timeout // and not mostly by waiting here
	service := a.capacity.End(&j.run, j.timed(o, now), missed, now)
	if j.Running() {
		a.stop(j, service.Last, now)
	}
	if j.Class != nil {
		j.Class.LearnFrom(&j.seen, service.Total, o)
	}
	j.seen = length.Job[capacity.Baseline]{}
	a.queue.Release(&j.Job)
}

func (a *Admitter[T]) stop(j *Job[T], served, now time.Duration) {
	// Lengths that were learned before the level was found are too long.
	if j.state&rescued != 0 && a.config.Level == 0 {
		a.queue.Refund(j.Length - served)
	}
	a.slots.free(j, now)
	a.queue.Stopped(&j.Job, served, now)
}
