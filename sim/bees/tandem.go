package bees

import (
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/waggle/waggle/sim/internal/event"
)

// A request is drawn once, and scaled to each p.
type request struct {
	arrival time.Duration
	size    [2]float64 // of each subtask, as a multiple of its mean
}

func draw(n int, gap time.Duration, cv float64, random *rand.Rand) []request {
	size := random.ExpFloat64
	if cv != 1 {
		size = distuv.Gamma{Alpha: 1 / (cv * cv), Beta: 1 / (cv * cv), Src: random}.Rand
	}
	requests, at := make([]request, n), time.Duration(0)
	for i := range requests {
		at += time.Duration(random.ExpFloat64() * float64(gap))
		requests[i] = request{at, [2]float64{size(), size()}}
	}
	return requests
}

// A schedule is the values that p takes in turn, over and over.
type schedule struct {
	p     []float64
	every time.Duration
}

// share returns a stage's part of the service time at that time.
func (s schedule) share(stage int, at time.Duration) float64 {
	p := s.p[0]
	if len(s.p) > 1 {
		p = s.p[int(at/s.every)%len(s.p)]
	}
	if stage == upstream {
		return 1 / (1 + p)
	}
	return p / (1 + p)
}

// A tandem is two stages with unbounded first-come buffers. A worker spends the
// first part of a subtask on the shared processors, and the rest waiting on
// something that nobody contends for.
type tandem struct {
	requests  []request
	schedule  schedule
	service   float64 // the mean of both subtasks together, in nanoseconds
	r         float64
	allocator allocator

	now     time.Duration
	pools   pools
	next    int // the first request that no worker has taken
	handed  []handoff
	taken   int        // of those
	tasks   []task     // by worker
	idle    []event.ID // workers
	cpu     event.Processor
	waits   event.Agenda
	sojourn float64 // summed, in seconds
}

type handoff struct {
	request int
	at      time.Duration
}

type task struct {
	request, stage int
	wait           time.Duration // what follows its time on a processor
}

func newTandem(c Config, s Setting, requests []request, p schedule, a allocator) *tandem {
	t := &tandem{
		requests: requests, schedule: p, service: s.Load * float64(c.Gap), r: s.R, allocator: a,
		tasks: make([]task, c.Workers), cpu: event.NewProcessor(c.Processors),
	}
	for worker := range event.ID(c.Workers) {
		t.idle = append(t.idle, worker)
	}
	return t
}

// meanSojourn plays every request to its end, and returns the mean in seconds.
func (t *tandem) meanSojourn() float64 {
	t.playUntil(event.Never - 1)
	return t.sojourn / float64(len(t.requests))
}

func (t *tandem) playUntil(until time.Duration) {
	for {
		arrival := event.Never
		if i := t.next + t.pools[upstream].waiting; i < len(t.requests) {
			arrival = t.requests[i].arrival
		}
		at := min(arrival, t.cpu.Due(), t.waits.Due())
		if at > until {
			return
		}
		switch t.now = at; at {
		case arrival:
			t.pools[upstream].waiting++
		case t.waits.Due():
			t.finish(t.waits.Pop())
		default:
			worker := t.cpu.First()
			t.cpu.Remove(worker, at)
			t.waits.Add(worker, at+t.tasks[worker].wait)
			continue
		}
		t.dispatch()
	}
}

func (t *tandem) dispatch() {
	for len(t.idle) > 0 && t.pools[upstream].waiting+t.pools[downstream].waiting > 0 {
		stage, ok := t.allocator.choose(&t.pools)
		if !ok {
			return
		}
		t.start(stage)
	}
}

func (t *tandem) start(stage int) {
	h := t.take(stage)
	t.pools[stage].waiting--
	t.pools[stage].busy++
	t.allocator.started(stage, t.now-h.at)

	worker := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	length := t.requests[h.request].size[stage] * t.service * t.schedule.share(stage, t.now)
	t.tasks[worker] = task{h.request, stage, time.Duration(length * (1 - t.r))}
	if t.r > 0 {
		t.cpu.Add(worker, time.Duration(length*t.r), t.now)
	} else {
		t.waits.Add(worker, t.now+t.tasks[worker].wait)
	}
}

func (t *tandem) take(stage int) handoff {
	if stage == upstream {
		t.next++
		return handoff{t.next - 1, t.requests[t.next-1].arrival}
	}
	h := t.handed[t.taken]
	if t.taken++; t.taken == len(t.handed) {
		t.handed, t.taken = t.handed[:0], 0
	}
	return h
}

func (t *tandem) finish(worker event.ID) {
	done := t.tasks[worker]
	t.idle = append(t.idle, worker)
	t.pools[done.stage].busy--
	if done.stage == upstream {
		t.handed = append(t.handed, handoff{done.request, t.now})
		t.pools[downstream].waiting++
	} else {
		t.sojourn += float64(t.now-t.requests[done.request].arrival) * (1 / float64(time.Second))
	}
}
