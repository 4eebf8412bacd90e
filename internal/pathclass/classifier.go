package pathclass

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
)

// Other is the class of rare requests once a [Classifier] is full.
const Other = "(other)"

const (
	maxClasses = 1000
	sampleSize = 4096 // templates that routes are learned from
	sampleRate = 64   // one in this many familiar requests joins the sample

	// Routes are learned again after this many sampled requests, or a
	// sixteenth as many of classes that the last sample did not hold.
	relearnAfter  = 1024
	noveltyWeight = 16
)

// A Classifier names the classes of live requests, and learns routes from them
// as it goes. It is safe for concurrent use, never waits, and takes bounded
// memory. The zero value is ready to use.
type Classifier struct {
	learned atomic.Pointer[lesson]
	_       [56]byte // keeps writes to mu off the cache line that every request reads

	mu      sync.Mutex
	sample  []string // a ring of recent templates
	oldest  int
	pending int // the weight of what was sampled since the last lesson
}

// A lesson is what one sample taught. It is immutable.
type lesson struct {
	routes *Routes
	names  map[string]string // each class to itself, so that naming one allocates nothing
	// varied holds classes with a wildcard. They join the next sample, or a
	// quiet route's names would show again whenever it left the ring.
	varied []string
}

// Class returns the class of a request, such as "GET /users/{id}". The target
// is its escaped path or URL.
func (c *Classifier) Class(method, target string) string {
	var templateBuf, classBuf [128]byte
	last := c.learned.Load()
	if last == nil {
		last = &lesson{}
	}
	template := AppendTemplate(templateBuf[:0], method, target)
	class := last.routes.AppendClass(classBuf[:0], template)
	name, familiar := last.names[string(class)]
	if !familiar {
		if len(last.names) < maxClasses {
			c.observe(template, noveltyWeight)
			return string(class)
		}
		name = Other
	}
	if rand.N(sampleRate) == 0 {
		c.observe(template, 1)
	}
	return name
}

func (c *Classifier) observe(template []byte, weight int) {
	if !c.mu.TryLock() {
		return // a sample can spare one request
	}
	defer c.mu.Unlock()
	if len(c.sample) < sampleSize {
		c.sample = append(c.sample, string(template))
	} else {
		c.sample[c.oldest] = string(template)
		c.oldest = (c.oldest + 1) % sampleSize
	}
	if c.pending += weight; c.pending >= relearnAfter {
		c.pending = 0
		c.learned.Store(study(c.sample, c.learned.Load()))
	}
}

func study(sample []string, last *lesson) *lesson {
	templates := map[string]int{}
	for _, template := range sample {
		templates[template]++
	}
	if last != nil {
		for _, class := range last.varied {
			templates[class]++
		}
	}
	next := &lesson{routes: Learn(templates), names: map[string]string{}}
	classes := map[string]int{}
	for template, n := range templates {
		classes[string(next.routes.AppendClass(nil, []byte(template)))] += n
	}
	for _, class := range byCount(classes)[:min(len(classes), maxClasses)] {
		next.names[class] = class
		if strings.Contains(class, wildcard) && len(next.varied) < maxClasses/4 {
			next.varied = append(next.varied, class)
		}
	}
	return next
}
