package series

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/waggle/waggle"
)

// A Reader reads one source. It is safe for concurrent use, and its counters never fall.
type Reader struct {
	Label string // the value of "source"

	mu      sync.Mutex
	source  waggle.Source
	classes classLabels
}

// CheckSources panics if a source is nil, or is a nil gate or runtime.
func CheckSources(sources []waggle.Source) {
	for i, s := range sources {
		if v := reflect.ValueOf(s); s == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			panic(fmt.Sprintf("waggle: source %d is nil", i))
		}
	}
}

// NewReaders returns a Reader for each source.
func NewReaders(sources []waggle.Source) []*Reader {
	CheckSources(sources)
	readers, taken := make([]*Reader, len(sources)), labelSet{}
	for i, s := range sources {
		readers[i] = &Reader{Label: taken.add(s.Stats().Name), source: s}
	}
	return readers
}

// Read returns the present value of every series.
func (r *Reader) Read() []Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.source.Stats()
	var p points
	p.addSource(&s)
	taken := labelSet{}
	for i := range s.Stages {
		p.addStage(taken.add(s.Stages[i].Name), &s.Stages[i])
	}
	r.classes.update(&s)
	for label, c := range r.classes.labelled {
		if r.classes.withdrawn(c) {
			continue
		}
		p.add(classLength, c.latest.Length.Seconds(), label)
		p.addTiming(classTiming, c.before.Plus(c.latest.Timing), label)
	}
	return p
}

// Text replaces invalid UTF-8 in a name, which would fail a whole scrape or export.
func Text(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// A labelSet holds how many names have had each label.
type labelSet map[string]int

// add returns a label that no earlier name has: "save", and then "save#2".
func (taken labelSet) add(name string) string {
	label := Text(name)
	if taken[label]++; taken[label] > 1 {
		return taken.add(fmt.Sprintf("%s#%d", label, taken[label]))
	}
	return label
}
