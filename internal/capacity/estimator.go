// Package capacity answers how many jobs may run. An [Estimator] takes samples of
// the jobs as they start and end, and returns a [Budget].
//
// It keeps rival models of the back end, and scores each by how well it predicts
// when jobs finish. One is no contention, with lengths that may change at any time.
// Work is held back only while some other model beats that one by a margin, so
// "slower than it used to be" is never enough. The first hold is an experiment:
// if the crowd was not the cause, a smaller one is no faster, and the model falls.
//
// Models can be wrong in ways that their scores do not show, so three checks need no
// model. The intake bounds the size, a floor keeps holding from slowing the flow of
// work, and a trial now and then lets a larger crowd show what it can do.
package capacity

import (
	"cmp"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// Config is an Estimator's settings.
type Config struct {
	MinLevel int // the least level that may be found
	// OnDecision is called during the event that led to each Decision.
	OnDecision func(Decision)
}

// An Estimator follows the running jobs, and finds the level from their times.
type Estimator struct {
	config Config
	given  float64 // the cores, if they are not to be found

	crowd    crowd
	demand   demand
	intake   intake
	batches  batches
	misses   float64       // of deadlines in the back end, among recent jobs
	missedAt time.Duration // when there were last several; zero if that is long past
	holding  bool          // some job waits

	clock     crowdClock
	service   float64       // the chosen model's clock, in nanoseconds
	tick      time.Duration // when the clocks were brought up to date
	probes    int
	nextProbe time.Duration // of a class that has a sample
	spare     []*probe

	scores   scores // with the best at zero
	best     int    // of the models of contention
	chosen   int
	variance float64 // of the log of a class's lengths, in small crowds
	weighed  float64 // how many jobs that goes by
	failures backoff // in which no model is chosen

	budget  Budget
	trial   trial
	doubled time.Duration // when the level last did, or its model fell
	told    Decision
	quiet   backoff // in which no other is told
}

// A Run is one job's time on the back end, from its first Start to its End.
type Run struct {
	baseline *Baseline // nil for a job with no class
	probe    *probe    // nil unless it is sampled
	link     policy.Link[Run]
	started  time.Duration // its last start
	from     float64       // the service clock then, or when a worker took it
	total    time.Duration // its service before that start
	length   time.Duration // as expected then
	work     amount        // that the intake was given
	cost     time.Duration // that the floor was given

	running   bool
	aside     bool // see floor
	exempt    bool // it is not counted
	served    bool // see crowd
	nearFront bool // see sample
}

// Exempt reports whether the running job does not count against the level.
func (j *Run) Exempt() bool { return j.exempt }

// Service is the time that a job has had, with the crowding taken out.
type Service struct {
	Last  time.Duration // since its last start
	Total time.Duration
}

// New returns an Estimator with nothing running.
func New(c Config) *Estimator {
	return &Estimator{config: c, crowd: crowd{workers: 1}}
}

// Budget returns how many jobs may run. The Estimator keeps it up to date.
func (e *Estimator) Budget() *Budget { return &e.budget }

// Assume takes the back end to be so many shared cores, and holds nothing back.
// With zero, it starts to find out afresh.
func (e *Estimator) Assume(cores int) {
	e.given, e.scores, e.chosen = float64(cores), scores{}, noContention
	e.told = Decision{}
	e.dropBudget()
}

// QueueFormed notes that a job waits where none did.
func (e *Estimator) QueueFormed() { e.holding, e.trial.queued = true, e.tick }

// QueueEmptied notes that no job waits any more.
func (e *Estimator) QueueEmptied() { e.holding, e.budget.Trial, e.budget.floor.auditAt = false, 0, 0 }

func (e *Estimator) model() model {
	if e.given > 0 {
		return model{shared, e.given}
	}
	return models[e.chosen]
}

func (e *Estimator) advance(now time.Duration) {
	if elapsed := float64(now - e.tick); elapsed > 0 && e.crowd.size > 0 {
		e.service += elapsed * e.model().speed(float64(e.crowd.size), e.crowd.workers)
		if e.probes > 0 {
			e.clock.add(e.crowd.size, elapsed)
		}
	}
	e.tick = now
}

// Start takes in the start or the resumption of a job of about the given length.
// Its class's baseline may be nil.
func (e *Estimator) Start(j *Run, b *Baseline, length, now time.Duration) {
	e.advance(now)
	if e.missedAt != 0 && !e.holding && now > e.missedAt+time.Minute {
		e.missedAt, e.misses, e.budget.Missing = 0, 0, false
	}
	if j.length = length; j.baseline == nil && b != nil {
		j.baseline, j.exempt = b, b.exempt
		e.startProbe(j, now)
	}
	j.running, j.started, j.from = true, now, e.service
	if j.exempt {
		return
	}
	if j.probe != nil {
		j.probe.running.include(&e.clock, -1)
	}
	e.demand.add(now)
	if e.budget.rate > 0 {
		e.feed(j, now)
	}
	j.work = b.amount(length)
	e.intake.start(j.work, float64(e.crowd.size), e.size(), now)
	e.crowd.add(j)
	e.serve()
	j.nearFront = !j.served && e.crowd.size <= Fed(e.crowd.workers)
}

// size returns that of the back end that was found, or else of the likeliest.
func (e *Estimator) size() float64 {
	return models[cmp.Or(e.chosen, e.best)].size(e.crowd.workers)
}

// serve gives queued jobs to the workers that a first-come back end would have free.
func (e *Estimator) serve() {
	for j := e.crowd.serveNext(); j != nil; j = e.crowd.serveNext() {
		if e.model().shape == firstCome {
			j.from = e.service
		}
		if j.probe != nil {
			j.probe.served.include(&e.clock, -1)
		}
	}
}

// Pause takes in that a running job has stopped for now.
func (e *Estimator) Pause(j *Run, now time.Duration) Service {
	service := e.measure(j, now)
	if e.remove(j, now); j.probe != nil && e.probes > maxProbes/2 { // it may be away for long
		e.endProbe(j)
	}
	return service
}

// End learns from a job that has ended, be it running, paused or never started.
// Missed says that its time there was enough to miss its deadline. The Run may then be used for another.
func (e *Estimator) End(j *Run, o policy.Outcome, missed bool, now time.Duration) Service {
	service := Service{Total: j.total}
	if j.running {
		if service = e.measure(j, now); !j.exempt {
			e.noteEnd(now-j.started, missed, now)
			if o == policy.Finished {
				e.intake.done.add(j.work, 1)
			}
		}
		if j.probe != nil && o != policy.Void {
			e.learn(j, o == policy.Finished, missed, now)
		} else if w := e.budget.Workers; w > 0 && e.crowd.size > 2*w && o == policy.Finished && !j.exempt && j.baseline != nil {
			// Some workers may have gone, which the probes alone would be slow to show.
			e.crowd.addDepth(j.link.Position(maxWorkers), j.baseline)
		}
		e.remove(j, now)
	}
	if j.probe != nil {
		e.endProbe(j)
	}
	*j = Run{}
	return service
}

func (e *Estimator) noteEnd(took time.Duration, missed bool, now time.Duration) {
	e.batches.add(now, e.budget.latency, e.crowd.size)
	e.budget.latency += (took - e.budget.latency) / enough
	if e.misses -= e.misses / enough; missed {
		if e.misses++; e.misses > 2 { // a caller or two may just be impatient
			e.missedAt = now
		}
	}
}

// measure stops a running job's clocks.
func (e *Estimator) measure(j *Run, now time.Duration) Service {
	e.advance(now)
	last := now - j.started
	if !j.exempt {
		last = min(last, time.Duration(e.service-j.from+0.5))
		if j.probe != nil {
			if j.probe.running.include(&e.clock, 1); j.served {
				j.probe.served.include(&e.clock, 1)
			}
		}
	}
	j.total += last
	return Service{last, j.total}
}

func (e *Estimator) remove(j *Run, now time.Duration) {
	if !j.exempt {
		e.budget.floor.remove(j, now)
		e.crowd.remove(j)
		e.intake.stop(j.work, float64(e.crowd.size))
		e.serve()
	}
	j.running, j.served = false, false
}
