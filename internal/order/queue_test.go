package order_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/order"
)

type job = order.Job[string]

// oracles give each order in one line: the smallest key goes next.
var oracles = []struct {
	name  string
	order order.Order
	key   func(j *job, now time.Duration) time.Duration
}{
	{"ASETS", order.ASETS, func(j *job, now time.Duration) time.Duration { return max(j.Target, now+j.Length) }},
	{"EDF", order.EDF, func(j *job, _ time.Duration) time.Duration { return j.Target }},
	{"SRPT", order.SRPT, func(j *job, _ time.Duration) time.Duration { return j.Length }},
	{"LeastSlack", order.LeastSlack, func(j *job, now time.Duration) time.Duration { return j.Target - now - j.Length }},
	{"FCFS", order.FCFS, func(j *job, _ time.Duration) time.Duration { return j.Arrived }},
}

// A line is jobs as they arrived.
type line []*job

// first returns the job with the least key; of equals, the one that came first.
func (l line) first(key func(*job, time.Duration) time.Duration, now time.Duration) *job {
	if len(l) == 0 {
		return nil
	}
	return slices.MinFunc(l, func(a, b *job) int { return cmp.Compare(key(a, now), key(b, now)) })
}

func (l *line) remove(j *job) *job {
	*l = slices.DeleteFunc(*l, func(k *job) bool { return k == j })
	return j
}

func (l *line) removeAny(random *rand.Rand) *job { return l.remove((*l)[random.IntN(len(*l))]) }

// ticks returns a time from 0 to n-1 ticks. It is coarse, so that there are ties.
func ticks(random *rand.Rand, n int) time.Duration {
	return time.Duration(random.IntN(n)) * 10 * time.Microsecond
}

func TestQueueAgreesWithOracle(t *testing.T) {
	for _, o := range oracles {
		t.Run(o.name, func(t *testing.T) {
			for seed := range uint64(30) {
				random, q := rand.New(rand.NewPCG(seed, 0)), order.Queue[string]{Order: o.order}
				var waiting line
				var now time.Duration
				for step := range 1500 {
					now += ticks(random, 2)
					switch event := random.IntN(10); {
					case event < 7-step/300: // it fills, then drains
						j := &job{Arrived: now, Length: 1 + ticks(random, 60), Target: now + ticks(random, 300) - ticks(random, 20)}
						q.Push(j)
						waiting = append(waiting, j)
					case event == 9 && len(waiting) > 0:
						q.Remove(waiting.removeAny(random))
					default:
						if got, want := q.Pop(now), waiting.remove(waiting.first(o.key, now)); got != want {
							t.Fatalf("seed %d, step %d, at %v: got %+v, want %+v", seed, step, now, got, want)
						}
					}
					if q.Len() != len(waiting) {
						t.Fatalf("seed %d, step %d: Len is %d, want %d", seed, step, q.Len(), len(waiting))
					}
				}
			}
		})
	}
}

// The ASETS paper's Example 1 has two cases, drawn without figures. In each,
// T1 is longer and has the earlier target.
func TestASETSMatchesTheBetterOrderInThePapersExample(t *testing.T) {
	type tardiness = map[order.Order]time.Duration
	for _, c := range []struct {
		name   string
		t1, t2 job
		want   tardiness
	}{
		{"a: both can be on time, and EDF wins", job{Length: 5, Target: 5}, job{Length: 3, Target: 7},
			tardiness{order.EDF: 1, order.SRPT: 3, order.ASETS: 1}},
		{"b: T1 is already late, and SRPT wins", job{Length: 6, Target: -1}, job{Length: 2, Target: 3},
			tardiness{order.EDF: 7 + 5, order.SRPT: 9, order.ASETS: 9}},
	} {
		for rule, want := range c.want {
			q, t1, t2 := order.Queue[string]{Order: rule}, c.t1, c.t2
			q.Push(&t1)
			q.Push(&t2)
			var now, got time.Duration
			for j := q.Pop(now); j != nil; j = q.Pop(now) {
				now += j.Length
				got += max(now-j.Target, 0)
			}
			if got != want {
				t.Errorf("case %s: %s has tardiness %d, want %d", c.name, oracles[rule].name, got, want)
			}
		}
	}
}

func TestAJobInItsGraceGoesBeforeLateJobsOfItsLength(t *testing.T) {
	const ms = time.Millisecond
	for now, want := range map[time.Duration]string{
		80 * ms:  "late", // the other has time to spare
		95 * ms:  "graced",
		115 * ms: "late", // both are, and it came first
	} {
		var q order.Queue[string]
		q.Push(&job{Owner: "late", Target: 0, Length: 10 * ms})
		q.Peek(ms)
		q.Push(&job{Owner: "graced", Target: 100 * ms, Length: 10 * ms, Grace: 20 * ms})
		if got := q.Peek(now).Owner; got != want {
			t.Errorf("at %v the %s job is next, not the %s one", now, got, want)
		}
	}
}
