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

func (t *totals) end(r result) {
	t.inProgress--
	switch r {
	case finished:
		t.counts.Finished++
	case failed:
		t.counts.Failed++
	case cancelled:
		t.counts.Cancelled++
	}
}

func (t *totals) time(c *admit.Class, latency, waited, tardiness time.Duration, n uint64) {
	t.timing.Observe(latency, waited, tardiness, n)
	if class := t.classes.Of(c); class != nil {
		class.Observe(latency, waited, tardiness, n)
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
		t.time(t.batchClass, min(t.batchClass.Length(), brief), 0, 0, t.batchSize)
		t.batchSize = 0
	}
}

func (t *totals) refuse(why admit.Refusal) {
	switch r := &t.counts.Refused; why {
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
	g.mu.Lock()
	g.totals.flushBatch()
	a := g.admitter
	s.Shadow, s.Limit, s.Level, s.Running, s.Waiting = a.Shadow(), a.Limit(), a.Level(), a.Running(), a.Waiting()
	s.InProgress, s.Counts, s.Timing = g.totals.inProgress, g.totals.counts, watch.Snapshot[Histogram](g.totals.timing)
	backend := a.Backend()
	g.mu.Unlock()
	s.Backend = watch.Backend(backend)
	s.Arrived += s.Accepted
	classes := g.totals.classes.Read(&g.mu, &a.Lengths)
	s.Classes = make([]ClassStats, len(classes))
	for i, c := range classes {
		s.Classes[i] = ClassStats{c.Name, c.ID, c.Length, c.Samples, c.Miss, c.SplitBy, c.Total}
	}
	return s
}
