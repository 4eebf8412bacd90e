package waggle

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/watch"
)

// totals is what a gate has counted. The gate's lock guards it.
type totals struct {
	counts     Counts // but for Arrived, which here is only what was refused at the entrance
	inProgress int
	timing     watch.Timing
	classes    watch.Classes[Histogram, capacity.Baseline]

	// Brief work is added to the timings in batches, as if all of a batch were like its last.
	batchClass *admit.Class
	batchSize  uint64
}

// A result is how work ended, as it is counted.
type result uint8

const (
	finished result = iota
	failed
	cancelled
)

func (t *totals) end(j *job, r result) {
	if t.inProgress--; r == finished {
		t.counts.Finished++
		return
	}
	class := t.rowOf(j.Class)
	if r == cancelled {
		t.counts.Cancelled++
		class.Cancelled++
		return
	}
	t.counts.Failed++
	class.Failed++
	if cause := j.Owner.cause; cause != "" { // else it was refused
		class.CountError(cause)
	}
}

// rowOf returns a class's totals, or a row that nobody reads if the class has been forgotten.
func (t *totals) rowOf(c *admit.Class) *watch.Row {
	if row := t.classes.Row(c); row != nil {
		return row
	}
	return new(watch.Row)
}

// time counts how long a job took that ends now.
func (t *totals) time(j *job, r result, now, waited time.Duration) {
	at, allowed := due(j)
	class, latency := t.rowOf(j.Class), now-j.Owner.stopwatch.arrived
	class.Target, class.TargetIsSet = allowed, j.Owner.stopwatch.within != 0
	t.timing.Observe(latency, waited, now-at, 1)
	class.Timing.Observe(latency, waited, now-at, 1)
	if r == failed && now > at {
		t.timing.FailedLate++
		class.Timing.FailedLate++
	}
}

// fullBatch is prime, so that classes that take turns are all counted.
const fullBatch = 17

// countBrief stands in for time where work was not timed, and is taken to be on time.
func (t *totals) countBrief(c *admit.Class) {
	t.batchClass = c
	if t.batchSize++; t.batchSize == fullBatch {
		t.flushBatch()
	}
}

func (t *totals) flushBatch() {
	if t.batchSize > 0 {
		took := min(t.batchClass.Length(), brief)
		t.timing.Observe(took, 0, 0, t.batchSize)
		t.rowOf(t.batchClass).Timing.Observe(took, 0, 0, t.batchSize)
		t.batchSize = 0
	}
}

func (t *totals) refuse(c *admit.Class, why admit.Refusal) {
	t.counts.Refused.add(why)
	(*Refusals)(&t.rowOf(c).Refused).add(why)
}

func (r *Refusals) add(why admit.Refusal) {
	switch why {
	case admit.RoomFull:
		r.RoomFull++
	case admit.TooLate:
		r.TooLate++
	case admit.WaitedTooLong:
		r.WaitedTooLong++
	default:
		r.Stalled++
	}
}

// Stats returns a snapshot of the gate.
//
// While all of a gate's work takes mere microseconds, its timings are estimates
// from a sample, and work with no target or deadline is mostly taken to be on time.
func (g *Gate) Stats() Stats {
	s := Stats{Name: g.journal.Source, Time: time.Now(), Decisions: g.journal.Latest()}
	g.lock()
	g.totals.flushBatch()
	a := g.admitter
	s.Shadow, s.Limit, s.Level, s.Running, s.Waiting = a.Shadow(), a.Limit(), a.Level(), a.Running(), a.Waiting()
	s.InProgress, s.Counts, s.Timing = g.totals.inProgress, g.totals.counts, watch.Snapshot[Histogram](g.totals.timing)
	backend := a.Backend()
	progress, overdue := g.progressLocked()
	g.mu.Unlock()
	s.Backend, s.Overdue = watch.Backend(backend), overdue
	s.Arrived += s.Accepted
	named, unnamed := g.totals.classes.ReadAll(&g.mu, &a.Lengths)
	s.Classes, s.Unnamed = classStats(named, progress), classStats(unnamed, progress)
	return s
}

func classStats(classes []watch.Class[Histogram], progress map[uint64]*Progress) []ClassStats {
	all := make([]ClassStats, len(classes))
	for i, c := range classes {
		all[i] = ClassStats{
			Name: c.Name, ID: c.ID, Length: c.Length, Samples: c.Samples, LengthError: c.Miss, SplitBy: c.SplitBy,
			Target: c.Target, TargetIsSet: c.TargetIsSet, Timing: c.Total,
			Failed: c.Failed, Cancelled: c.Cancelled, Refused: c.Refused,
		}
		for _, e := range c.Errors {
			all[i].Errors = append(all[i].Errors, e)
		}
		if p := progress[c.ID]; p != nil {
			all[i].Progress = *p
		}
	}
	return all
}
