package series

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle"
)

const (
	// maxClasses is how many of a source's classes have series of their own.
	maxClasses = 100
	// Once half the labels are taken, a class must have been seen minBusyCount times
	// to get one. So a flood of names that each come once cannot take them all.
	minBusyCount = 100
	// idleExpiry is how long an idle class keeps its label. That bounds the rate of
	// new series in the database that stores them.
	idleExpiry = time.Hour
)

// classLabels gives labels to the busiest classes.
type classLabels struct {
	labelled map[string]*class
	counts   map[uint64]uint64 // how much work each class had had at the last reading, by ID
	readings uint64
}

type class struct {
	latest waggle.ClassStats
	before waggle.Timing // totals from before the source evicted the class, so that counters never fall
	active time.Time
	seen   uint64 // the last reading that had it
}

type candidate struct {
	*waggle.ClassStats
	total, recent uint64
}

func labelOf(class string) string { return cmp.Or(Text(class), "(none)") }

// withdrawn reports whether a class may have left the snapshot because a word in its path
// turned out to be a name. Its series stop at once, and go on from where they were if it returns.
func (l *classLabels) withdrawn(c *class) bool {
	return c.seen != l.readings && strings.Contains(c.latest.Name, " /")
}

func (l *classLabels) update(s *waggle.Stats) {
	counts := make(map[uint64]uint64, len(s.Classes))
	var candidates []candidate
	l.readings++
	for i := range s.Classes {
		now := &s.Classes[i]
		total := now.Latency.Count()
		counts[now.ID] = total
		recent := total - l.counts[now.ID]
		c := l.labelled[labelOf(now.Name)]
		if c != nil {
			c.seen = l.readings
		}
		switch {
		case recent == 0:
		case c == nil:
			candidates = append(candidates, candidate{now, total, recent})
		case c.latest.Name == now.Name:
			if c.latest.ID != now.ID {
				c.before = c.before.Plus(c.latest.Timing)
			}
			c.latest, c.active = *now, s.Time
		}
	}
	l.counts = counts
	if len(candidates) > 0 {
		l.assign(candidates, s.Time)
	}
}

func (l *classLabels) assign(candidates []candidate, now time.Time) {
	if l.labelled == nil {
		l.labelled = map[string]*class{}
	}
	if len(l.labelled)+len(candidates) > maxClasses/2 {
		maps.DeleteFunc(l.labelled, func(_ string, c *class) bool { return now.Sub(c.active) > idleExpiry })
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.recent, a.recent) })
	for _, c := range candidates {
		label, n := labelOf(c.Name), len(l.labelled)
		if l.labelled[label] == nil && (n < maxClasses/2 || n < maxClasses && c.total >= minBusyCount) {
			l.labelled[label] = &class{latest: *c.ClassStats, active: now, seen: l.readings}
		}
	}
}
