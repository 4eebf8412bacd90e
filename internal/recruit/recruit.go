// Package recruit answers where the workers go. It divides one budget of them between stages.
package recruit

import (
	"math/rand/v2"
	"sort"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// needPeriod is how long a peak is collected. A need is the higher of this
	// period's peak and the last one's.
	needPeriod = 10 * time.Second
	// standbyFrom is the fewest workers of which some are reserved for needs not yet seen.
	standbyFrom = 16
	// tokensPerSuccess is more than one, so that a pool can grow by finishing work.
	tokensPerSuccess = 2
	// successWindow is how many successes a longest time is collected over, in the same way as a peak.
	successWindow = 256
)

// A Pool is one stage's part in a [Recruiter]. Starting and stopping a worker touches no other pool.
type Pool struct {
	least, most int
	busy        int

	peak, need        int // the most that were busy in this period, and in this or the last
	periodEnd         time.Duration
	tokens, maxTokens int

	claims                 Claim // heads a ring of the busy workers', oldest first
	successes              uint
	longest, longestLately time.Duration // the longest success of this window, and of this or the last

	quota int
	dance Dance
}

// A Claim is one worker's time in a [Pool].
type Claim struct {
	since      time.Duration
	prev, next *Claim
}

// Quota returns how many workers the dance gives the pool, or zero without the dance.
func (p *Pool) Quota() int { return p.quota }

// A Recruiter says which stages may take a worker from a common budget. Which
// of those goes first is its caller's choice.
//
// By default any stage may take any idle worker, but for a reserve: what the
// other stages needed lately. To take one of those it must be finishing its
// work, with few workers stuck, so a stage that hangs cannot stop the rest.
// Under the dance, each stage has a quota instead.
type Recruiter struct {
	workers int
	pools   []*Pool

	dance  DanceConfig
	random *rand.Rand // nil unless it dances
}

// New returns a Recruiter with the default rule, and no pools.
func New(workers int) *Recruiter { return &Recruiter{workers: workers} }

// NewDancing returns a Recruiter whose quotas follow a valid dance.
func NewDancing(workers int, c DanceConfig, random *rand.Rand) *Recruiter {
	return &Recruiter{workers: workers, dance: c, random: random}
}

// Dances reports whether the Recruiter wants to hear of waits.
func (r *Recruiter) Dances() bool { return r.random != nil }

// Add returns a pool for a stage that has least workers kept for it, and can use
// no more than most. Under the dance, the quotas start again from even.
func (r *Recruiter) Add(least, most int) *Pool {
	p := &Pool{least: least, most: most, tokens: r.maxTokens(), maxTokens: r.maxTokens(), dance: Dance{Config: r.dance}}
	p.claims.prev, p.claims.next = &p.claims, &p.claims
	r.pools = append(r.pools, p)
	if r.Dances() {
		r.splitEvenly()
	}
	return p
}

// A Demand is what the pools ask of the idle workers.
type Demand struct {
	kept   int // idle workers that pools are owed by their least
	unmet  int // the pools' needs, beyond what they have or is kept for them
	inNeed int // pools with a need
}

// Add counts a pool.
func (d *Demand) Add(p *Pool, now time.Duration) {
	p.advance(now)
	d.kept, d.unmet, d.inNeed = d.kept+max(p.least-p.busy, 0), d.unmet+p.unmet(), d.inNeed+min(p.need, 1)
}

// Wake returns when time alone may next lift a refusal, or Never.
func (d Demand) Wake(now time.Duration) time.Duration {
	if d.unmet == 0 {
		return policy.Never
	}
	return endOfPeriod(now)
}

// Plenty reports whether any pool may take one of so many idle workers, of which none is kept.
func (r *Recruiter) Plenty(unkept int) bool { return unkept > r.workers/2 && !r.Dances() }

// Surely reports whether p may take one of those, whatever the other pools need.
func (r *Recruiter) Surely(p *Pool, unkept int, now time.Duration) bool {
	return r.Plenty(unkept) || unkept > 0 && !r.Dances() &&
		(p.busy == 0 || p.tokens > 0 && !p.hasStuck(max(r.workers/8, p.maxTokens), now))
}

// Allows reports whether p may take one of the idle workers now, given all the pools' demand.
// A refusal stands until the next Start, Stop or Waited, or the time that Wake names.
func (r *Recruiter) Allows(p *Pool, idle int, d Demand, now time.Duration) bool {
	switch {
	case p.busy < p.least:
		return idle > 0
	case idle <= d.kept:
		return false
	case r.Dances():
		return p.busy < p.quota
	}
	return idle-d.kept > r.reserveAgainst(p, d) ||
		p.busy < min(p.need, r.workers/max(d.inNeed, 2)) || // its own part of the reserve
		r.Surely(p, idle-d.kept, now)
}

// maxTokens is how many workers a pool may take on trust. With fewer than four,
// workers idle beside a burst; with more, a hang reaches far into a small reserve.
func (r *Recruiter) maxTokens() int { return min((r.workers+2)/3, 4) }

// hasStuck reports whether n workers have been busy for longer than any recent
// success took. Tokens alone would let a pool in which only some work hangs
// take every worker, one by one.
func (p *Pool) hasStuck(n int, now time.Duration) bool {
	for c := p.claims.next; c != &p.claims && now-c.since > p.longestLately; c = c.next {
		if n--; n == 0 {
			return true
		}
	}
	return false
}

func (r *Recruiter) reserveAgainst(p *Pool, d Demand) int {
	reserve := min(d.unmet-p.unmet(), r.workers/2)
	if r.workers >= standbyFrom && len(r.pools) > 1 {
		return max(reserve, r.workers/8)
	}
	return reserve
}

func (p *Pool) unmet() int { return max(p.need-max(p.busy, p.least), 0) }

// Start counts a worker as the pool's.
func (p *Pool) Start(c *Claim, now time.Duration) {
	p.advance(now)
	c.since, c.prev, c.next = now, p.claims.prev, &p.claims
	c.prev.next, c.next.prev = c, c
	p.busy++
	p.peak, p.need = max(p.peak, p.busy), max(p.need, p.busy)
	// Every start costs a token, so a pool that hangs has none left on reaching the reserve.
	p.tokens = max(p.tokens-1, 0)
}

// Stop takes back a worker. Only work that succeeded earns tokens:
// a stage whose calls all time out is as stuck as one whose calls hang.
func (p *Pool) Stop(c *Claim, now time.Duration, succeeded bool) {
	p.advance(now)
	c.prev.next, c.next.prev = c.next, c.prev
	if p.busy--; succeeded {
		p.tokens = min(p.tokens+tokensPerSuccess, p.maxTokens)
		p.noteSuccess(now - c.since)
	}
}

func (p *Pool) noteSuccess(took time.Duration) {
	p.longest, p.longestLately = max(p.longest, took), max(p.longestLately, took)
	if p.successes++; p.successes%successWindow == 0 {
		p.longest, p.longestLately = 0, p.longest
	}
}

func (p *Pool) advance(now time.Duration) {
	if now < p.periodEnd {
		return
	}
	if now >= p.periodEnd+needPeriod { // a whole period went by with no event
		p.peak = p.busy
	}
	p.need, p.peak, p.periodEnd = p.peak, p.busy, endOfPeriod(now)
}

func endOfPeriod(now time.Duration) time.Duration { return now - now%needPeriod + needPeriod }

// Waited tells a Recruiter that dances how long work from upstream waited for p.
func (r *Recruiter) Waited(p, upstream *Pool, delay time.Duration) {
	switch p.dance.Observe(delay, r.random) {
	case Waggle:
		p.giveTo(upstream)
	case Tremble:
		upstream.giveTo(p)
	case Rest:
	}
}

func (p *Pool) giveTo(other *Pool) {
	if p.quota > max(p.least, 1) && other.quota < other.most {
		p.quota--
		other.quota++
	}
}

// splitEvenly makes the quotas as even as the pools' bounds allow. Each is at
// least one, even if there are more pools than workers.
func (r *Recruiter) splitEvenly() {
	fill := func(level int) (left int) {
		left = r.workers
		for _, p := range r.pools {
			p.quota = min(max(level, p.least, 1), p.most)
			left -= p.quota
		}
		return left
	}
	level := sort.Search(r.workers, func(level int) bool { return fill(level+1) < 0 })
	for i, left := len(r.pools)-1, fill(level); i >= 0 && left > 0; i-- {
		if p := r.pools[i]; p.quota == level && p.quota < p.most {
			p.quota++
			left--
		}
	}
}
