package capacity

import (
	"cmp"
	"time"
)

// A level counts jobs, and jobs can stop finishing for reasons of their own: a
// partner hangs, the process pauses, or they wait for a job that is held. So work is
// never started much more slowly than the back end was seen to do it.

const (
	// floorShare is the share of that rate below which nothing is held. It leaves room for error.
	floorShare = 0.8
	// floorSlack absorbs the delays of timers and of the scheduler.
	floorSlack = 10 * time.Millisecond
)

// A floor is a back end that works at a fixed rate, and is given each job that starts.
// It opens the level when it has run out of work.
type floor struct {
	share  float64       // of the real one's rate
	size   float64       // of the real one, when nothing was held
	busy   time.Duration // the cost of the running jobs
	aside  int           // running jobs so long that each is taken to use a core, and is not given
	idleAt time.Duration // when it will have done all that it was given

	auditAt time.Duration // zero unless it has opened since it was last well fed
	wasBusy time.Duration // when it opened
}

func (f *floor) opens() time.Duration { return f.idleAt + floorSlack }

func (f *floor) timeFor(cost time.Duration) time.Duration {
	return time.Duration(float64(cost) / max(f.share-float64(f.aside)/f.size, f.share/8))
}

// feed gives the floor a job that starts.
func (e *Estimator) feed(j *Run, now time.Duration) {
	b, f := &e.budget, &e.budget.floor
	if j.aside = j.length > max(enough*b.latency, time.Second); j.aside {
		f.aside++
		return
	}
	if e.holding && f.auditAt == 0 && now >= f.opens() {
		f.auditAt, f.wasBusy = now+2*(max(b.latency, f.busy)+doubling), f.busy
	}
	j.cost = cmp.Or(b.Cost(j.baseline), b.timeFor(j.length))
	f.busy += j.cost
	if f.idleAt = max(f.idleAt, now-2*floorSlack) + f.timeFor(j.cost); f.idleAt-now > f.busy/2 {
		f.auditAt = 0
	}
}

// remove takes out a job that stops. The floor cannot have more to do than the real back end has.
func (f *floor) remove(j *Run, now time.Duration) {
	if j.aside {
		f.aside--
	} else if j.cost > 0 {
		f.busy -= j.cost
		f.idleAt = min(f.idleAt, now+f.timeFor(f.busy))
	}
	j.cost, j.aside = 0, false
}

func (e *Estimator) setRate(now time.Duration) {
	b, size := &e.budget, e.budget.Backend.Size()
	first := b.rate == 0
	b.rate = min(models[e.best].cores, models[e.best].size(e.crowd.workers))
	if b.floor.share = floorShare; b.Workers > 0 {
		b.floor.share *= size / (size + 1) // one may be kept idle for short work
	}
	if first || !e.holding {
		b.floor.size = size
	}
	for j := e.crowd.jobs.First(); first && j != nil; j = j.link.Next() {
		e.feed(j, now)
	}
}

// audit judges a floor that stays open. The back end is then not doing what it was thought
// to, and may even be waiting for work that is held. So the proof is void, unless it has shrunk.
func (e *Estimator) audit(now time.Duration) {
	f := &e.budget.floor
	if e.missedAt > 0 || f.auditAt == 0 || now < f.auditAt {
		return
	}
	switch piles := 3*f.busy > 4*f.wasBusy; {
	case 4*f.busy < 3*f.wasBusy || now > e.batches.last+doubling+e.budget.latency: // it is paused, or catching up
		f.auditAt = 0
		return
	case piles && 4*e.budget.Backend.Size() < 3*f.size: // the models agree
		e.dropBudget()
		e.budget.shrunk = now
	case !piles: // the work gets done, so the level was what held it up
		e.failures.wait(time.Second, now)
		fallthrough
	default:
		e.scores[noContention], e.chosen = 0, noContention
	}
	e.setBudget(now)
}
