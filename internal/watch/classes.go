// Package watch keeps what gates and runtimes alike show to those who watch
// them. Its types are generic so that the public ones can stay in package waggle.
package watch

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/work"
)

// Classes keeps a Row for each class in a table of lengths, until the table
// forgets that class. Its owner's lock guards it. H is waggle.Histogram.
type Classes[H ~histogram, X any] struct {
	rows []Row // by the class's place
}

// A Row is what has been counted of one class.
type Row struct {
	id     uint64
	Timing Timing
	Outcomes
}

// Outcomes are the parts of a waggle.ClassStats that only a gate keeps.
type Outcomes struct {
	Target            time.Duration
	TargetIsSet       bool
	Failed, Cancelled uint64
	Refused           struct{ RoomFull, TooLate, WaitedTooLong, Stalled uint64 }
	Errors            []ErrorCount
}

// An ErrorCount is a waggle.ErrorCount.
type ErrorCount = struct {
	Cause string
	Count uint64
}

// maxCauses bounds the causes that are told apart in one class.
const maxCauses = 8

// CountError counts one failure.
func (o *Outcomes) CountError(cause string) {
	for i := range o.Errors {
		if o.Errors[i].Cause == cause || i == maxCauses {
			o.Errors[i].Count++
			return
		}
	}
	if len(o.Errors) == maxCauses {
		cause = "other"
	}
	o.Errors = append(o.Errors, ErrorCount{cause, 1})
}

// Row returns a class's row, or nil if a newer class has its place.
func (t *Classes[H, X]) Row(c *length.Class[X]) *Row {
	i := c.Place()
	if i >= len(t.rows) {
		t.rows = append(t.rows, make([]Row, i+1-len(t.rows))...)
	}
	r := &t.rows[i]
	if r.id > c.ID() {
		return nil
	}
	if r.id < c.ID() {
		*r = Row{id: c.ID()}
	}
	return r
}

// Of returns the Timing in a class's Row, or nil.
func (t *Classes[H, X]) Of(c *length.Class[X]) *Timing {
	if r := t.Row(c); r != nil {
		return &r.Timing
	}
	return nil
}

// A Class is a copy of all that is known of one class.
type Class[H any] struct {
	Name    string
	ID      uint64
	Length  time.Duration
	Samples uint64
	Miss    float64
	SplitBy []string
	Total   TimingOf[H]
	Outcomes

	masker work.Masker
}

// Read returns the classes by name, but for those whose names may not be shown.
func (t *Classes[H, X]) Read(mu sync.Locker, lengths *length.Table[X]) []Class[H] {
	named, _ := t.ReadAll(mu, lengths)
	return named
}

// ReadAll also returns the others, with their names masked. It takes the owner's
// lock for a few at a time, so that a full table does not hold up the work.
func (t *Classes[H, X]) ReadAll(mu sync.Locker, lengths *length.Table[X]) (named, unnamed []Class[H]) {
	const few = 32
	var classes []Class[H]
	for size := 1; len(classes) < size; {
		classes = slices.Grow(classes, max(size-len(classes), few))
		mu.Lock()
		table := lengths.All()
		size = len(table)
		for _, c := range table[len(classes):min(len(classes)+few, size)] {
			row := *t.Row(c)
			row.Errors = slices.Clone(row.Errors)
			classes = append(classes, Class[H]{
				c.Name(), c.ID(), c.Length(), c.Samples(), c.Miss(), slices.Clone(c.SplitBy()), Snapshot[H](row.Timing), row.Outcomes, c.Masker(),
			})
		}
		mu.Unlock()
	}
	named = classes[:0]
	for _, c := range classes {
		if masked := work.Masked(c.Name, c.masker); masked == c.Name {
			named = append(named, c)
		} else {
			c.Name = masked
			unnamed = append(unnamed, c)
		}
	}
	// A class that was forgotten and came back meanwhile may have been read twice.
	slices.SortFunc(named, func(a, b Class[H]) int { return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(b.ID, a.ID)) })
	return slices.CompactFunc(named, func(a, b Class[H]) bool { return a.Name == b.Name }), unnamed
}
