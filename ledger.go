package waggle

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
)

// A ledger is a gate's totals. The gate's lock guards it.
type ledger struct {
	counts     Counts // but for Arrived, which here is only what was refused at the entrance
	inProgress int
	timing     Timing
	classes    watch.Classes[Timing]

	// A row of brief work, which is added to the timings at once, as if all were like the last.
	rowClass *policy.Class
	rowSize  uint64
}

// A result is how work ended, as it is counted.
type result uint8

const (
	finished result = iota
	failed
	cancelled
)

func (l *ledger) end(r result) {
	l.inProgress--
	switch r {
	case finished:
		l.counts.Finished++
	case failed:
		l.counts.Failed++
	case cancelled:
		l.counts.Cancelled++
	}
}

func (l *ledger) time(c *policy.Class, latency, waited, tardiness time.Duration, n uint64) {
	l.timing.Observe(latency, waited, tardiness, n)
	if class := l.classes.Of(c); class != nil {
		class.Observe(latency, waited, tardiness, n)
	}
}

// fullRow is prime, so that classes that take turns are all counted.
const fullRow = 17

// guess stands in for time, with brief work that was on time.
func (l *ledger) guess(c *policy.Class) {
	l.rowClass = c
	if l.rowSize++; l.rowSize == fullRow {
		l.closeRow()
	}
}

func (l *ledger) closeRow() {
	if l.rowSize > 0 {
		l.time(l.rowClass, min(l.rowClass.Length(), brief), 0, 0, l.rowSize)
		l.rowSize = 0
	}
}

func (l *ledger) refuse(why policy.Refusal) {
	switch r := &l.counts.Refused; why {
	case policy.RoomFull:
		r.RoomFull++
	case policy.TooLate:
		r.TooLate++
	case policy.WaitedTooLong:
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
	g.ledger.closeRow()
	a := g.admitter
	s.Shadow, s.Limit, s.Level, s.Running, s.Waiting = a.Shadow(), a.Limit(), a.Level(), a.Running(), a.Waiting()
	s.InProgress, s.Counts, s.Timing = g.ledger.inProgress, g.ledger.counts, g.ledger.timing.Plus(Timing{})
	g.mu.Unlock()
	s.Arrived += s.Accepted
	classes := g.ledger.classes.Read(&g.mu, &a.Lengths)
	s.Classes = make([]ClassStats, len(classes))
	for i, c := range classes {
		s.Classes[i] = ClassStats{c.Name, c.ID, c.Length, c.Samples, c.Total}
	}
	return s
}
