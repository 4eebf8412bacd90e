package forecast

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/event"
)

// A step is a request reaching the back end, or leaving it.
type step struct {
	at      time.Duration
	request event.ID
	ends    bool
}

// steps yields those of all the requests, in order of time.
func (l *Log) steps() iter.Seq[step] {
	return func(yield func(step) bool) {
		var waiting, running event.Agenda
		begin := func(id event.ID, at time.Duration) bool {
			running.Add(id, l.end(l.Requests[id]))
			return yield(step{at, id, false})
		}
		playUntil := func(until time.Duration) (more bool) {
			for more = true; more && min(running.Due(), waiting.Due()) <= until; {
				if at := waiting.Due(); at < running.Due() {
					more = begin(waiting.Pop(), at)
				} else {
					at = running.Due()
					more = yield(step{at, running.Pop(), true})
				}
			}
			return more
		}
		for i, r := range l.Requests {
			switch {
			case !playUntil(r.Start):
				return
			case r.Wait > 0:
				waiting.Add(event.ID(i), r.Start+r.Wait.Duration())
			case !begin(event.ID(i), r.Start):
				return
			}
		}
		playUntil(event.Never - 1)
	}
}

// uncrowded is what each request of a log would have taken alone.
type uncrowded struct {
	// work is zero for a request that ended before a worker could have begun it.
	work []time.Duration
	// speed is how fast each ran as it ended, where 1 is as fast as alone.
	speed []float32
	// borrowed counts the requests whose work is that of another, and
	// lendersCrowd sums how full the back end was around the work that was kept.
	borrowed     int
	lendersCrowd float64
}

// The marks that speed holds until a request has ended.
const queued, served = -1, -2

// uncrowd inverts the back end: played with no gate, the work that it returns takes the
// durations that were logged. A request's time counts from when it was among the oldest,
// one for each worker, and each moment by the share of a core that it then had.
func uncrowd(log *Log, steps iter.Seq[step], b capacity.Backend, unslowed []bool) uncrowded {
	u := uncrowded{work: make([]time.Duration, len(log.Requests)), speed: make([]float32, len(log.Requests))}
	clock := event.ShareClock{Cores: cmp.Or(b.Cores, math.Inf(1))}
	workers, busy := cmp.Or(b.Workers, math.MaxInt), 0
	var queue []event.ID
	for s := range steps {
		id, reading := s.request, time.Duration(clock.Advance(s.at, busy))
		switch r := &log.Requests[id]; {
		case unslowed[r.Class]:
			u.work[id], u.speed[id] = log.duration(*r), 1
		case !s.ends:
			u.speed[id], queue = queued, append(queue, id)
		case u.speed[id] == queued:
			u.speed[id] = 0
		default:
			u.work[id], u.speed[id] = max(reading-u.work[id], 1), float32(min(clock.Cores/float64(busy), 1))
			busy--
		}
		for ; busy < workers && len(queue) > 0; queue = queue[1:] {
			if next := queue[0]; u.speed[next] == queued {
				u.work[next], u.speed[next] = reading, served
				busy++
			}
		}
	}
	return u
}

// fillIn gives each request that passed the queue the mean work of those like it.
func (u *uncrowded) fillIn(log *Log, p *partition) {
	means := u.means(p)
	for i, r := range log.Requests {
		if u.work[i] == 0 {
			u.work[i] = min(log.duration(r), cmp.Or(means[p.group(i)], math.MaxInt64))
		}
	}
}

// means returns the mean work of each group.
func (u *uncrowded) means(p *partition) []time.Duration {
	means, requests := make([]time.Duration, len(p.parts)), make([]int, len(p.parts))
	for i, work := range u.work {
		if work > 0 {
			means[p.group(i)] += work
			requests[p.group(i)]++
		}
	}
	for i, n := range requests {
		means[i] /= time.Duration(max(n, 1))
	}
	return means
}
