package rows

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/waggle/waggle/bench/internal/offers"
	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
)

// An arrival is a request, with its target counted from when it comes.
type arrival struct {
	class, tenant         string
	given, actual, within time.Duration
}

// A supply is one class's arrivals, drawn beforehand.
type supply struct {
	arrivals []arrival
	last     int
}

func (s *supply) next() *arrival {
	if s.last++; s.last == len(s.arrivals) {
		s.last = 0
	}
	return &s.arrivals[s.last]
}

type request struct {
	from   *supply
	actual time.Duration
}

// A traffic draws arrivals for a queue of some length.
type traffic func(random *rand.Rand, waiters int) arrival

// fewClasses is 90% lookups, 9% searches and 1% reports, with learned lengths.
func fewClasses(random *rand.Rand, _ int) arrival {
	class := classes[0]
	switch n := random.IntN(100); {
	case n == 0:
		class = classes[2]
	case n < 10:
		class = classes[1]
	}
	return arrival{class: class.name, actual: time.Duration(float64(class.length) * (0.5 + random.Float64())), within: class.within}
}

// randomWork has lengths from 0.1 to 100 ms. Its targets spread over twice the
// time that the queue takes to clear, so arrivals land all over it.
func randomWork(random *rand.Rand, waiters int) arrival {
	const meanLength = 14500 * time.Microsecond
	length := time.Duration(float64(100*time.Microsecond) * math.Pow(1000, random.Float64()))
	return arrival{given: length, actual: length, within: time.Duration(random.Int64N(int64(2*meanLength) * int64(waiters)))}
}

// tenantsRow compares the policy with itself, with 2,000 waiters from many tenants and from two.
func tenantsRow(tenants int) Row {
	churn := func(b *testing.B, tenants int) {
		traffic(func(random *rand.Rand, waiters int) arrival {
			next := fewClasses(random, waiters)
			next.tenant = "customer-" + strconv.Itoa(random.IntN(tenants))
			return next
		}).churn(b, 2000)
	}
	return Row{
		Name:   "gate-waiters/tenants=" + strconv.Itoa(tenants),
		Waggle: defaults(func(b *testing.B) { churn(b, tenants) }),
		Peers:  []Peer{{"Waggle", 0, sweep("tenants", []int{2}, churn)}},
	}
}

// policyRow compares the policy with itself: 100,000 waiters may cost three times what 100 do.
func policyRow(name string, t traffic) Row {
	return Row{
		Name:   "gate-waiters/" + name,
		Waggle: Setting{"waiters=100000", func(b *testing.B) { t.churn(b, manyWaiters) }},
		Peers:  []Peer{{"Waggle", 1.0 / 3, sweep("waiters", []int{100}, t.churn)}},
	}
}

// churn times all that a gate asks of its policy for one request that waits:
// the arrival, the start, the leaving, and when to wake. Each job that leaves
// is replaced by one of its class. Otherwise the queue would silt up with long
// work, and the short would pass it by at no cost.
func (t traffic) churn(b *testing.B, waiters int) {
	random, byClass := seeded(), map[string]*supply{}
	var mix [1 << 14]*supply
	for i := range mix {
		next := t(random, waiters)
		if byClass[next.class] == nil {
			byClass[next.class] = new(supply)
		}
		mix[i] = byClass[next.class]
		mix[i].arrivals = append(mix[i].arrivals, next)
	}
	var now time.Duration
	var a *admit.Admitter[request]
	var running *admit.Job[request]
	a = admit.New(admit.Config{Limit: 1, Level: 1, Room: waiters + 1, MaxWait: policy.Never}, offers.To(func(j *admit.Job[request]) {
		running = j
		a.Start(j, now)
	}))
	arrive := func(j *admit.Job[request], from *supply) {
		next := from.next()
		j.Owner = request{from, next.actual}
		a.Plan(j, admit.Request{Class: next.class, Tenant: next.tenant, Length: next.given, Target: now + next.within, Deadline: policy.Never}, now)
		a.Arrive(j, now)
	}
	running = new(admit.Job[request])
	arrive(running, mix[0])
	for i := range waiters {
		arrive(new(admit.Job[request]), mix[i%len(mix)])
	}
	turn := func(n int) {
		for range n {
			left := running
			now += left.Owner.actual
			a.Leave(left, now, policy.Finished)
			if a.Dispatch(now); a.Running() != 1 {
				panic("the limit was not kept")
			}
			arrive(left, left.Owner.from)
		}
	}
	turn(2 * waiters) // to a steady state
	b.ResetTimer()
	turn(b.N)
	b.StopTimer()
	expect("waiters", a.Waiting(), waiters)
}
