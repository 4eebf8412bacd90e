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
	key   Key       // that splits it
	rare  *Class[X] // the part for values that have none
}

// A Key is what a class is split by.
type Key struct {
	Hash  uint32 // as in its Feature
	Exact bool   // each number is a value of its own
}

// Of returns the token that decides the part of a job with the given one.
func (k Key) Of(token Token) Token {
	if k.Exact {
		return token
	}
	return token.Rough()
}

// A pair is two jobs that arrived in turn.
type pair[X any] [2]member[X]

type member[X any] struct {
	learner  *learner[X]
	pair     *pair[X]
	features []Feature     // without their names, which may be slices of something large
	served   time.Duration // zero until it ends
}

// A Job is what a class keeps of a job from its arrival to its end.
type Job[X any] struct {
	Features
	member *member[X]
}

// Part takes in a job's arrival. It returns the part of the class that the job is in, or else the class.
func (c *Class[X]) Part(j *Job[X]) *Class[X] {
	if c.learner == nil && j.Features == (Features{}) {
		return c
	}
	c.table.jobs++
	if c.offer(j); j.member == nil && !c.isSplit() {
		return c
	}
	var buffer FeatureBuffer
	return c.descend(j, j.Parse(&buffer))
}

// PartWith is Part, for features that are already parsed.
func (c *Class[X]) PartWith(j *Job[X], features []Feature) *Class[X] {
	if c.learner == nil && len(features) == 0 {
		return c
	}
	c.table.jobs++
	c.offer(j)
	return c.descend(j, features)
}

// Key returns what a part was split off by. A whole class has none.
func (c *Class[X]) Key() (_ Key, ok bool) { return c.key, c.parent != nil }

func (c *Class[X]) isSplit() bool { return c.learner != nil && c.learner.split }

func (c *Class[X]) descend(j *Job[X], features []Feature) *Class[X] {
	for c.isSplit() {
		c = c.learner.partFor(features)
		c.offer(j)
	}
	if j.member != nil {
		j.member.begin(features)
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
	case j.member != nil:
	case l.open != nil:
		j.member, l.open = &l.open[1], nil
	case !l.split && l.jobs <= eagerJobs || l.jobs*golden < 1<<64/pairOneIn:
		if l.open, l.spare = l.spare, nil; l.open == nil {
			l.open = new(pair[X])
			*l.open = pair[X]{{learner: l, pair: l.open}, {learner: l, pair: l.open}}
		}
		j.member = &l.open[0]
	}
}

// by returns the evidence for a split learner's key.
func (l *learner[X]) by() *tally[X] { return l.candidates[0].tally(l.key.Exact) }

// partFor returns a job's part. A new one has its parent's length until a job of its own ends.
func (l *learner[X]) partFor(features []Feature) *Class[X] {
	part := &l.rare
	if v := l.by().see(l.key.Of(tokenFor(features, l.key.Hash))); v != nil && (v.part != nil || v.seen >= established) {
		part = &v.part
	}
	if c := l.owner; *part == nil {
		*part = &Class[X]{
			name: c.name, place: c.place, id: c.id, table: c.table, mean: Mean{value: c.mean.value},
			whole: c.whole, parent: c, key: l.key, depth: c.depth + 1,
		}
	}
	return *part
}

func (m *member[X]) begin(features []Feature) {
	m.features = slices.Grow(m.features[:0], len(features))
	for i, f := range features {
		m.features = append(m.features, Feature{Key: f.Key, Token: f.Token})
		if c := m.learner.follow(f.Key); c != nil {
			c.count(&features[i])
		}
	}
}

// end takes in a job's length. The second of a pair to end gives the learner its evidence.
func (m *member[X]) end(served time.Duration) {
	l, one, other := m.learner, &m.pair[0], &m.pair[1]
	if m.served = max(served, 1); one.served == 0 || other.served == 0 || l.owner.learner != l {
		return
	}
	by := l.ranker.contrast(one.served, other.served)
	for i := range l.candidates {
		c := &l.candidates[i]
		c.compare(tokenFor(one.features, c.key), tokenFor(other.features, c.key), by)
	}
	one.served, other.served, l.spare = 0, 0, m.pair
	if l.pairs++; l.pairs%judgeEvery == 0 {
		l.judge()
	}
	if l.pairs%halfLife == 0 {
		l.ranker.halve()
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
		*c = candidate[X]{key: key, rough: tally[X]{values: c.rough.values[:0]}}
	}
	return c
}

// splitByBest splits by the key that explains most, if any is sure to explain something.
func (l *learner[X]) splitByBest(exact bool) bool {
	var best *candidate[X]
	var most float32
	for i := range l.candidates {
		if distance, explained := l.candidates[i].tally(exact).judge(splitGap); distance >= splitAt && explained > most {
			best, most = &l.candidates[i], explained
		}
	}
	if best != nil {
		l.split, l.key, l.candidates = true, Key{best.key, exact}, []candidate[X]{*best}
	}
	return l.split
}

func (l *learner[X]) judge() {
	if l.split {
		if distance, _ := l.by().judge(mergeGap); distance >= mergeAt {
			return
		}
		l.split, l.rare, l.candidates, l.jobs = false, nil, nil, 0
	} else if !l.splitByBest(false) && !l.splitByBest(true) { // a size says more of numbers not yet seen
		return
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
		if parts[0] == nil || !parts[0].isSplit() {
			continue
		}
		l := parts[0].learner
		if by := &l.candidates[0]; !slices.Contains(keys, by.name) {
			keys = append(keys, by.name)
		}
		parts = append(parts, l.rare)
		for _, v := range l.by().values {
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
