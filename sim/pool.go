package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/waggle/waggle/sim/internal/trial"
)

// A Pool is clients in a closed loop: each waits for its answer, thinks, and
// sends its next request. They join during the first second, and ignore phases.
type Pool struct {
	Clients int
	Think   time.Duration // the mean of an exponential
}

const (
	roundTrip = time.Millisecond // the least time from an answer to the next request
	// errorPause follows a failure, or a client that is refused at once would
	// swamp the tallies.
	errorPause = time.Second
)

// firstsOfPools returns each client's first request, in order of Arrival. A
// client has random numbers of its own, so a gate does not reshuffle its requests.
func (s *source) firstsOfPools(seed uint64) []Request {
	var firsts []Request
	seen := map[*Pool]bool{nil: true}
	for _, c := range s.Classes {
		pool := c.Pool
		if seen[pool] {
			continue
		}
		seen[pool] = true
		rates := s.summedRates(pool, 1)
		for range pool.Clients {
			user := len(firsts)
			random := trial.Random(seed, 1+user)
			var next func(time.Duration, Fate) (Request, bool)
			sendAt := func(at time.Duration) Request {
				r := s.draw(pick(rates, random), at, int64(user), random)
				r.Script.Next = next
				return r
			}
			next = func(now time.Duration, fate Fate) (Request, bool) {
				at := now + roundTrip + time.Duration(random.ExpFloat64()*float64(pool.Think))
				if fate != Served {
					at += errorPause
				}
				return sendAt(at), at < s.Duration
			}
			firsts = append(firsts, sendAt(time.Duration(random.Int64N(int64(time.Second)))))
		}
	}
	slices.SortStableFunc(firsts, func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return firsts
}
