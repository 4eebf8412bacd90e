package waggle

import (
	"cmp"
	"slices"
	"time"
)

// Stats is a gate's state at one moment.
type Stats struct {
	Limit   int
	Level   int
	Running int // slots in use
	Waiting int
	Counts
	Classes []ClassStats // by name
}

// Counts are totals since a gate was made. A re-entry that borrows a slot
// without waiting is not counted.
type Counts struct {
	Admitted  uint64 // got a slot
	Finished  uint64 // of those, have left
	Late      uint64 // of those, left after their target; see [Gate.Stats]
	Refused   uint64 // got ErrOverloaded in place of a slot
	Cancelled uint64 // stopped waiting because their context ended
}

// ClassStats is what has been learned of one class.
type ClassStats struct {
	Name    string
	Length  time.Duration // a guess while Samples is zero
	Samples uint64
}

// Stats returns a snapshot of the gate.
//
// While all of a gate's work takes mere microseconds, it times only one in 16
// of those that have no target or deadline. The rest are never counted as Late.
func (g *Gate) Stats() Stats {
	g.mu.Lock()
	s := Stats{
		Limit:   g.admitter.Limit(),
		Level:   g.admitter.Level(),
		Running: g.admitter.Running(),
		Waiting: g.admitter.Waiting(),
		Counts:  g.counts,
	}
	for c := range g.admitter.Lengths.All() {
		s.Classes = append(s.Classes, ClassStats{c.Name(), c.Length(), c.Samples()})
	}
	g.mu.Unlock()
	slices.SortFunc(s.Classes, func(a, b ClassStats) int { return cmp.Compare(a.Name, b.Name) })
	return s
}
