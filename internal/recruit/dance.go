package recruit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// DanceConfig holds the parameters of the honeybee dance, under the names that
// Randić, Jednaković and Blašković give them.
type DanceConfig struct {
	M     float64       // the highest probability of not dancing, from 0.5 to 1
	Tm    time.Duration // the delay at which it is reached
	W     time.Duration // the constant search delay: no delay counts as shorter
	Group int           // how many delays are averaged for each decision
}

// PublishedDance returns the parameters of the paper's experiment.
func PublishedDance() DanceConfig {
	return DanceConfig{M: 0.85, Tm: 100 * time.Millisecond, Group: 20}
}

// Validate returns every fault in c, or nil.
func (c DanceConfig) Validate() error {
	var faults []error
	check := func(ok bool, format string, value any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, value))
		}
	}
	check(c.M >= 0.5 && c.M <= 1, "the dance's M must be from 0.5 to 1, not %v", c.M)
	check(c.Tm > 0, "the dance's Tm must be positive, not %v", c.Tm)
	check(c.W >= 0, "the dance's W must not be negative, but is %v", c.W)
	check(c.Group > 0, "the dance's group size must be positive, not %v", c.Group)
	return errors.Join(faults...)
}

// Odds returns the probability of each step after a mean delay of d: the
// paper's equations 1 to 3. They are defined from W up, so a shorter d counts as W.
func (c DanceConfig) Odds(d time.Duration) (waggle, rest, tremble float64) {
	m, x := c.M, float64(max(d, c.W))/float64(c.Tm)
	rest = m * max(min(x, 2-x), 0)
	// At M = 0.5 the two cases that divide by 2M-1 are empty.
	switch {
	case x <= 1/(2*m):
		waggle = 1 - m*x
	case x <= 1:
		waggle = (1-m)/2 + m*m/(2*m-1)*(1-x)
	case x <= 2-1/(2*m):
		waggle = (1 - m) * (0.5 + m/(2*m-1)*(1-x))
	}
	waggle = min(max(waggle, 0), 1-rest) // against rounding
	return waggle, rest, 1 - rest - waggle
}

// A Step is what a Dance decides.
type Step uint8

const (
	// Rest moves no worker.
	Rest Step = iota
	// Waggle recruits a worker for the upstream pool.
	Waggle
	// Tremble recruits a worker for the downstream pool.
	Tremble
)

// A Dance divides workers between two pools in tandem, by how long work waits
// for the downstream one. It is the published rule and nothing more: it does not
// see the upstream queue, and under high load it drains that pool.
type Dance struct {
	Config DanceConfig // valid, and set before the first Observe

	sum  float64 // of the delays in this group
	seen int
}

// Observe takes in one wait for the downstream pool. The last of each group
// draws a step from random; the others return Rest.
func (d *Dance) Observe(delay time.Duration, random *rand.Rand) Step {
	d.sum += float64(delay)
	if d.seen++; d.seen < d.Config.Group {
		return Rest
	}
	waggle, rest, _ := d.Config.Odds(time.Duration(d.sum / float64(d.seen)))
	d.sum, d.seen = 0, 0
	switch draw := random.Float64(); {
	case draw < waggle:
		return Waggle
	case draw < waggle+rest:
		return Rest
	}
	return Tremble
}
