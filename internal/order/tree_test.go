package order

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// bandRules lets the jobs of some bands start. A job's owner is its true length.
type bandRules struct {
	open     uint32
	measured bool
	jobs     map[*time.Duration]*Job[*time.Duration]
}

func (r *bandRules) BandMayStart(b policy.Band, _ time.Duration) bool { return r.open&(1<<b) != 0 }

func (r *bandRules) MayStart(owner *time.Duration, now time.Duration) bool {
	return r.BandMayStart(r.jobs[owner].Band, now)
}

func (r *bandRules) UsualBand(owner *time.Duration) policy.Band { return r.jobs[owner].Band }

func (r *bandRules) Measured(owner *time.Duration) (time.Duration, bool) { return *owner, r.measured }

// chooseByScan is choose with no tree: it looks at every waiting tenant.
func chooseByScan[T any](s *Scheduler[T], now time.Duration, mustStart bool) *Job[T] {
	for above := -policy.Never; ; {
		least := policy.Never
		for _, t := range s.tenants.waiting {
			if t.served > above {
				least = min(least, t.served)
			}
		}
		if least == policy.Never {
			return nil
		}
		var best entry[T]
		for _, t := range s.tenants.waiting {
			if above < t.served && t.served <= least+fairWithin {
				best = sooner(best, s.bestOf(t, now, mustStart))
			}
		}
		if best.job != nil || !s.rules.BandMayStart(0, now) && !s.rules.BandMayStart(policy.Unheld, now) {
			return best.job
		}
		above = least + fairWithin
	}
}

func TestTheTreeChoosesAsAScanOfAllTenantsDoes(t *testing.T) {
	type job = Job[*time.Duration]
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		tenants, weights := []int{2, 12, 200}[seed%3], [][]float64{{1}, {0.5, 1, 3}}[seed%2]
		rules := &bandRules{jobs: map[*time.Duration]*job{}}
		s := NewScheduler(Config{
			Order:       []Order{ASETS, ASETS, ASETS, EDF, SRPT}[seed%5],
			ClassLimits: map[string]int{"1": 1}, TenantLimits: map[string]int{"0": 1},
		}, rules)
		var now time.Duration
		var running, all []*job
		waits := map[*job]bool{}
		for step := range 1500 {
			now += time.Duration(random.Int64N(int64(10 * time.Millisecond)))
			rules.open, rules.measured = 1<<random.IntN(32)-1, step%200 > 100
			switch n := random.IntN(10); {
			case n < 6-step/500*2:
				length := time.Duration(1+random.IntN(3)<<random.IntN(8)) * time.Millisecond
				j := &job{Owner: &length, Length: length, Band: policy.BandOf(length), Target: now + time.Duration(random.Int64N(int64(time.Second)))}
				if random.IntN(8) == 0 && s.order == ASETS {
					j.Length, j.Band = time.Millisecond, policy.Unmeasured
				}
				rules.jobs[j.Owner], waits[j], all = j, true, append(all, j)
				s.Assign(j, strconv.Itoa(random.IntN(tenants)), strconv.Itoa(random.IntN(5)), weights[random.IntN(len(weights))])
				s.Push(j, now)
			case n < 9 && len(running) > 0:
				s.Stopped(running[0], time.Duration(random.Int64N(int64(100*time.Millisecond))), now)
				s.Release(running[0])
				running = running[1:]
			case len(all) > 0:
				if j := all[random.IntN(len(all))]; waits[j] {
					waits[j] = false
					s.Remove(j)
					s.Release(j)
				}
			}
			for _, mustStart := range []bool{false, true} {
				got := s.choose(now, mustStart)
				if want := chooseByScan(s, now, mustStart); got != want {
					t.Fatalf("seed %d, step %d, mustStart %v: chose %+v, want %+v", seed, step, mustStart, got, want)
				}
			}
			if j := s.Next(now); j != nil && len(running) < 6 {
				waits[j], running = false, append(running, j)
				s.Chosen(j, now)
				s.Remove(j)
				s.Started(j)
			}
		}
	}
}

func TestAGuardGivesOneTurnInFourteen(t *testing.T) {
	var g Guard
	for i := 1; i <= 100; i++ {
		if got := g.GivesTurn(); got != (i%14 == 0) {
			t.Fatalf("turn %d: got %v", i, got)
		}
	}
}
