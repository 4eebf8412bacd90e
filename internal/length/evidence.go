package length

import (
	"math"
	"slices"
	"strings"
	"time"
)

// The evidence for a split comes from pairs of jobs that arrived one after the other. Both
// met the same crowd and the same hour, so a key that merely changes with the time, such as
// a session's or a cache buster, gets no credit for a burst. Jobs in the order of their ends
// would not do: the first of any new value to end are its short ones.

const (
	// maxKeys and maxValues bound what one learner compares. Values beyond them share a
	// part, which may itself be split by the same key.
	maxKeys, maxValues = 32, 48
	// established is how many jobs a value needs to have a part of its own.
	established = 3
	// halfLife is how many pairs pass before the evidence so far counts half.
	halfLife = 1024

	// splitAt is how far a key's values must be from each other, in squared standard errors.
	// Chance gives that once in three million looks. The split lasts while they are mergeAt apart.
	splitAt, mergeAt = 26, 8
	// splitGap and mergeGap are the least differences in log length that are worth a split.
	splitGap, mergeGap = 0.25, 0.15
)

// A contrast is how much longer one job of a pair was than the other.
type contrast struct {
	gap float32 // in log length
	// score has gap's sign, and the normal quantile of its rank by size. So it has one
	// distribution, however wild the lengths are.
	score float32
}

// A ranker scores contrasts.
type ranker struct {
	counts [96]float32 // by the size of the gap, in steps of a sixteenth
	total  float32
	recent float64 // the mean square of the last few quantiles
}

func (r *ranker) contrast(one, other time.Duration) contrast {
	gap := math.Log(float64(max(one, 1)) / float64(max(other, 1)))
	bucket := min(int(16*math.Abs(gap)), len(r.counts)-1)
	r.counts[bucket]++
	r.total++
	below := r.counts[bucket] / 2
	for _, n := range r.counts[:bucket] {
		below += n
	}
	quantile := math.Sqrt2 * math.Erfinv(float64(below/r.total))
	// In an unsteady spell all gaps are wide, and each proves less.
	r.recent += (quantile*quantile - r.recent) / memory
	score := math.Copysign(quantile/math.Sqrt(max(r.recent, 1)), gap)
	if bucket == 0 {
		score = 0 // too close to call, and a tie has no fair sign
	}
	return contrast{float32(gap), float32(score)}
}

func (r *ranker) halve() {
	r.total = 0
	for i := range r.counts {
		r.counts[i] /= 2
		r.total += r.counts[i]
	}
}

// A candidate is a key that may explain a class's lengths. A number may be a size or
// a code, so its rough value is tried, and its exact one against others of that size.
type candidate[X any] struct {
	key          uint32
	seen         float32
	name         string // empty until it has come twice
	rough, exact tally[X]
}

// count takes in a job that has the key.
func (c *candidate[X]) count(f *Feature) {
	if c.seen++; c.seen >= 2 && (c.name == "" || c.name == unnamed) {
		c.name = strings.Clone(safeName(f.Name))
	}
}

// compare takes in the values of a pair.
func (c *candidate[X]) compare(one, other Token, by contrast) {
	rough := one.Rough()
	if c.rough.compare(rough, other.Rough(), by); rough != one && rough == other.Rough() {
		c.exact.compare(one, other, by)
	}
}

func (c *candidate[X]) tally(exact bool) *tally[X] {
	if exact {
		return &c.exact
	}
	return &c.rough
}

func (c *candidate[X]) halve() {
	c.seen /= 2
	c.rough.halve()
	c.exact.halve()
}

// A tally is the evidence on one key's values.
type tally[X any] struct {
	values []value[X]
	hand   int
}

// A value is one of a key's, or its absence.
type value[X any] struct {
	token Token
	seen  float32
	// These are sums over the pairs in which just one job had it.
	pairs, gap, score, squares float32

	part *Class[X] // nil unless the class is split by this key
}

func (v *value[X]) add(c contrast, sign float32) {
	if v != nil {
		v.pairs, v.gap, v.score, v.squares = v.pairs+1, v.gap+sign*c.gap, v.score+sign*c.score, v.squares+c.score*c.score
	}
}

// distance returns how surely the value's jobs differ from the others, if they do by the given gap.
func (v *value[X]) distance(gap float32) float32 {
	if max(v.gap, -v.gap) < gap*v.pairs {
		return 0
	}
	// Scores have a variance of one, unless the value's own say that it is more.
	return v.score * v.score / max(v.pairs, v.squares-v.score*v.score/v.pairs)
}

// see counts a job with the value, and returns that, or nil if there is no room for it.
func (t *tally[X]) see(token Token) *value[X] {
	for i := range t.values {
		if v := &t.values[i]; v.token == token {
			v.seen++
			return v
		}
	}
	v := vacancy(&t.values, &t.hand, maxValues, func(v *value[X]) float32 { return v.seen })
	if v != nil {
		*v = value[X]{token: token, seen: 1}
	}
	return v
}

func (t *tally[X]) compare(one, other Token, by contrast) {
	if v := t.see(one); one != other {
		v.add(by, 1)
		t.see(other).add(by, -1)
	}
}

// vacancy returns a new element, or in a full table the next in turn if that has hardly
// been seen. So what comes once cannot push out what comes often, nor keep it out.
func vacancy[E any](table *[]E, hand *int, most int, seen func(*E) float32) *E {
	if n := len(*table); n < most {
		*table = slices.Grow(*table, 1)[:n+1]
		return &(*table)[n]
	}
	if *hand = (*hand + 1) % most; seen(&(*table)[*hand]) < 2 {
		return &(*table)[*hand]
	}
	return nil
}

func (t *tally[X]) halve() {
	for i, v := range t.values {
		t.values[i] = value[X]{v.token, v.seen / 2, v.pairs / 2, v.gap / 2, v.score / 2, v.squares / 2, v.part}
	}
}

// judge returns how surely the key's values differ, and how much they explain beyond chance.
// One value may show it, or many together that are each too rare to.
func (t *tally[X]) judge(gap float32) (distance, explained float32) {
	var values, sum float32
	for i := range t.values {
		if v := &t.values[i]; v.pairs >= established {
			d := v.distance(gap)
			values, sum, distance = values+1, sum+d, max(distance, d)
		}
	}
	// Without the farthest, whose pairs are counted in the others too, the sum is
	// about chi-squared. Its cube root is about normal, after Wilson and Hilferty.
	if df := float64(values - 1); df > 0 {
		z := max(math.Cbrt(float64(sum-distance)/df)-1+2/(9*df), 0) / math.Sqrt(2/(9*df))
		distance = max(distance, float32(z*z))
	}
	return distance, sum - values
}
