package policy

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

// chooseByScan is choose with no roster: it looks at every waiting tenant.
func chooseByScan(a *Admitter[int], now time.Duration, mustStart bool) *Job[int] {
	for above := -Never; ; {
		least := Never
		for _, t := range a.shares.waiting {
			if t.served > above {
				least = min(least, t.served)
			}
		}
		if least == Never {
			return nil
		}
		var best entry[int]
		for _, t := range a.shares.waiting {
			if above < t.served && t.served <= least+fairWithin {
				best = sooner(best, a.bestOf(t, now, mustStart))
			}
		}
		if best.job != nil || !a.mayStart(0, now) && !a.mayStart(free, now) {
			return best.job
		}
		above = least + fairWithin
	}
}

func TestTheRosterChoosesAsAScanOfAllTenantsDoes(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		tenants, weights := []int{2, 12, 200}[seed%3], [][]float64{{1}, {0.5, 1, 3}}[seed%2]
		a := NewAdmitter[int](Config{
			Order: []Order{ASETS, ASETS, ASETS, EDF, SRPT}[seed%5], Level: 3, Limit: 6, Room: 400, MaxWait: Never,
			ClassLimits: map[string]int{"1": 1}, TenantLimits: map[string]int{"0": 1},
		})
		var now time.Duration
		var running, waiting []*Job[int]
		take := func(from *[]*Job[int]) *Job[int] {
			i, last := random.IntN(len(*from)), len(*from)-1
			j := (*from)[i]
			(*from)[i], *from = (*from)[last], (*from)[:last]
			return j
		}
		for step := range 1500 {
			now += time.Duration(random.Int64N(int64(10 * time.Millisecond)))
			switch n := random.IntN(10); {
			case n < 6-step/500*2:
				j := new(Job[int])
				a.Plan(j, Request{
					Class: strconv.Itoa(random.IntN(1 + step/50)), Length: time.Duration(random.IntN(3)<<random.IntN(8)) * time.Millisecond,
					Target: now + time.Duration(random.Int64N(int64(time.Second))), Deadline: Never,
					Tenant: strconv.Itoa(random.IntN(tenants)), Weight: weights[random.IntN(len(weights))],
				}, now)
				a.Enqueue(j, now)
				waiting = append(waiting, j)
			case n < 9 && len(running) > 0:
				a.Leave(take(&running), now, Finished)
			case len(waiting) > 0:
				if j := take(&waiting); j.Waiting() {
					a.Withdraw(j)
					a.Leave(j, now, Void)
				}
			}
			for _, mustStart := range []bool{false, true} {
				got := a.choose(now, mustStart)
				if want := chooseByScan(a, now, mustStart); got != want {
					t.Fatalf("seed %d, step %d, mustStart %v: chose %+v, want %+v", seed, step, mustStart, got, want)
				}
			}
			if j := a.Next(now); j != nil {
				running = append(running, j)
			}
		}
	}
}

func TestOneStarvingJobIsFoundAmongManyTenants(t *testing.T) {
	const tenants = 500
	a := NewAdmitter[int](Config{Limit: 1, Level: 1, Room: 2 * tenants, MaxWait: Never})
	var now time.Duration
	enqueue := func(tenant int, length time.Duration) *Job[int] {
		j := &Job[int]{Owner: tenant}
		a.Plan(j, Request{Tenant: strconv.Itoa(tenant), Length: length, Target: now, Deadline: Never}, now)
		a.Enqueue(j, now)
		return j
	}
	for tenant := range tenants {
		enqueue(tenant, time.Millisecond)
	}
	long := enqueue(tenants/2, 50*time.Millisecond)
	for j := a.Next(now); j != long; j = a.Next(now) {
		if now += j.Length; now > 2*StarvingAfter {
			t.Fatal("the long job still waits") // its credit takes 700 ms to earn
		}
		a.Leave(j, now, Finished)
		enqueue(j.Owner, j.Length)
	}
}
