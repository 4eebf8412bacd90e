package bees

import (
	"time"

	"github.com/waggle/waggle/internal/event"
)

// A tandem is two stages with unbounded first-come buffers. A worker spends the
// first part of a subtask on the shared processors, and the rest waiting on
// something that nobody contends for.
type tandem struct {
	Workload
	r         float64
	allocator allocator

	now           time.Duration
	waiting, busy [2]int // by stage
	next          int    // the first request that no worker has taken
	handed        []handoff
	taken         int        // of those
	tasks         []task     // by worker
	idle          []event.ID // workers
	cpu           event.Processor
	waits         event.Agenda
	sojourn       float64 // summed, in seconds
}

type handoff struct {
	request int
	at      time.Duration
}

type task struct {
	request, stage int
	queued, began  time.Duration
	wait           time.Duration // what follows its time on a processor
}

func newTandem(c Config, s Setting, w Workload, a allocator) *tandem {
	t := &tandem{
		Workload: w, r: s.R, allocator: a,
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
		if i := t.next + t.waiting[upstream]; i < len(t.requests) {
			arrival = t.requests[i].arrival
		}
		at := min(arrival, t.cpu.Due(), t.waits.Due())
		if at > until {
			return
		}
		switch t.now = at; at {
		case arrival:
			t.waiting[upstream]++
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
	for len(t.idle) > 0 && t.waiting[upstream]+t.waiting[downstream] > 0 {
		stage, ok := t.allocator.choose(t)
		if !ok {
			return
		}
		t.start(stage)
	}
}

func (t *tandem) start(stage int) {
	h := t.take(stage)
	t.waiting[stage]--
	t.busy[stage]++

	worker := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	length := float64(t.Length(h.request, stage, t.now))
	t.tasks[worker] = task{h.request, stage, h.at, t.now, time.Duration(length * (1 - t.r))}
	t.allocator.started(t, worker)
	if t.r > 0 {
		t.cpu.Add(worker, time.Duration(length*t.r), t.now)
	} else {
		t.waits.Add(worker, t.now+t.tasks[worker].wait)
	}
}

// first returns the request that has waited longest at a stage where some wait.
func (t *tandem) first(stage int) handoff {
	if stage == upstream {
		return handoff{t.next, t.Arrival(t.next)}
	}
	return t.handed[t.taken]
}

func (t *tandem) take(stage int) handoff {
	h := t.first(stage)
	if stage == upstream {
		t.next++
	} else if t.taken++; t.taken == len(t.handed) {
		t.handed, t.taken = t.handed[:0], 0
	}
	return h
}

func (t *tandem) finish(worker event.ID) {
	done := t.tasks[worker]
	t.idle = append(t.idle, worker)
	t.busy[done.stage]--
	t.allocator.finished(t, worker)
	if done.stage == upstream {
		t.handed = append(t.handed, handoff{done.request, t.now})
		t.waiting[downstream]++
	} else {
		t.sojourn += float64(t.now-t.requests[done.request].arrival) * (1 / float64(time.Second))
	}
}
