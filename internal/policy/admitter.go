package policy

import "time"

// An Admitter decides which jobs run, and when.
//
// Offer a new job with Plan and Arrive, and end it with Leave. After every other
// event (Leave, Pause, Enqueue, Withdraw, Rest, or the time that Wake named),
// call Expire and Next until each returns nil.
//
// Only ASETS finds its level, overtakes, keeps a slot, weighs jobs, refuses by
// deadline and guards against starvation. The other orders stay as published, to serve as baselines.
type Admitter[T any] struct {
	Lengths Lengths
	// OnDecision, if set, is called during the event that led to each Decision.
	OnDecision func(Decision)

	config  Config
	level   int
	limit   int // config.Limit, or less by SetBounds
	ceiling int // on running jobs, unless they all rest
	finder  finder
	long    *longFinder[T] // nil until a long job starts
	told    teller
	shadow  bool

	shares   shares[T]
	waiting  int
	backlog  float64 // the sum of the waiting lengths, in nanoseconds
	pushed   uint64
	expiring [Begun + 1]list[T] // by patience, oldest first
	guard    guard

	running    int
	overtakers int // of those
	exempted   int // of those
	resting    int // of those; see Rest
	crowd      crowd[T]

	moved  time.Duration // when a job last started or stopped
	peeked time.Duration // when Peek last ran
	lost   time.Duration // how far crowding has set the service clock back
	tick   time.Duration // when lost was brought up to date
}

// NewAdmitter returns an Admitter with nothing running or waiting.
func NewAdmitter[T any](c Config) *Admitter[T] {
	c = c.WithDefaults()
	a := &Admitter[T]{config: c, limit: c.Limit, ceiling: c.Limit}
	a.shares.init(c)
	a.SetLevel(c.Level)
	return a
}

// Running returns the number of jobs that hold a slot.
func (a *Admitter[T]) Running() int { return a.running }

// Waiting returns the number of jobs that wait for one.
func (a *Admitter[T]) Waiting() int { return a.waiting }

// Level returns how many jobs may run without overtaking.
func (a *Admitter[T]) Level() int { return a.level }

// HasRoomToSpare reports whether any job that arrived now would start.
func (a *Admitter[T]) HasRoomToSpare() bool {
	c := &a.config
	return a.running+1 < a.level && a.finder.level == 0 && len(c.ClassLimits)+len(c.TenantLimits) == 0
}

func (a *Admitter[T]) setLevel() {
	a.level = a.ceiling
	switch {
	case a.config.Level > 0:
		a.level = min(a.level, a.config.Level)
	case a.finder.probe.probing():
		a.level = min(a.level, max(int(a.finder.capacity/2), 2, a.config.MinLevel))
	case a.finder.level > 0:
		a.level = min(a.level, max(a.finder.level, a.config.MinLevel))
	}
}

// Limit returns how many jobs may run, whatever the reason.
func (a *Admitter[T]) Limit() int { return a.limit }

// SetBounds lowers the limit to the given one, and keeps the running jobs,
// overtakers included, to a ceiling unless some of them rest.
func (a *Admitter[T]) SetBounds(limit, ceiling int) {
	a.limit = min(limit, a.config.Limit)
	a.ceiling = min(ceiling, a.limit)
	a.setLevel()
}

// SetLevel sets the level by hand or, with zero, starts to find it afresh.
func (a *Admitter[T]) SetLevel(n int) {
	a.config.Level = n
	a.finder = finder{on: n == 0 && a.config.Order == ASETS, era: a.finder.era}
	a.told = teller{}
	a.setLevel()
}

// SetShadow says whether only the limits hold jobs back. The Admitter goes on
// learning either way, and Level is the one that it would use.
func (a *Admitter[T]) SetShadow(on bool) { a.shadow = on }

// Shadow reports what SetShadow was last told.
func (a *Admitter[T]) Shadow() bool { return a.shadow }

// counted returns the number of running jobs that crowd the back end.
func (a *Admitter[T]) counted() int { return a.running - a.exempted }

// capacity returns how many jobs the back end is thought to serve at full speed.
func (a *Admitter[T]) capacity() float64 {
	if a.finder.capacity > 0 {
		return max(a.finder.capacity, 1)
	}
	return float64(a.level)
}

// A Request is what is known of work when it arrives.
type Request struct {
	Class    string
	Length   time.Duration // zero for the class's
	Target   time.Duration // Never for the default
	Deadline time.Duration // Never for none
	Weight   float64       // zero for 1
	Tenant   string
	Begun    bool
}

// Plan fills in an idle job from its request and what has been learned.
func (a *Admitter[T]) Plan(j *Job[T], r Request, now time.Duration) {
	j.Class, j.Length = a.Lengths.Class(r.Class), min(r.Length, MaxLength)
	j.band, j.startBy = 0, 0
	if j.Length <= 0 {
		j.Length = a.plannedLength(j.Class)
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
	if r.Deadline != Never {
		j.startBy = r.Deadline // Arrive makes it earlier, if the job must wait
	}
	a.Assign(j, r.Tenant, r.Weight)
}

// plannedLength keeps a class's length steady while jobs wait. Late jobs go by
// length, so its noise would shuffle them, and make some very late.
func (a *Admitter[T]) plannedLength(c *Class) time.Duration {
	p, length := &c.profile, c.Length()
	if a.waiting == 0 || float64(max(length, p.planned)) > (1.25+p.variance)*float64(min(length, p.planned)) {
		p.planned = length
	}
	return p.planned
}

// Arrive starts a job, or makes it wait, or leaves it idle and says why.
func (a *Admitter[T]) Arrive(j *Job[T], now time.Duration) Refusal {
	a.classify(j)
	a.crowd.arrive(j, now)
	if len(a.shares.tenants) > 1 {
		a.finder.sharedUntil = now + pressureLasts
	}
	// Whatever could start has started, so those who wait cannot use this slot.
	if g := a.groupOf(j); g.hasQuota() && a.mayPass(j, now) {
		a.Start(j, now)
		return NotRefused
	}
	if a.shadow {
		j.startBy = 0 // only its deadline ends its wait, and no forecast
	}
	refusal := a.refusal(j, now)
	if refusal == NotRefused {
		a.enqueue(j, now)
	}
	return refusal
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
	a.classify(j)
	j.startBy = 0
	a.enqueue(j, now)
}

func (a *Admitter[T]) enqueue(j *Job[T], now time.Duration) {
	if a.waiting == 0 {
		a.finder.beginHolding(now)
	}
	if a.isFree(j, now) {
		j.band = free
	}
	j.Arrived = now
	j.state |= waiting
	a.waiting++
	a.shares.addWaiter(a.groupOf(j).tenant, now)
	a.expiring[j.Patience].add(admitterChain, j)
	a.pushed++
	a.push(j, a.pushed)
}

// Withdraw takes a waiting job out of the queue, and leaves it idle.
func (a *Admitter[T]) Withdraw(j *Job[T]) {
	a.pull(j)
	a.expiring[j.Patience].remove(admitterChain, j)
	a.shares.removeWaiter(j.group.tenant)
	if a.waiting--; a.waiting == 0 {
		a.backlog = 0 // with its rounding errors
	}
	j.state &^= waiting
}

// Rerank gives a waiting job a new target and length. It still wins the ties
// that it would have won.
func (a *Admitter[T]) Rerank(j *Job[T], target, length time.Duration) {
	seq := j.group.queues[j.band].seq(j)
	a.pull(j)
	j.Target, j.Length = target, length
	if a.classify(j); a.isFree(j, a.tick) {
		j.band = free
	}
	a.push(j, seq)
}

func (a *Admitter[T]) push(j *Job[T], seq uint64) {
	g := j.group
	for len(g.queues) <= int(j.band) {
		g.queues = append(g.queues, bandQueue[T]{Queue: Queue[T]{Order: a.config.Order}})
	}
	q := &g.queues[j.band]
	if q.Len() == 0 {
		q.backlog, q.latest = 0, j.Target
	}
	q.push(j, seq)
	g.occupied |= 1 << j.band
	a.shares.roster.touch(g.tenant)
	q.backlog, q.latest = q.backlog+float64(j.Length), max(q.latest, j.Target)
	a.backlog += float64(j.Length)
}

func (a *Admitter[T]) pull(j *Job[T]) {
	q := &j.group.queues[j.band]
	if q.Remove(j); q.Len() == 0 {
		j.group.occupied &^= 1 << j.band
	}
	a.shares.roster.touch(j.group.tenant)
	q.backlog -= float64(j.Length)
	a.backlog -= float64(j.Length)
}

// Next starts and returns the job that Peek names. One that could no longer meet
// its deadline is returned too, but idle.
func (a *Admitter[T]) Next(now time.Duration) *Job[T] {
	j := a.Peek(now)
	switch {
	case j == nil:
	case j.startBy != 0 && now > j.startBy && !a.shadow:
		a.Withdraw(j)
	default:
		a.Start(j, now)
	}
	return j
}

// Start gives a slot to a waiting or idle job. The caller has made sure, with
// Peek or by counting, that the limit allows one more.
func (a *Admitter[T]) Start(j *Job[T], now time.Duration) {
	if j.Waiting() {
		a.rescue(j, j, now)
		a.Withdraw(j)
	}
	if j.band == free {
		a.classify(j)
	}
	j.served -= a.serviceClock(now)
	j.state |= running
	switch {
	case j.Class != nil && j.Class.profile.exempt:
		j.state |= exempt
		a.exempted++
	case a.counted()-a.overtakers >= a.level:
		j.state |= overtaking
		a.overtakers++
	}
	a.running++
	j.Arrived, j.index, a.moved = now, int32(a.counted()), now
	a.crowd.add(j)
	a.groupOf(j).start(j.Length)
	a.shares.roster.touch(j.group.tenant)
	a.watchStart(j, now)
}

// Split starts part of a waiting job as the idle job part. The whole keeps its
// place: the caller goes on to Rerank or Withdraw it.
func (a *Admitter[T]) Split(whole, part *Job[T], now time.Duration) {
	a.rescue(whole, part, now)
	a.crowd.arrive(whole, now)
	part.Length, part.band, part.Class, part.group = whole.Length, whole.band, whole.Class, whole.group
	part.group.hold()
	a.Start(part, now)
}

// Rest says whether a running job is keeping its slot without working. It may
// be waiting for a job that waits, so one starts above the level when all that
// run rest, or when some do and nothing has moved for a while.
func (a *Admitter[T]) Rest(j *Job[T], rests bool) {
	switch was := j.state&resting != 0; {
	case rests && !was:
		a.resting++
		j.state |= resting
	case was && !rests:
		a.resting--
		j.state &^= resting
	}
}

// Pause takes a running job's slot and leaves the job idle. To resume it, offer
// it again with Arrive or Enqueue: it is then Begun, and as long as what remains.
func (a *Admitter[T]) Pause(j *Job[T], now time.Duration) {
	stint := a.stop(j, now)
	j.Patience, j.startBy, j.state = Begun, 0, j.state&watched|resumed
	if j.Length -= stint; j.Length <= 0 {
		// Most work that outruns its estimate is nearly done, but some is far from it.
		j.Length = min(max(j.served/4, 1), MaxLength)
	}
}

// Leave ends a job that is running or idle, and learns from its service time.
func (a *Admitter[T]) Leave(j *Job[T], now time.Duration, o Outcome) {
	if j.Running() {
		if a.finder.on {
			a.observe(j, now, o)
		}
		a.stop(j, now)
	}
	if j.state&watched != 0 {
		a.unwatch(j, now, o)
	}
	if j.Class != nil {
		j.Class.Learn(j.served, o)
	}
	j.served, j.state = 0, 0
	a.shares.release(j)
}

// stop frees a job's slot, and returns about how much service it has had since it started.
func (a *Admitter[T]) stop(j *Job[T], now time.Duration) time.Duration {
	elapsed := now - j.Arrived
	j.served += a.serviceClock(now)
	switch f := &a.finder; {
	case j.state&resumed != 0:
	case j.state&exempt != 0:
		j.served = elapsed
	case f.firstCome && f.level > 0 && j.Class != nil:
		j.served = f.serviceByWorkers(&j.Class.profile, int(j.index), elapsed, now)
	}
	if j.state&watched != 0 {
		a.long.turn(j, float64(now), a.long.share)
	}
	stint := elapsed
	if j.state&resumed == 0 {
		stint = j.served
	} else if n, c := float64(a.counted()), a.capacity(); n > c {
		stint = time.Duration(float64(elapsed) * c / n)
	}
	if j.state&overtaking != 0 {
		a.overtakers--
	}
	if j.state&exempt != 0 {
		a.exempted--
	}
	a.Rest(j, false)
	a.running--
	a.crowd.remove(j)
	j.group.stop(stint - j.Length)
	a.shares.roster.touch(j.group.tenant)
	a.moved = now
	if j.state&rescued != 0 && a.finder.on { // lengths learned before the level was found are too long
		a.guard.refund(j.Length - stint)
	}
	a.guard.earn(stint, a.waiting > 0 && a.starving(now) != nil)
	return stint
}

// serviceClock runs at the speed of one job on a back end that is shared by
// all, so the lengths that it measures are free of crowding.
func (a *Admitter[T]) serviceClock(now time.Duration) time.Duration {
	if n, c := float64(a.counted()), a.capacity(); n > c {
		a.lost += time.Duration(float64(now-a.tick) * (1 - c/n))
	}
	if l := a.long; l != nil && len(l.watched) > 0 {
		l.share += float64(now-a.tick) / float64(max(a.counted(), 1))
	}
	a.tick = now
	return now - a.lost
}
