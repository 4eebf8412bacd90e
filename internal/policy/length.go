package policy

import (
	"strings"
	"time"
)

const (
	// MaxClasses bounds a table of lengths. Past it, the coldest class is forgotten.
	MaxClasses = 4096
	// MaxClassName is how many bytes of a name tell classes apart.
	MaxClassName = 256
	// MaxLength bounds a length, so that sums of lengths cannot overflow.
	MaxLength = 24 * time.Hour
	// MinAllowance is the least time that a default target gives.
	MinAllowance = 10 * time.Millisecond

	firstGuess = time.Millisecond
	memory     = 16 // about how many recent samples a Mean reflects
	maxHeat    = 3
)

// Allowance is the time that work of this length gets when nobody set a target.
func Allowance(length time.Duration) time.Duration { return max(4*length, MinAllowance) }

// A Mean is the plain mean of its first few samples, and a moving one after.
type Mean struct {
	value   time.Duration
	samples uint64
}

// Add takes in one sample.
func (m *Mean) Add(d time.Duration) {
	if m.samples++; m.samples < memory {
		m.value += (d - m.value) / time.Duration(m.samples)
	} else {
		m.value += (d - m.value) / memory
	}
}

// Samples returns how many samples were added.
func (m *Mean) Samples() uint64 { return m.samples }

// Value returns the mean. It is never zero, though a fake clock measures zero.
func (m *Mean) Value() time.Duration { return max(m.value, 1) }

// A Class is a kind of work, and the length learned for it.
type Class struct {
	name  string
	mean  Mean
	heat  uint8 // how many sweeps for a class to forget it will survive
	place uint16
	id    uint64
	table *Lengths

	profile profile // the level finder's
}

// Name returns the class's name.
func (c *Class) Name() string { return c.name }

// ID counts the classes that the table has had, from 1.
func (c *Class) ID() uint64 { return c.id }

// Place returns where the class is in its Table, or was until it was forgotten.
func (c *Class) Place() int { return int(c.place) }

// Samples returns how many jobs have taught the class its length.
func (c *Class) Samples() uint64 { return c.mean.samples }

// Measured reports whether Length is more than a guess.
func (c *Class) Measured() bool { return c.mean.samples > 0 }

// Length returns the expected service time. For a class not yet measured, that
// is what other classes took when they were new.
func (c *Class) Length() time.Duration {
	switch {
	case c.Measured():
		return c.mean.Value()
	case c.table.newcomers.samples > 0:
		return c.table.newcomers.Value()
	}
	return firstGuess
}

// An Outcome says what a job's service time teaches.
type Outcome uint8

const (
	// Finished work teaches its length.
	Finished Outcome = iota
	// CutOff work teaches "at least this long", so a fast failure teaches nothing.
	CutOff
	// Void work teaches nothing.
	Void
)

// Learn takes in one job's service time.
func (c *Class) Learn(served time.Duration, o Outcome) {
	if o == Void || o == CutOff && served <= c.Length() {
		return
	}
	served = min(served, MaxLength)
	if !c.Measured() {
		c.table.newcomers.Add(served)
	}
	c.mean.Add(served)
}

// Lengths is a bounded table of classes. The zero value is empty.
type Lengths struct {
	byName    map[string]*Class
	ring      []*Class
	hand      int
	added     uint64
	recent    [64]*Class // by hint; saves the map lookup for most busy classes
	newcomers Mean       // of each class's first sample
}

// Class returns the class of that name, adding it if need be.
func (l *Lengths) Class(name string) *Class {
	name = name[:min(len(name), MaxClassName)]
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
func (l *Lengths) hint(name string) **Class {
	n := uint(len(name))
	if n > 0 {
		n += 3*uint(name[n/2]) + uint(name[n-1])
	}
	return &l.recent[n%uint(len(l.recent))]
}

// Table returns the classes by their places. It never gets shorter.
func (l *Lengths) Table() []*Class { return l.ring }

func (l *Lengths) add(name string) *Class {
	l.added++
	// The name may be a slice of something large, such as a request.
	c := &Class{name: strings.Clone(name), place: uint16(len(l.ring)), id: l.added, table: l}
	if l.byName == nil {
		l.byName = map[string]*Class{}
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
