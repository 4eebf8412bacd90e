// Package length answers how long work will take. It learns a length for each class,
// and splits a class where a feature of its jobs explains their lengths.
package length

import (
	"math"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// MaxClasses bounds a Table. Past it, the least used class is forgotten.
	MaxClasses = 4096

	firstGuess = time.Millisecond
	maxHeat    = 3
	// missMemory is about how many jobs a class's Miss goes by.
	missMemory = 256
)

// A Class is a kind of work, and the length learned for it.
type Class[X any] struct {
	// Extra is whatever the table's owner keeps for the class, and is forgotten with it.
	Extra X

	name    string
	mean    Mean
	planned time.Duration
	heat    uint8 // how many sweeps for a class to forget it will survive
	depth   uint8 // how many splits it is below its whole class
	spelled bool  // a programmer has named it
	place   uint16
	id      uint64
	table   *Table[X]
	masker  Masker

	whole   *Class[X] // that it is a part of, or else itself
	parent  *Class[X] // that it was split from, or else nil
	key     Key       // that it was split off by
	learner *learner[X]
	splitBy []string
	// These are moving means of the lengths of a whole class's jobs, and of how far off each was.
	served, missed time.Duration
}

// Name returns the class's name.
func (c *Class[X]) Name() string { return c.name }

// ID counts the classes that the table has had, from 1.
func (c *Class[X]) ID() uint64 { return c.id }

// Place returns where the class is in its table's All, or was until it was forgotten.
func (c *Class[X]) Place() int { return int(c.place) }

// Samples returns how many jobs have taught the class its length.
func (c *Class[X]) Samples() uint64 { return c.mean.samples }

// Measured reports whether Length is more than a guess.
func (c *Class[X]) Measured() bool { return c.mean.samples > 0 || c.parent != nil }

// Length returns the expected service time, or for a class not yet measured the table's Guess.
func (c *Class[X]) Length() time.Duration {
	if c.Measured() {
		return c.mean.Value()
	}
	return c.table.Guess()
}

// Plan returns the length given, or its own last answer if that is within a factor
// of it. Late jobs go by length, so while jobs wait, noise in it would shuffle
// the jobs of one class and make some very late.
func (c *Class[X]) Plan(length time.Duration, within float64) time.Duration {
	if float64(max(length, c.planned)) > within*float64(min(length, c.planned)) {
		c.planned = length
	}
	return c.planned
}

// Miss returns how far its jobs' lengths have lately been from what was expected, over their mean.
func (c *Class[X]) Miss() float64 { return float64(c.missed) / float64(max(c.served, 1)) }

// Unpredictable reports whether a class with that Miss varies more than exponential lengths do.
func Unpredictable(samples uint64, miss float64) bool {
	const enough, exponential = 100, 2 / math.E
	return samples >= enough && miss > exponential
}

// Learn takes in the service time of a job that has no features.
func (c *Class[X]) Learn(served time.Duration, o policy.Outcome) { c.LearnFrom(&Job[X]{}, served, o) }

// LearnFrom takes in the service time of a job for which Part gave c.
func (c *Class[X]) LearnFrom(j *Job[X], served time.Duration, o policy.Outcome) {
	if o == policy.Void || o == policy.CutOff && served <= c.Length() {
		return
	}
	served = min(served, policy.MaxLength)
	whole := c.whole
	if c.Measured() {
		expected := c.mean.Value()
		whole.served += (served - whole.served) / missMemory
		whole.missed += (max(served-expected, expected-served) - whole.missed) / missMemory
	} else {
		c.table.newcomers.Add(served)
	}
	for part := c; part != nil; part = part.parent {
		part.mean.Add(served)
	}
	if m := j.member; m != nil {
		j.member = nil // the pair will be used again
		m.end(served)
	}
}

// A Table is a bounded set of classes, which forgets by the clock algorithm. The
// zero value is empty.
type Table[X any] struct {
	// OnSplit, if set, is told when the keys that split a class have changed.
	OnSplit func(class string, by []string)

	byName    map[string]*Class[X]
	ring      []*Class[X]
	hand      int
	added     uint64
	recent    [64]*Class[X] // by hint; saves the map lookup for most busy classes
	newcomers Mean          // of each class's first sample

	learners    []*learner[X]
	learnerHand int
	jobs        uint64 // that had features, or whose class had a learner
}

// Measured returns how many classes have ever been measured.
func (l *Table[X]) Measured() uint64 { return l.newcomers.samples }

// Guess returns what classes took when they were new.
func (l *Table[X]) Guess() time.Duration {
	if l.newcomers.samples == 0 {
		return firstGuess
	}
	return l.newcomers.Value()
}

// Class returns the class of that name, adding it if need be.
func (l *Table[X]) Class(name string) *Class[X] {
	name = name[:min(len(name), policy.MaxClassName)]
	recent := l.hint(name)
	c := *recent
	if c == nil || c.name != name {
		if c = l.byName[name]; c == nil {
			return l.add(name)
		}
		*recent = c
	}
	c.heat = min(c.heat+1, maxHeat)
	return c
}

// hint returns a name's place in recent, by a hash too cheap to be good.
func (l *Table[X]) hint(name string) **Class[X] {
	n := uint(len(name))
	if n > 0 {
		n += 3*uint(name[n/2]) + uint(name[n-1])
	}
	return &l.recent[n%uint(len(l.recent))]
}

// All returns the classes by their places. It never gets shorter.
func (l *Table[X]) All() []*Class[X] { return l.ring }

func (l *Table[X]) add(name string) *Class[X] {
	l.added++
	// The name may be a slice of something large, such as a request.
	c := &Class[X]{name: strings.Clone(name), place: uint16(len(l.ring)), id: l.added, table: l}
	if c.whole = c; l.byName == nil {
		l.byName = map[string]*Class[X]{}
	}
	l.byName[c.name] = c
	if len(l.ring) < MaxClasses {
		l.ring = append(l.ring, c)
		return c
	}
	for ; l.ring[l.hand].heat > 0; l.hand = (l.hand + 1) % MaxClasses {
		l.ring[l.hand].heat--
	}
	coldest := l.ring[l.hand].name
	delete(l.byName, coldest)
	*l.hint(coldest) = nil
	l.ring[l.hand], c.place = c, uint16(l.hand)
	l.hand = (l.hand + 1) % MaxClasses
	return c
}
