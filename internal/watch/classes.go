// Package watch keeps what gates and runtimes alike show to those who watch
// them. Its types are generic so that the public ones can stay in package waggle.
package watch

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/work"
)

// Classes keeps a Timing for each class in a table of lengths, until the table
// forgets that class. Its owner's lock guards it. H is waggle.Histogram.
type Classes[H ~histogram, X any] struct {
	rows []row // by the class's place
}

type row struct {
	id    uint64
	total Timing
}

// Of returns a class's total, or nil if a newer class has its place.
func (t *Classes[H, X]) Of(c *length.Class[X]) *Timing {
	i := c.Place()
	if i >= len(t.rows) {
		t.rows = append(t.rows, make([]row, i+1-len(t.rows))...)
	}
	r := &t.rows[i]
	if r.id > c.ID() {
		return nil
	}
	if r.id < c.ID() {
		*r = row{id: c.ID()}
	}
	return &r.total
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

	masker work.Masker
}

// Read returns the classes by name, but for those whose names may not be shown. It takes
// the owner's lock for a few at a time, so that a full table does not hold up the work.
func (t *Classes[H, X]) Read(mu sync.Locker, lengths *length.Table[X]) (classes []Class[H]) {
	const few = 32
	for size := 1; len(classes) < size; {
		classes = slices.Grow(classes, max(size-len(classes), few))
		mu.Lock()
		table := lengths.All()
		size = len(table)
		for _, c := range table[len(classes):min(len(classes)+few, size)] {
			classes = append(classes, Class[H]{c.Name(), c.ID(), c.Length(), c.Samples(), c.Miss(), slices.Clone(c.SplitBy()), Snapshot[H](*t.Of(c)), c.Masker()})
		}
		mu.Unlock()
	}
	classes = slices.DeleteFunc(classes, func(c Class[H]) bool { return work.Masked(c.Name, c.masker) != c.Name })
	// A class that was forgotten and came back meanwhile may have been read twice.
	slices.SortFunc(classes, func(a, b Class[H]) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.ID, a.ID)) })
	return slices.CompactFunc(classes, func(a, b Class[H]) bool { return a.Name == b.Name })
}
