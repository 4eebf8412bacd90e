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
	sampleRate = 64   // one in this many requests of a known class joins the sample

	// Routes are learned again once the sampled requests weigh relearnAfter. A
	// request of a known class weighs 1, and any other unknownWeight.
	relearnAfter  = 1024
	unknownWeight = 16
)

// A Classifier names the classes of live requests, and learns routes from them
// as it goes. It is safe for concurrent use and takes bounded memory. The zero
// value is ready to use.
//
// A class may hold a word that turns out to be someone's name. It serves as a key,
// and must pass through Mask to be shown.
type Classifier struct {
	model atomic.Pointer[model]
	_     [56]byte // keeps writes to mu off the cache line that every request reads

	mu      sync.Mutex
	sample  []string // a ring of recent templates
	oldest  int
	pending int // the weight of what was sampled since the model was trained

	census census
}

// A model holds the routes and classes learned from one sample. It is immutable.
type model struct {
	routes *Routes
	names  map[string]string // interns the known classes, so that Class need not allocate
	// wildcardClasses are added to the next sample. Otherwise a quiet route such as
	// /users/* would be forgotten when it left the ring, and user names would become classes.
	wildcardClasses []string
}

// Class returns the class of a request, such as "GET /users/{id}". The target
// is its escaped path or URL.
func (c *Classifier) Class(method, target string) string {
	var templateBuf, classBuf [128]byte
	last := c.model.Load()
	if last == nil {
		last = &model{}
	}
	template := AppendTemplate(templateBuf[:0], method, target)
	class := last.routes.AppendClass(classBuf[:0], template)
	name, known := last.names[string(class)]
	if !known {
		if len(last.names) < maxClasses {
			c.observe(template, unknownWeight)
			return string(class)
		}
		name = Other
	}
	if rand.N(sampleRate) == 0 {
		c.observe(template, 1)
	}
	return name
}

// Answered says that a request, for which Class gave that class, named something that exists.
func (c *Classifier) Answered(class, target string, to Visitor) {
	var templateBuf, classBuf [128]byte
	kept := append(classBuf[:0], class...)
	template := kept
	if class == Other || strings.Contains(class, wildcard) {
		template = AppendTemplate(templateBuf[:0], "", target)
	}
	if class == Other {
		kept = c.model.Load().routes.AppendClass(kept[:0], template)
	}
	c.census.add(template, kept, to)
}

// Mask returns a class that Class gave, with "*" for each word that is not now known to be one of a few.
func (c *Classifier) Mask(class string) string {
	if last := c.model.Load(); last != nil && class != Other {
		class = string(last.routes.AppendClass(nil, []byte(class)))
	}
	return c.census.mask(class)
}

func (c *Classifier) observe(template []byte, weight int) {
	if !c.mu.TryLock() {
		return // skipping one request does the sample no harm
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
		c.model.Store(train(c.sample, c.model.Load()))
	}
}

func train(sample []string, last *model) *model {
	templates := map[string]int{}
	for _, template := range sample {
		templates[template]++
	}
	if last != nil {
		for _, class := range last.wildcardClasses {
			templates[class]++
		}
	}
	next := &model{routes: Learn(templates), names: map[string]string{}}
	classes := map[string]int{}
	for template, n := range templates {
		classes[string(next.routes.AppendClass(nil, []byte(template)))] += n
	}
	for _, class := range byCount(classes)[:min(len(classes), maxClasses)] {
		next.names[class] = class
		if strings.Contains(class, wildcard) && len(next.wildcardClasses) < maxClasses/4 {
			next.wildcardClasses = append(next.wildcardClasses, class)
		}
	}
	return next
}
