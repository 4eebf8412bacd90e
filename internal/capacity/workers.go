package capacity

import (
	"math"
	"slices"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// depthsKept is how many finishes the number of workers is judged by.
	depthsKept = 2 * enough
	// depthsDoubted is how many of the deepest are ignored. Requests that start
	// together reach the back end in any order, so one deep finish proves nothing.
	depthsDoubted = 2
	// depthsCompared is how many of the deepest show how sharp their bound is.
	depthsCompared = 12
	// maxWorkers bounds the walk that finds a depth.
	maxWorkers = 1024
)

// Fed returns how many jobs keep so many workers from waiting for the next.
func Fed(workers int) int { return workers + workers/8 + 1 }

type finish struct {
	depth int
	class *Baseline
}

// A crowd is the running jobs that count, oldest first, as a first-come back end
// would see them: the first few in service, and the rest in its queue.
//
// A job's depth is its place in that order when it finishes. A first-come back
// end was serving it and all before it, so it has at least that many workers.
type crowd struct {
	jobs    policy.List[Run]
	size    int
	bands   int  // the sum of its jobs'
	peak    int  // its greatest size
	served  int  // how many are in service
	queued  *Run // the first that is not, or nil
	workers int
	told    bool // that number was given, and is not to be counted
	unseen  int  // how many more there may be: jobs of one length end nearly in order, and so never deep

	finishes    [depthsKept]finish // a ring, of those in crowds above workers
	next        int
	unconfirmed int // such finishes since the depths last showed that many
}

func (c *crowd) add(j *Run) {
	c.jobs.Add(&j.link, j)
	c.size++
	c.bands += int(policy.BandOf(j.length))
	if c.peak = max(c.peak, c.size); c.queued == nil {
		c.queued = j
	}
}

func (c *crowd) remove(j *Run) {
	if j.served {
		c.served--
	} else if c.queued == j {
		c.queued = j.link.Next()
	}
	c.size--
	c.bands -= int(policy.BandOf(j.length))
	c.jobs.Remove(&j.link)
}

// weight returns how much a running job says about the crowd. One that is much shorter
// than the rest says little: it is a small part of their load, and schedulers let it pass.
func (c *crowd) weight(j *Run) float64 {
	return min(math.Exp2(float64(policy.BandOf(j.length))-float64(c.bands)/float64(max(c.size, 1))), 1)
}

// serveNext takes a queued job into service and returns it, or returns nil.
func (c *crowd) serveNext() *Run {
	j := c.queued
	if j == nil || c.served >= c.workers {
		return nil
	}
	c.served++
	j.served, c.queued = true, j.link.Next()
	return j
}

// SetWorkers gives the number of first-come workers, from a caller who sees each server of a pool.
// It counts as proof of a crowd. With zero, they are counted again.
func (e *Estimator) SetWorkers(n int) {
	if c := &e.crowd; n > 0 {
		c.workers, c.unseen, c.finishes = min(n, maxWorkers-1), 0, [depthsKept]finish{}
		e.serve()
	}
	e.crowd.told = n > 0
}

// addDepth takes in the depth of a job that is about to finish.
func (c *crowd) addDepth(depth int, class *Baseline) {
	if c.size > c.workers { // or it could not have shown more workers, or fewer
		c.finishes[c.next] = finish{depth, class}
		c.next = (c.next + 1) % depthsKept
		c.unconfirmed++
	}
}

// countWorkers judges the workers by those depths.
func (c *crowd) countWorkers() {
	if c.told {
		return
	}
	// A class that no crowd slows, such as files that a web server in front answers, needs no worker.
	anySlowed := slices.ContainsFunc(c.finishes[:], func(f finish) bool { return f.class != nil && f.class.slowed })
	var deepest [depthsCompared]int
	for _, f := range c.finishes {
		if d := f.depth; d > deepest[depthsCompared-1] && !f.class.exempt && (f.class.slowed || !anySlowed) {
			for i := range deepest {
				d, deepest[i] = min(d, deepest[i]), max(d, deepest[i])
			}
		}
	}
	if last := deepest[depthsCompared-1]; last > 0 {
		c.unseen = 2 * max(deepest[depthsDoubted]-last-1, 0)
	}
	// The youngest job in service is seldom the first to finish, so the number falls only
	// on good evidence, and with a queue behind the workers that we did not keep short.
	fewer := 2*deepest[0] < c.size && (4*deepest[0] < 3*c.workers || c.unconfirmed > 16*depthsKept)
	if shown := deepest[depthsDoubted]; shown >= c.workers || fewer {
		c.workers, c.unconfirmed = max(shown, 1), 0
	}
}
