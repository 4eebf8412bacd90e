package capacity

import "math/bits"

// crowdBuckets covers crowds up to 16,384, at two buckets to a power of two.
const crowdBuckets = 28

// A crowdClock is the time that has passed in each size of crowd. Every model's
// clock can be worked out from it, so an event costs the same however many there are.
type crowdClock [crowdBuckets]struct {
	time   float64
	perJob float64 // the same, with each moment divided by its crowd
}

func (c *crowdClock) add(crowd int, elapsed float64) {
	octave := bits.Len(uint(crowd)) - 1
	b := &c[min(2*octave+(2*crowd>>octave)&1, crowdBuckets-1)]
	b.time += elapsed
	b.perJob += elapsed / float64(crowd)
}

// include adds another clock's reading, or with a sign of -1 takes it away.
func (c *crowdClock) include(other *crowdClock, sign float64) {
	for i := range c {
		c[i].time += sign * other[i].time
		c[i].perJob += sign * other[i].perJob
	}
}

// A spell is some time in a crowd of about one size.
type spell struct{ time, crowd float64 }

func (c *crowdClock) spells(into []spell) []spell {
	for _, b := range c {
		if b.time >= 1 && b.perJob > 0 { // less than a nanosecond is a rounding error
			into = append(into, spell{b.time, max(b.time/b.perJob, 1)})
		}
	}
	return into
}
