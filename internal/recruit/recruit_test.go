package recruit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A crew is a Recruiter, and the workers that it has given out.
type crew struct {
	*Recruiter
	now    time.Duration
	idle   int
	claims map[*Pool][]*Claim
}

func newCrew(r *Recruiter) *crew {
	return &crew{Recruiter: r, idle: r.workers, claims: map[*Pool][]*Claim{}}
}

func (c *crew) demand() (d Demand) {
	for _, p := range c.pools {
		d.Add(p, c.now)
	}
	return d
}

// take starts up to n workers at p, and returns how many it was allowed.
func (c *crew) take(p *Pool, n int) (taken int) {
	for ; taken < n && c.Allows(p, c.idle, c.demand(), c.now); taken++ {
		claim := new(Claim)
		p.Start(claim, c.now)
		c.claims[p] = append(c.claims[p], claim)
		c.idle--
	}
	return taken
}

// finish stops the latest n workers at p.
func (c *crew) finish(p *Pool, n int, succeeded bool) {
	for range n {
		last := len(c.claims[p]) - 1
		p.Stop(c.claims[p][last], c.now, succeeded)
		c.claims[p] = c.claims[p][:last]
		c.idle++
	}
}

func (c *crew) wantTakes(t *testing.T, when string, p *Pool, want int) {
	t.Helper()
	if got := c.take(p, c.workers); got != want {
		t.Errorf("%s: took %d workers, want %d", when, got, want)
	}
}

func TestTheReserveIsWhatOthersNeeded(t *testing.T) {
	for _, tt := range []struct{ workers, otherPeak, want int }{
		{1, 1, 1}, {2, 2, 1}, {10, 0, 10}, {10, 3, 7}, {10, 9, 5}, {32, 0, 28}, {32, 6, 26}, {32, 28, 16},
	} {
		c := newCrew(New(tt.workers))
		other, p := c.Add(0, tt.workers), c.Add(0, tt.workers)
		c.finish(other, c.take(other, tt.otherPeak), true)
		c.wantTakes(t, "with nothing finished", p, tt.want)
	}
	c := newCrew(New(32))
	c.wantTakes(t, "alone", c.Add(0, 32), 32)
}

func TestOnlySuccessOpensTheReserve(t *testing.T) {
	c := newCrew(New(32))
	_, p := c.Add(0, 32), c.Add(0, 32)
	c.take(p, 32)
	c.now += time.Second
	c.finish(p, 1, true)
	c.wantTakes(t, "after a success", p, 2)
	c.finish(p, 2, false)
	c.wantTakes(t, "after two failures", p, 1)
	c.now += time.Second / 2
	c.finish(p, 1, true)
	c.wantTakes(t, "after a success, with the rest stuck", p, 1)
}

func TestANeedIsForgottenAtTheTimeThatWakeNames(t *testing.T) {
	c := newCrew(New(10))
	other, p := c.Add(0, 10), c.Add(0, 10)
	c.finish(other, c.take(other, 4), true)
	c.take(p, 10)
	c.now = c.demand().Wake(c.now)
	c.wantTakes(t, "after one period", p, 0)
	c.now = c.demand().Wake(c.now)
	c.wantTakes(t, "after two", p, 4)
	if c.now != 2*needPeriod || c.demand().Wake(c.now) != policy.Never {
		t.Errorf("at %v, the next wake is at %v", c.now, c.demand().Wake(c.now))
	}
}

func TestQuotasStartAsEvenAsTheBoundsAllow(t *testing.T) {
	for _, tt := range []struct {
		workers int
		bounds  [][2]int
		want    []int
	}{
		{10, [][2]int{{0, 99}, {0, 99}, {0, 99}}, []int{3, 3, 4}},
		{10, [][2]int{{0, 99}, {0, 99}, {0, 1}}, []int{4, 5, 1}},
		{10, [][2]int{{7, 99}, {0, 99}, {0, 99}}, []int{7, 1, 2}},
		{10, [][2]int{{0, 2}, {0, 3}}, []int{2, 3}},
		{2, [][2]int{{0, 99}, {0, 99}, {0, 99}}, []int{1, 1, 1}},
	} {
		r := NewDancing(tt.workers, PublishedDance(), rand.New(rand.NewPCG(1, 1)))
		for _, b := range tt.bounds {
			r.Add(b[0], b[1])
		}
		var got []int
		for _, p := range r.pools {
			got = append(got, p.Quota())
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%d workers within %v: got %v, want %v", tt.workers, tt.bounds, got, tt.want)
		}
	}
}

func TestRecruiterInvariants(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		workers := 1 + random.IntN(40)
		c := newCrew(New(workers))
		if seed%3 == 0 {
			c = newCrew(NewDancing(workers, DanceConfig{M: 0.5, Tm: time.Second, Group: 1}, random))
		}
		for range 1 + random.IntN(5) {
			least := random.IntN(workers-c.sum(func(p *Pool) int { return p.least })) / 2
			c.Add(least, least+1+random.IntN(workers))
		}
		quotas := c.sum((*Pool).Quota)
		for range 500 {
			switch p := c.pools[random.IntN(len(c.pools))]; random.IntN(4) {
			case 0:
				c.take(p, min(random.IntN(9), p.most-p.busy))
			case 1:
				c.finish(p, random.IntN(p.busy+1), random.IntN(2) == 0)
			case 2:
				c.now += time.Duration(random.ExpFloat64() * float64(needPeriod) / 2)
			case 3:
				if c.Dances() {
					c.Waited(p, c.pools[random.IntN(len(c.pools))], time.Duration(random.Int64N(2e9)))
				}
			}
			if fault := c.fault(quotas); fault != "" {
				t.Fatalf("seed %d: %s", seed, fault)
			}
		}
	}
}

func (c *crew) sum(of func(*Pool) int) (n int) {
	for _, p := range c.pools {
		n += of(p)
	}
	return n
}

func (c *crew) fault(quotas int) string {
	for _, p := range c.pools {
		switch allowed := c.Allows(p, c.idle, c.demand(), c.now); {
		case !allowed && c.Surely(p, c.idle-c.demand().kept, c.now):
			return "a pool is refused a worker that it was sure of"
		case !allowed && p.busy < p.least:
			return "a pool is refused a worker that is kept for it"
		case !allowed && p.busy == 0 && c.idle > c.demand().kept:
			return "a pool with no worker is refused one"
		case c.Dances() && (p.quota < max(p.least, 1) || p.quota > p.most):
			return "a quota is out of bounds"
		}
	}
	switch {
	case c.demand().Wake(c.now) <= c.now:
		return "the next wake is not in the future"
	case c.sum((*Pool).Quota) != quotas:
		return "the quotas' sum changed"
	case c.demand().kept > c.idle:
		return "kept workers are taken"
	}
	return ""
}
