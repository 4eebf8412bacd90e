package simulator

import (
	"time"

	"github.com/waggle/waggle/internal/event"
)

// A Script is what a request and its client do besides Sleep and Work. A request
// sleeps, takes the lock, makes its call and works, in that order. Until it
// works it holds a slot at its gate, but none of the back end's capacity.
type Script struct {
	// Locked is how long it holds the service's one lock, such as a hot row.
	// Requests get the lock in order of arrival.
	Locked time.Duration
	// Call is a request that it sends through its own gate, and waits for. The gate
	// cannot tell that the two are related. If the call fails, so does its caller.
	Call *Request

	// Retries is how many more times the client sends it after a refusal or a
	// timeout. Only the last attempt is counted, and from the first one's Arrival.
	Retries int
	Backoff time.Duration // before the first retry; it doubles with each
	// Next, if set, returns what the client sends next, given when it had its
	// answer or gave up. That closes the loop: a slow service gets fewer requests.
	Next func(now time.Duration, fate Fate) (r Request, ok bool)
}

// A step is the part of its Script that a flight comes to next.
type step uint8

const (
	toLock step = iota
	toCall
	calling
	toWork
)

// A caller names the flight that waits for a call, which may have ended since.
type caller struct {
	id     event.ID
	serial int // zero for no caller
}

// proceed takes a flight to the next thing that it must wait for, or to its end.
func (w *world) proceed(id event.ID) {
	f := &w.flights[id]
	switch s := f.Script; {
	case s != nil && f.step == toLock && s.Locked > 0:
		f.step = toCall
		w.lock.add(id, s.Locked, w.now)
	case s != nil && f.step < calling && s.Call != nil:
		f.step = calling
		call, from := *s.Call, caller{id, f.serial}
		call.Arrival, call.Replica = w.now, f.Replica
		w.send(&call).caller = from
	case f.called != Served || f.Work == 0:
		w.end(id, f.called)
	default:
		w.server.add(id, f.Work, w.now)
	}
}

// send has a request arrive as an event of its own, since a gate may be in the
// middle of a dispatch.
func (w *world) send(r *Request) *flight {
	if r.Arrival < w.now {
		panic("sim: a client's next request arrives in the past")
	}
	id := w.newFlight(r)
	w.sent.Add(id, r.Arrival)
	return &w.flights[id]
}

// answer lets a flight's client act on its fate. That is at its deadline, if
// the back end works on past it.
func (w *world) answer(id event.ID, fate Fate) {
	w.flights[id].answered = true
	f := w.flights[id] // a copy, as sending may move the flights
	if s := f.Script; s != nil && fate != Served && f.retries < s.Retries {
		w.flights[id].retried = true
		f.Arrival = w.now + s.Backoff<<min(f.retries, maxDoublings)
		again := w.send(&f.Request)
		again.first, again.index, again.retries, again.caller = f.first, f.index, f.retries+1, f.caller
		return
	}
	if c := &w.flights[f.caller.id]; c.serial == f.caller.serial && c.step == calling {
		c.step, c.called = toWork, fate
		w.sleepers.Add(f.caller.id, w.now)
	}
	if f.Script != nil && f.Script.Next != nil {
		if next, ok := f.Script.Next(w.now, fate); ok {
			w.send(&next)
		}
	}
}

// maxDoublings keeps a backoff from overflowing.
const maxDoublings = 10
