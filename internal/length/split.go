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
	maxDepth  = 8
	// judgeEvery is how many samples come between looks at the evidence.
	judgeEvery = 8
	// After a learner's first few thousand jobs, one in sampleOneIn is evidence.
	sampleAfter, sampleOneIn = 4 * halfLife, 4
)

// A learner looks for a split of one class or part, and keeps it while it holds.
type learner[X any] struct {
	owner  *Class[X]
	jobs   uint64
	taught uint64 // the table's count of jobs at its last one

	ranker     ranker
	all        tally
	candidates []candidate[X] // once it is split, only the key that splits it
	hand       int

	split        bool
	absent, rare *Class[X] // the parts for jobs without the key, and with a value that has none
}

// Part returns the part of the class that a job with those features is in, or else the class.
func (c *Class[X]) Part(f Features) *Class[X] {
	if len(c.splitBy) == 0 {
		return c
	}
	var buffer featureBuffer
	return c.part(f.parse(&buffer))
}

func (c *Class[X]) part(features []feature) *Class[X] {
	for c.learner != nil && c.learner.split {
		part := *c.learner.partFor(features)
		if part == nil {
			break
		}
		c = part
	}
	return c
}

// partFor returns where a split learner keeps the part for a job.
func (l *learner[X]) partFor(features []feature) **Class[X] {
	by := &l.candidates[0]
	f := find(features, by.key)
	if f == nil {
		return &l.absent
	}
	if v := by.value(f.token); v != nil && (v.part != nil || v.n >= established) {
		return &v.part
	}
	return &l.rare
}

// learnParts teaches a job to each part that it is in, and to their learners.
func (c *Class[X]) learnParts(served time.Duration, f Features) {
	var buffer featureBuffer
	var features []feature
	c.table.taught++
	for depth := 0; depth < maxDepth; depth++ {
		if c.learner == nil && (f == Features{} || c.Samples() < established || !c.table.lendLearner(c)) {
			return
		}
		l := c.learner
		l.jobs, l.taught = l.jobs+1, c.table.taught
		// The golden ratio spreads the samples evenly, in step with no pattern of jobs.
		sampled := l.jobs <= sampleAfter || l.jobs*0x9e3779b97f4a7c15 < 1<<64/sampleOneIn
		if features == nil && (sampled || l.split) {
			features = f.parse(&buffer)
		}
		if sampled {
			l.add(served, features)
		}
		if !l.split {
			return
		}
		part := l.partFor(features)
		if *part == nil {
			*part = &Class[X]{name: c.name, place: c.place, id: c.id, table: c.table, whole: c.whole}
		}
		c = *part
		c.mean.Add(served)
	}
}

func (l *learner[X]) add(served time.Duration, features []feature) {
	job := l.ranker.add(served)
	for i := range features {
		if c := l.candidate(features[i].key); c != nil {
			c.add(&features[i], job)
		}
	}
	if l.all = l.all.plus(job, 1); l.ranker.samples%judgeEvery == 0 {
		l.judge()
	}
	if l.ranker.samples%halfLife == 0 {
		l.all.halve()
		for i := range l.ranker.counts {
			l.ranker.counts[i] /= 2
		}
		for i := range l.candidates {
			l.candidates[i].halve()
		}
	}
}

// candidate returns a key's evidence, or nil if it is not followed.
func (l *learner[X]) candidate(key uint32) *candidate[X] {
	for i := range l.candidates {
		if l.candidates[i].key == key {
			return &l.candidates[i]
		}
	}
	if l.split {
		return nil
	}
	c := vacancy(&l.candidates, &l.hand, maxKeys, func(c *candidate[X]) float32 { return c.present.n })
	if c != nil {
		*c = candidate[X]{key: key, before: l.all, values: c.values[:0]}
	}
	return c
}

func (l *learner[X]) judge() {
	if l.split {
		if farthest, _ := l.candidates[0].judge(l.all, mergeGap); farthest >= mergeAt {
			return
		}
		l.split, l.absent, l.rare, l.candidates = false, nil, nil, nil
	} else {
		var best *candidate[X]
		var most float32
		for i := range l.candidates {
			if farthest, explained := l.candidates[i].judge(l.all, splitGap); farthest >= splitAt && explained > most {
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
		parts = append(parts, l.absent, l.rare)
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
	if l.taught-idle.taught < idleAfter {
		return false
	}
	if idle.owner.learner = nil; idle.split {
		idle.owner.whole.listKeys()
	}
	*idle, c.learner = learner[X]{owner: c}, idle
	return true
}
