// Package simulator is the event loop and the model of a back end behind package sim.
// It is in the root module so that a gate in shadow mode can play its own traffic.
package simulator

import (
	"iter"
	"time"

	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/internal/policy"
)

// A Request is one piece of work. Its gate sees neither Sleep nor Work.
type Request struct {
	Arrival time.Duration
	Sleep   time.Duration // spent first, elsewhere: it holds a slot, but no capacity
	Work    time.Duration // what it takes on an idle back end
	Within  time.Duration // its target, from Arrival
	Timeout time.Duration // its deadline, from Arrival; zero for none
	Weight  float32       // how much its tardiness matters; zero means 1

	Class   int32 // an index into Scenario.Classes
	Tenant  int32 // an index into Scenario.Tenants, if there are any
	Replica int32 // an index into Scenario.Gates, if there are any

	// Unstated keeps Within from the gate, which then sets a default target.
	// The request is still judged by Within.
	Unstated bool

	// These are what its gate is told, as in waggle.Work.
	Features string
	Length   time.Duration

	Script *Script // nil for most requests
}

// A Scenario is everything about a run but its requests.
type Scenario struct {
	Classes []string
	Tenants []string
	// Gates has an entry for each replica of the service: its gate, or nil for
	// none. All the replicas use the one back end. With no entries, nothing is gated.
	Gates   []*Gate
	Backend Backend
	// Observe, if set, is called as each request ends.
	Observe func(Outcome)
}

// Run plays requests, which come in order of Arrival, until all have ended.
// It panics if they are out of order, or name an index that s does not have.
func (s Scenario) Run(requests iter.Seq[Request]) Result {
	w := &world{
		Scenario: s,
		server:   newServer(s.Backend),
		lock:     newServer(Backend{Kind: FirstCome, Capacity: 1}),
		result:   newResult(s),
	}
	w.addGates(s.Gates)
	for r := range requests {
		if r.Arrival < w.now {
			panic("sim: requests are not in order of Arrival")
		}
		w.playUntil(r.Arrival)
		w.now = r.Arrival
		w.arrive(w.newFlight(&r))
	}
	w.playUntil(forever)
	w.report()
	return w.result.summed()
}

// A world is the state of one run.
type world struct {
	Scenario
	now     time.Duration
	arrived int
	serials int
	flights []flight   // by ID
	spare   []event.ID // flights that have ended

	gates  []gate
	server server
	lock   server
	result Result

	deadlines event.Agenda // of flights
	sleepers  event.Agenda // of flights
	sent      event.Agenda // of flights that have yet to arrive
	alarms    event.Agenda // of gates
}

// A flight is a request from its arrival to its end.
type flight struct {
	Request
	index    int
	admitted time.Duration
	job      *job // kept for the ID's next flight
	progress
}

// progress is how far a flight has come in its Script.
type progress struct {
	serial   int           // no other flight has it
	first    time.Duration // the Arrival of the first attempt
	retries  int           // attempts before this one
	caller   caller
	step     step
	called   Fate // of its call
	answered bool // its client no longer waits
	retried  bool // a later attempt counts in its place
}

// forever is later than every event.
const forever = event.Never - 1

func (r *Request) deadline() time.Duration {
	if r.Timeout == 0 {
		return policy.Never
	}
	return r.Arrival + r.Timeout
}

// playUntil plays every event up to and including the given time. Deadlines go
// first among equals, so that work whose deadline has come never starts.
func (w *world) playUntil(until time.Duration) {
	for {
		worked, unlocked := w.server.next().Due(), w.lock.running.Due()
		at := min(worked, unlocked, w.deadlines.Due(), w.sleepers.Due(), w.sent.Due(), w.alarms.Due(), w.server.changeAt)
		// The autoscaler would tick for ever, so it stops with the last request.
		if w.server.scaleAt < at && (until != forever || len(w.spare) < len(w.flights)) {
			at = w.server.scaleAt
		}
		if at > until {
			return
		}
		w.now = at
		switch at {
		case w.deadlines.Due():
			w.timeOut(w.deadlines.Pop())
		case worked:
			w.end(w.server.finish(at), Served)
		case unlocked:
			w.proceed(w.lock.finish(at))
		case w.sleepers.Due():
			w.proceed(w.sleepers.Pop())
		case w.sent.Due():
			w.arrive(w.sent.Pop())
		case w.alarms.Due():
			w.ring(w.alarms.Pop())
		case w.server.changeAt:
			w.setByHand(w.server.change(at))
		default:
			w.server.autoscale(at)
		}
	}
}

func (w *world) newFlight(r *Request) event.ID {
	id := event.ID(len(w.flights))
	if n := len(w.spare); n > 0 {
		id, w.spare = w.spare[n-1], w.spare[:n-1]
	} else {
		w.flights = append(w.flights, flight{})
	}
	w.serials++
	f := &w.flights[id]
	f.Request, f.admitted, f.progress = *r, policy.Never, progress{serial: w.serials, first: r.Arrival}
	return id
}

func (w *world) arrive(id event.ID) {
	f := &w.flights[id]
	if f.retries == 0 {
		f.index = w.arrived
		w.arrived++
	}
	if f.Timeout != 0 {
		w.deadlines.Add(id, f.deadline())
	}
	switch g := w.gateOf(f); {
	case g != nil:
		w.enter(g, id)
	case w.server.full():
		w.end(id, Refused)
	default:
		w.start(id)
	}
}

// start begins a request that has passed its gate, or has none.
func (w *world) start(id event.ID) {
	f := &w.flights[id]
	f.admitted = w.now
	switch s := f.Script; {
	case f.Sleep > 0:
		w.sleepers.Add(id, w.now+f.Sleep)
	case s != nil && (s.Locked > 0 || s.Call != nil):
		w.proceed(id)
	default:
		w.server.add(id, f.Work, w.now)
	}
}

func (w *world) timeOut(id event.ID) {
	switch f := &w.flights[id]; {
	case f.admitted == policy.Never: // still at its gate
	case !w.Backend.Cancels:
		w.answer(id, TimedOut)
		return
	case w.sleepers.Has(id):
		w.sleepers.Remove(id)
	case w.lock.has(id):
		w.lock.remove(id, w.now)
	case f.step == calling: // the call runs on, as it shares no context
		f.step = toWork
	default:
		w.server.remove(id, w.now)
	}
	w.end(id, TimedOut)
}

// end records a request that the back end no longer has, and frees its slot.
func (w *world) end(id event.ID, fate Fate) {
	f := &w.flights[id]
	if w.deadlines.Has(id) {
		w.deadlines.Remove(id)
	} else if f.Timeout != 0 {
		fate = TimedOut
	}
	if !f.answered && (f.Script != nil || f.caller.serial != 0) {
		w.answer(id, fate)
		f = &w.flights[id]
	}
	g := w.gateOf(f)
	if !f.retried {
		w.record(f, g, fate)
	}
	w.spare = append(w.spare, id)
	if g != nil {
		w.leave(g, f.job, fate)
	}
}

func (w *world) record(f *flight, g *gate, fate Fate) {
	f.Arrival = f.first
	w.result.add(&f.Request, w.now, fate)
	if w.Observe != nil {
		o := Outcome{Request: f.Request, Index: f.index, Admitted: f.admitted, Ended: w.now, Fate: fate, Retries: f.retries}
		if g != nil {
			o.Level = g.admitter.Level()
		}
		w.Observe(o)
	}
}
