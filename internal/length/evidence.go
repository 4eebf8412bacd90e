package length

import (
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// maxKeys and maxValues bound what one learner compares. Values beyond them share a
	// part, which may itself be split by the same key.
	maxKeys, maxValues = 32, 48
	// established is how many jobs a value needs to be judged by itself.
	established = 3
	// halfLife is how many samples pass before the evidence so far counts half.
	halfLife = 512

	// splitAt is how far a group must be from the other jobs, in squared standard errors.
	// Chance gives that once in three million looks. The split lasts while some group is mergeAt away.
	splitAt, mergeAt = 26, 10
	// splitGap and mergeGap are the least differences in log length that are worth a split.
	splitGap, mergeGap = 0.25, 0.15
)

// A tally sums a group of jobs. A job's offset is the log of its length over that of the
// jobs just before it, so a burst or a drift that slows them all explains nothing. Its score
// is the normal quantile of that offset's rank, which makes the test hold for any distribution.
type tally struct{ n, score, offset float32 }

func (t tally) plus(u tally, weight float32) tally {
	return tally{t.n + weight*u.n, t.score + weight*u.score, t.offset + weight*u.offset}
}

func (t *tally) halve() { *t = tally{}.plus(*t, 0.5) }

// A ranker turns lengths into tallies of one.
type ranker struct {
	usual   float64 // the moving mean of log length
	samples int
	counts  [128]float32 // by offset, in steps of an eighth
}

func (r *ranker) add(served time.Duration) tally {
	x := math.Log(float64(max(served, 1)))
	if r.samples++; r.samples == 1 {
		r.usual = x
	}
	offset := x - r.usual
	r.usual += offset / float64(min(r.samples, memory))

	bucket := min(max(int(8*offset+float64(len(r.counts)/2)), 0), len(r.counts)-1)
	r.counts[bucket]++
	var below, above float32
	for _, n := range r.counts[:bucket] {
		below += n
	}
	for _, n := range r.counts[bucket+1:] {
		above += n
	}
	score := math.Sqrt2 * math.Erfinv(float64((below-above)/(below+above+r.counts[bucket])))
	return tally{1, float32(score), float32(offset)}
}

// A candidate is a key that may explain a class's lengths.
type candidate[X any] struct {
	key     uint32
	name    string // empty until it has come twice
	before  tally  // the learner's jobs from before the key was followed
	present tally
	values  []value[X]
	hand    int
}

type value[X any] struct {
	token uint32
	tally
	part *Class[X] // nil unless the class is split by this key
}

func (c *candidate[X]) value(token uint32) *value[X] {
	for i := range c.values {
		if c.values[i].token == token {
			return &c.values[i]
		}
	}
	return nil
}

func (c *candidate[X]) add(f *feature, job tally) {
	if c.present = c.present.plus(job, 1); c.name == "" && c.present.n >= 2 {
		c.name = strings.Clone(safeName(f.name))
	}
	v := c.value(f.token)
	if v == nil {
		if v = vacancy(&c.values, &c.hand, maxValues, func(v *value[X]) float32 { return v.n }); v == nil {
			return
		}
		*v = value[X]{token: f.token}
	}
	v.tally = v.plus(job, 1)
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

func (c *candidate[X]) halve() {
	c.before.halve()
	c.present.halve()
	for i := range c.values {
		c.values[i].halve()
	}
}

// judge sets each group of jobs against all the others: those of each value, those with
// a rare value, and those without the key. Of the groups that differ by the given gap,
// it returns the greatest distance, and how much of the variance they explain.
func (c *candidate[X]) judge(all tally, gap float32) (farthest, explained float32) {
	all = all.plus(c.before, -1)
	weigh := func(group tally) {
		others := all.plus(group, -1)
		if min(group.n, others.n) < established {
			return
		}
		if d := group.offset/group.n - others.offset/others.n; d*d > gap*gap {
			d = group.score/group.n - others.score/others.n
			distance := d * d * group.n * others.n / all.n
			farthest, explained = max(farthest, distance), explained+distance*others.n/all.n-1
		}
	}
	rare := c.present
	for i := range c.values {
		if v := c.values[i].tally; v.n >= established {
			weigh(v)
			rare = rare.plus(v, -1)
		}
	}
	weigh(rare)
	weigh(all.plus(c.present, -1))
	return farthest, explained
}
