// Package capacity answers how many jobs may run. An [Estimator] takes samples of
// the jobs as they arrive, start and end, and returns a [Budget].
package capacity

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// pressureLasts is how long a missed deadline, or a second tenant, is remembered.
const pressureLasts = 2 * time.Second

// Config is an Estimator's settings.
type Config struct {
	Find     bool // false never finds a level
	MinLevel int  // the least level that may be found
	// OnDecision, if set, is called during the event that led to each Decision.
	OnDecision func(Decision)
}

// An Estimator follows the running jobs, and finds the level from their times.
// Call SetLimit and SetLevel before anything else.
type Estimator struct {
	config Config
	limit  int
	byHand int // the level, or zero
	level  int
	shadow bool

	finder finder
	long   *longFinder // nil until a long job starts
	told   teller

	arrivals Mix
	holding  bool             // some job waits
	running  policy.List[Run] // oldest first, but for the exempt
	counted  int              // how many those are
	lost     time.Duration    // how far crowding has set the service clock back
	tick     time.Duration    // when lost was brought up to date
}

// A Run is one job's time on the back end, from its first Start to its End.
type Run struct {
	// Length is the job's expected length. Its caller keeps it up to date.
	Length time.Duration

	baseline *Baseline // nil for a job with no class
	link     policy.Link[Run]
	started  time.Duration // its last start
	served   time.Duration // while it runs, less the service clock at that start
	ahead    int           // the jobs that were counted at that start, itself included

	running bool
	exempt  bool // it is not counted
	resumed bool // it has run before
	watched bool // see longFinder
}

// Exempt reports whether the running job does not count against the level.
func (j *Run) Exempt() bool { return j.exempt }

// usualLength returns the job's length on a calm back end.
func (j *Run) usualLength() time.Duration {
	if p := j.baseline; p != nil && p.samples > 0 {
		return max(j.Length, time.Duration(p.length))
	}
	return j.Length
}

// A Sample is how a job ended.
type Sample struct {
	Outcome   policy.Outcome
	OutOfTime bool // it had too little time left before its deadline
}

// Service is the time that a job has had, with the crowding taken out.
type Service struct {
	Last  time.Duration // since its last start
	Total time.Duration
}

// New returns an Estimator with nothing running.
func New(c Config) *Estimator { return &Estimator{config: c} }

// Budget returns how many jobs may run now.
func (e *Estimator) Budget() Budget {
	f := &e.finder
	b := Budget{
		Level: e.level, Finding: f.on, Found: f.level,
		Capacity: f.capacity, FirstCome: f.firstCome, Probing: f.probe.probing(), Overloaded: f.overloaded,
		MissingUntil: f.pressedUntil, SharedUntil: f.sharedUntil, Arrivals: &e.arrivals,
	}
	if e.long != nil {
		b.Long = e.longBudget()
	}
	return b
}

// SetLimit bounds the level.
func (e *Estimator) SetLimit(n int) {
	e.limit = n
	e.setLevel()
}

// SetLevel sets the level by hand or, with zero, starts to find it afresh.
func (e *Estimator) SetLevel(n int) {
	e.byHand = n
	e.finder = finder{on: n == 0 && e.config.Find, era: e.finder.era}
	e.told = teller{}
	e.setLevel()
}

// SetShadow says whether the Budget is being ignored.
func (e *Estimator) SetShadow(on bool) { e.shadow = on }

func (e *Estimator) setLevel() {
	e.level = e.limit
	switch {
	case e.byHand > 0:
		e.level = min(e.level, e.byHand)
	case e.finder.probe.probing():
		e.level = min(e.level, max(int(e.finder.capacity/2), 2, e.config.MinLevel))
	case e.finder.level > 0:
		e.level = min(e.level, max(e.finder.level, e.config.MinLevel))
	}
}

// Arrived takes in a job's arrival, with the band that it has on a calm back end.
func (e *Estimator) Arrived(b policy.Band, exempt bool) { e.arrivals.add(b, exempt) }

// Shared notes that several tenants have work.
func (e *Estimator) Shared(now time.Duration) { e.finder.sharedUntil = now + pressureLasts }

// Missed notes that a job was refused because it could not meet its deadline.
func (e *Estimator) Missed(now time.Duration) {
	e.finder.pressedUntil, e.finder.window.held = now+pressureLasts, true
}

// QueueFormed notes that a job waits where none did.
func (e *Estimator) QueueFormed(now time.Duration) {
	e.holding = true
	e.finder.beginHolding(now)
}

// QueueEmptied notes that no job waits any more.
func (e *Estimator) QueueEmptied() { e.holding = false }

// Start takes in the start or the resumption of a job. Its class's baseline may be nil.
func (e *Estimator) Start(j *Run, p *Baseline, now time.Duration) {
	j.served -= e.serviceClock(now)
	j.baseline, j.running, j.exempt = p, true, p != nil && p.exempt
	if p != nil {
		p.running++
	}
	if !j.exempt {
		e.counted++
		e.running.Add(&j.link, j)
	}
	j.started, j.ahead = now, e.counted
	e.watchStart(j, now)
}

// Pause takes in that a running job has stopped for now.
func (e *Estimator) Pause(j *Run, now time.Duration) Service {
	last := e.stop(j, now)
	j.resumed = true
	return Service{last, j.served}
}

// End learns from a job that has ended, be it running, paused or never started.
// The Run may then be used for another.
func (e *Estimator) End(j *Run, s Sample, now time.Duration) (service Service) {
	if j.running {
		if e.finder.on {
			e.observe(j, s, now)
		}
		service.Last = e.stop(j, now)
	}
	if j.watched {
		e.unwatch(j, now, s.Outcome)
	}
	service.Total = j.served
	j.served, j.baseline, j.resumed, j.watched = 0, nil, false, false
	return service
}

// stop returns about how much service a job has had since it started.
func (e *Estimator) stop(j *Run, now time.Duration) time.Duration {
	elapsed := now - j.started
	j.served += e.serviceClock(now)
	switch f := &e.finder; {
	case j.resumed:
	case j.exempt:
		j.served = elapsed
	case f.firstCome && f.level > 0 && j.baseline != nil:
		j.served = f.serviceByWorkers(j.baseline, j.ahead, elapsed, now)
	}
	if j.watched {
		e.long.turn(j, float64(now), e.long.share)
	}
	last := elapsed
	if !j.resumed {
		last = j.served
	} else if n, c := float64(e.counted), parallelism(e.finder.capacity, e.level); n > c {
		last = time.Duration(float64(elapsed) * c / n)
	}
	if j.running = false; j.baseline != nil {
		j.baseline.running--
	}
	if !j.exempt {
		e.counted--
		e.running.Remove(&j.link)
	}
	return last
}

// serviceClock runs at the speed of one job on a back end that is shared by
// all, so the lengths that it measures are free of crowding.
func (e *Estimator) serviceClock(now time.Duration) time.Duration {
	if n, c := float64(e.counted), parallelism(e.finder.capacity, e.level); n > c {
		e.lost += time.Duration(float64(now-e.tick) * (1 - c/n))
	}
	if l := e.long; l != nil && len(l.watched) > 0 {
		l.share += float64(now-e.tick) / float64(max(e.counted, 1))
	}
	e.tick = now
	return now - e.lost
}

// LastEvent returns when a job last started or stopped, or was measured.
func (e *Estimator) LastEvent() time.Duration { return e.tick }

// Tick takes in that the Budget still holds jobs back at this time.
func (e *Estimator) Tick(now time.Duration) {
	if e.finder.level > 0 {
		e.unstall(now)
	}
	if now >= e.longStallsAt() {
		e.long.forget()
	}
}

// Wake returns when a Tick would change the Budget, or Never.
func (e *Estimator) Wake() time.Duration {
	if e.finder.level == 0 {
		return e.longStallsAt()
	}
	return min(e.longStallsAt(), e.finder.stallsAt(), e.strandedAt())
}
