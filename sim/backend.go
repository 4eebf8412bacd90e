package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/waggle/waggle/sim/internal/event"
)

// A Kind is how a back end treats more requests than it has capacity for.
type Kind uint8

const (
	// Sharing runs every request at once on its cores, so that all slow down
	// together: a Go server, or PostgreSQL.
	Sharing Kind = iota
	// FirstCome runs one request on each worker, and queues the rest in order:
	// gunicorn, or PHP-FPM.
	FirstCome
)

// NoKnee is the capacity of a back end that no load slows.
const NoKnee = math.MaxInt32

// A Backend is what does the work.
type Backend struct {
	Kind     Kind
	Capacity int      // cores or workers; at least 1
	Changes  []Change // in order of time
	// Favours lets requests of at most this much Work take a sharing back end's
	// cores from the rest, much as Linux runs a process that wakes ahead of busy ones.
	Favours time.Duration
	// Cancels stops a request at its deadline. Otherwise one that has passed
	// its gate runs to the end, and keeps its slot, though nobody wants the answer.
	Cancels bool
	// Room is how many requests it holds before it refuses those that come
	// through no gate. Zero is no bound.
	Room int
}

// A Change sets a back end's capacity from some time on. A worker that is taken
// away finishes its request first.
type Change struct {
	At       time.Duration
	Capacity int // zero freezes it
	// Level and Limit, if set, are given to every gate at the same instant, as
	// by an operator who sees all. A gate's limit never passes its first.
	Level, Limit int
}

// String describes the back end, as "8 shared cores" or "1 first-come worker".
func (b Backend) String() string {
	unit := "shared core"
	if b.Kind == FirstCome {
		unit = "first-come worker"
	}
	if b.Capacity != 1 {
		unit += "s"
	}
	return fmt.Sprint(b.Capacity, " ", unit)
}

// A server is a Backend at work. Workers are a processor with a core for each
// request, which takes in only so many.
type server struct {
	Backend
	running  event.Processor
	favoured event.Processor
	workers  int
	line     event.Agenda // by ticket
	tickets  time.Duration
	changeAt time.Duration
}

func newServer(b Backend) server {
	if b.Capacity < 1 {
		panic("sim: a Backend's Capacity must be at least 1")
	}
	s := server{Backend: b, running: event.NewProcessor(NoKnee), favoured: event.NewProcessor(NoKnee), workers: NoKnee}
	s.resize(b.Capacity, 0)
	return s
}

func (s *server) resize(capacity int, now time.Duration) {
	switch {
	case capacity < 0:
		panic("sim: a Change's Capacity is negative")
	case s.Kind == FirstCome:
		s.workers = capacity
	default:
		s.favoured.Resize(capacity, now)
		s.shareCores(now)
	}
	if s.changeAt = event.Never; len(s.Changes) > 0 {
		s.changeAt = max(s.Changes[0].At, now)
	}
}

// shareCores leaves the other requests what the favoured ones do not use.
func (s *server) shareCores(now time.Duration) {
	s.running.Resize(max(s.favoured.Cores()-s.favoured.Len(), 0), now)
}

// next returns the processor whose first request ends soonest.
func (s *server) next() *event.Processor {
	if s.favoured.Due() < s.running.Due() {
		return &s.favoured
	}
	return &s.running
}

func (s *server) change(flights []flight, now time.Duration) {
	capacity := s.Changes[0].Capacity
	s.Changes = s.Changes[1:]
	s.resize(capacity, now)
	s.refill(flights, now)
}

func (s *server) full() bool {
	return s.Room > 0 && s.running.Len()+s.favoured.Len()+s.line.Len() >= s.Room
}

func (s *server) add(id event.ID, work, now time.Duration) {
	switch {
	case s.Favours > 0 && work <= s.Favours && s.Kind == Sharing:
		s.favoured.Add(id, work, now)
		s.shareCores(now)
	case s.running.Len() < s.workers:
		s.running.Add(id, work, now)
	default:
		s.tickets++
		s.line.Add(id, s.tickets)
	}
}

func (s *server) remove(id event.ID, flights []flight, now time.Duration) {
	switch {
	case s.line.Has(id):
		s.line.Remove(id)
	case s.favoured.Has(id):
		s.favoured.Remove(id, now)
		s.shareCores(now)
	default:
		s.running.Remove(id, now)
		if s.line.Len() > 0 {
			s.refill(flights, now)
		}
	}
}

func (s *server) refill(flights []flight, now time.Duration) {
	for s.line.Len() > 0 && s.running.Len() < s.workers {
		id := s.line.Pop()
		s.running.Add(id, flights[id].Work, now)
	}
}
