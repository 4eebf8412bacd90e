package length

import (
	"slices"
	"time"
)

// A class is split into parts by the key that best explains its lengths, and each part
// may be split again. A part has its class's name and place, and a length of its own.

const (
	// maxLearners bounds the classes and parts of a Table that look for a split, or have one.
	maxLearners = 512
	// idleAfter is how many of a Table's jobs pass before a learner that had none may be taken for another.
	idleAfter = 16 * maxLearners
	maxDepth  = 12
	// judgeEvery is how many pairs come between looks at the evidence.
	judgeEvery = 4
	// A learner pairs all its jobs until it has split or had this many, and then begins a pair at one in pairOneIn.
	eagerJobs, pairOneIn = 4096, 8
)

// A learner looks for a split of one class or part, and keeps it while it holds.
type learner[X any] struct {
	owner  *Class[X]
	jobs   uint64
	latest uint64   // the table's count of jobs at its last one
	open   *pair[X] // that the next job joins
	spare  *pair[X]

	pairs      int
	ranker     ranker
	candidates []candidate[X] // once it is split, only the key that splits it
	hand       int

	split bool
	rare  *Class[X] // the part for values that have none
}

// A pair is two jobs that arrived in turn. It keeps the first of them to end.
type pair[X any] struct {
	learner  *learner[X]
	features []feature     // without their names, which may be slices of something large
	served   time.Duration // zero until then
}

// A Job is what a class keeps of a job from its arrival to its end.
type Job[X any] struct {
	Features
	pair *pair[X]
}

// Part takes in a job's arrival. It returns the part of the class that the job is in, or else the class.
func (c *Class[X]) Part(j *Job[X]) *Class[X] {
	if c.learner == nil && j.Features == (Features{}) {
		return c
	}
	c.table.jobs++
	if c.offer(j); len(c.splitBy) > 0 {
		return c.descend(j)
	}
	return c
}

func (c *Class[X]) descend(j *Job[X]) *Class[X] {
	var buffer featureBuffer
	features := j.parse(&buffer)
	for c.learner != nil && c.learner.split {
		by := &c.learner.candidates[0]
		part := *c.learner.partFor(by.see(tokenFor(features, by.key)))
		if part == nil {
			break
		}
		c = part
		c.offer(j)
	}
	return c
}

// offer lets the class's learner put a job in a pair, unless it is in one.
func (c *Class[X]) offer(j *Job[X]) {
	if c.learner == nil && (c.depth == maxDepth || c.Samples() < established || !c.table.lendLearner(c)) {
		return
	}
	l := c.learner
	l.jobs, l.latest = l.jobs+1, c.table.jobs
	switch {
	case j.pair != nil:
	case l.open != nil:
		j.pair, l.open = l.open, nil
	// The golden ratio spreads the pairs evenly, in step with no pattern of jobs.
	case !l.split && l.jobs <= eagerJobs || l.jobs*0x9e3779b97f4a7c15 < 1<<64/pairOneIn:
		if l.open, l.spare = l.spare, nil; l.open == nil {
			l.open = &pair[X]{learner: l}
		}
		j.pair = l.open
	}
}

// partFor returns where a split learner keeps the part for a value, which may be nil.
func (l *learner[X]) partFor(v *value[X]) **Class[X] {
	if v != nil && (v.part != nil || v.seen >= established) {
		return &v.part
	}
	return &l.rare
}

// learnParts teaches a job to each part that it is in, and to its pair.
func (c *Class[X]) learnParts(j *Job[X], served time.Duration) {
	var buffer featureBuffer
	features := j.parse(&buffer)
	for c.learner != nil && c.learner.split {
		by := &c.learner.candidates[0]
		part := c.learner.partFor(by.value(tokenFor(features, by.key)))
		if *part == nil {
			*part = &Class[X]{name: c.name, place: c.place, id: c.id, table: c.table, whole: c.whole, depth: c.depth + 1}
		}
		c = *part
		c.mean.Add(served)
	}
	if p := j.pair; p != nil && p.learner.owner.learner == p.learner {
		p.learner.end(p, features, served)
	}
}

// end takes in one job of a pair.
func (l *learner[X]) end(p *pair[X], features []feature, served time.Duration) {
	for i := range features {
		if c := l.follow(features[i].key); c != nil {
			c.count(&features[i])
		}
	}
	if p.served == 0 {
		for _, f := range features {
			p.features = append(p.features, feature{key: f.key, token: f.token})
		}
		p.served = max(served, 1)
		return
	}
	by := l.ranker.contrast(served, p.served)
	for i := range l.candidates {
		c := &l.candidates[i]
		c.compare(tokenFor(features, c.key), tokenFor(p.features, c.key), by)
	}
	p.features, p.served, l.spare = p.features[:0], 0, p
	if l.pairs++; l.pairs%judgeEvery == 0 {
		l.judge()
	}
	if l.pairs%halfLife == 0 {
		for i := range l.ranker.counts {
			l.ranker.counts[i] /= 2
		}
		for i := range l.candidates {
			l.candidates[i].halve()
		}
	}
}

// follow returns a key's evidence, or nil if there is no room for it.
func (l *learner[X]) follow(key uint32) *candidate[X] {
	for i := range l.candidates {
		if l.candidates[i].key == key {
			return &l.candidates[i]
		}
	}
	if l.split {
		return nil
	}
	c := vacancy(&l.candidates, &l.hand, maxKeys, func(c *candidate[X]) float32 { return c.seen })
	if c != nil {
		*c = candidate[X]{key: key, values: c.values[:0]}
	}
	return c
}

func (l *learner[X]) judge() {
	if l.split {
		if distance, _ := l.candidates[0].judge(mergeGap); distance >= mergeAt {
			return
		}
		l.split, l.rare, l.candidates, l.jobs = false, nil, nil, 0
	} else {
		var best *candidate[X]
		var most float32
		for i := range l.candidates {
			if distance, explained := l.candidates[i].judge(splitGap); distance >= splitAt && explained > most {
				best, most = &l.candidates[i], explained
			}
		}
		if best == nil {
			return
		}
		l.split, l.candidates = true, []candidate[X]{*best}
	}
	if whole := l.owner.whole; whole.listKeys() && whole.table.OnSplit != nil {
		whole.table.OnSplit(whole.name, whole.splitBy)
	}
}

// SplitBy returns the keys that split the class or its parts, from the top down. The caller must not change them.
func (c *Class[X]) SplitBy() []string { return c.splitBy }

// listKeys brings SplitBy up to date, and reports whether it has other keys than it had.
func (c *Class[X]) listKeys() (changed bool) {
	var keys []string
	for parts := []*Class[X]{c}; len(parts) > 0; parts = parts[1:] {
		if parts[0] == nil || parts[0].learner == nil || !parts[0].learner.split {
			continue
		}
		l := parts[0].learner
		if by := &l.candidates[0]; !slices.Contains(keys, by.name) {
			keys = append(keys, by.name)
		}
		parts = append(parts, l.rare)
		for _, v := range l.candidates[0].values {
			parts = append(parts, v.part)
		}
	}
	changed = !slices.Equal(slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(c.splitBy)))
	c.splitBy = keys
	return changed
}

// lendLearner gives c a learner, if the table has one to spare. Those of forgotten
// classes and of merged parts fall idle, and so come back.
func (l *Table[X]) lendLearner(c *Class[X]) bool {
	if len(l.learners) < maxLearners {
		c.learner = &learner[X]{owner: c}
		l.learners = append(l.learners, c.learner)
		return true
	}
	l.learnerHand = (l.learnerHand + 1) % maxLearners
	idle := l.learners[l.learnerHand]
	if l.jobs-idle.latest < idleAfter {
		return false
	}
	if idle.owner.learner = nil; idle.split {
		idle.owner.whole.listKeys()
	}
	c.learner = &learner[X]{owner: c}
	l.learners[l.learnerHand] = c.learner
	return true
}
