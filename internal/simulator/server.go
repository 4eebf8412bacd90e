package simulator

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/event"
)

// A server is a Backend at work. Workers and batches are a processor that takes
// in only so many requests, with a line before it.
type server struct {
	Backend
	running  event.Processor
	favoured event.Processor
	size     int // the present capacity
	paused   bool
	line     event.Agenda    // by ticket
	work     []time.Duration // of those in line, by ID
	batch    []event.ID      // scratch
	tickets  time.Duration
	changeAt time.Duration

	// The autoscaler's state.
	scaleAt time.Duration
	ordered int     // the size that comes at scaleAt
	used    float64 // the integral of the capacity in use, over this period
	usedAt  time.Duration
}

func newServer(b Backend) server {
	if b.Capacity < 1 {
		panic("sim: a Backend's Capacity must be at least 1")
	}
	s := server{Backend: b, running: event.NewProcessor(NoKnee), favoured: event.NewProcessor(NoKnee), scaleAt: event.Never}
	if a := b.Autoscaler; a.Every > 0 {
		if !(a.Target > 0) || a.Min < 1 || a.Max < a.Min {
			panic("sim: an Autoscaler needs a Target above 0, and 1 <= Min <= Max")
		}
		s.scaleAt, s.ordered = a.Every, b.Capacity
	}
	s.resize(b.Capacity, 0)
	return s
}

func (s *server) resize(capacity int, now time.Duration) {
	if capacity < 0 {
		panic("sim: a Change's Capacity is negative")
	}
	s.meter(now)
	s.size = capacity
	cores := float64(NoKnee)
	switch {
	case s.paused:
		cores = 0
	case s.Kind == Sharing:
		cores = float64(capacity)
	case s.Kind == FirstCome && s.Cores > 0 && capacity == s.Capacity:
		cores = s.Cores
	case s.Kind == FirstCome && s.Cores > 0:
		cores = math.Ceil(s.Cores * float64(capacity) / float64(s.Capacity))
	}
	s.favoured.Resize(cores, now)
	s.shareCores(now)
	s.refill(now)
	if s.changeAt = event.Never; len(s.Changes) > 0 {
		s.changeAt = max(s.Changes[0].At, now)
	}
}

// shareCores leaves the other requests what the favoured ones do not use.
func (s *server) shareCores(now time.Duration) {
	s.running.Resize(max(s.favoured.Cores()-float64(s.favoured.Len()), 0), now)
}

// next returns the processor whose first request ends soonest.
func (s *server) next() *event.Processor {
	if s.favoured.Due() < s.running.Due() {
		return &s.favoured
	}
	return &s.running
}

func (s *server) change(now time.Duration) Change {
	c := s.Changes[0]
	s.Changes, s.paused = s.Changes[1:], c.Paused
	s.resize(c.Capacity, now)
	return c
}

// meter comes before each change in the capacity that is in use.
func (s *server) meter(now time.Duration) {
	if s.scaleAt == event.Never {
		return
	}
	share := min(float64(s.running.Len()+s.favoured.Len())/max(min(float64(s.size), s.favoured.Cores()), 1), 1)
	s.used += share * float64(s.size) * float64(now-s.usedAt)
	s.usedAt = now
}

func (s *server) autoscale(now time.Duration) {
	a := s.Autoscaler
	s.resize(s.ordered, now)
	s.ordered = min(max(int(math.Ceil(s.used/float64(a.Every)/a.Target)), a.Min), a.Max)
	s.used, s.scaleAt = 0, now+a.Every
}

func (s *server) full() bool {
	return s.Room > 0 && s.running.Len()+s.favoured.Len()+s.line.Len() >= s.Room
}

func (s *server) has(id event.ID) bool {
	return s.running.Has(id) || s.favoured.Has(id) || s.line.Has(id)
}

func (s *server) add(id event.ID, work, now time.Duration) {
	s.meter(now)
	switch {
	case s.Kind == Sharing && s.Favours > 0 && work <= s.Favours:
		s.favoured.Add(id, work, now)
		s.shareCores(now)
	case s.Kind == Sharing, s.Kind == FirstCome && s.running.Len() < s.size:
		s.running.Add(id, work, now)
	default:
		for len(s.work) <= int(id) {
			s.work = append(s.work, 0)
		}
		s.tickets++
		s.work[id] = work
		s.line.Add(id, s.tickets)
		s.refill(now)
	}
}

func (s *server) remove(id event.ID, now time.Duration) {
	s.meter(now)
	switch {
	case s.line.Has(id):
		s.line.Remove(id)
	case s.favoured.Has(id):
		s.favoured.Remove(id, now)
		s.shareCores(now)
	default:
		s.running.Remove(id, now)
		if s.line.Len() > 0 {
			s.refill(now)
		}
	}
}

// finish removes and returns the request whose work is done.
func (s *server) finish(now time.Duration) event.ID {
	id := s.next().First()
	s.remove(id, now)
	return id
}

func (s *server) refill(now time.Duration) {
	if s.Kind == Batching {
		s.startBatch(now)
		return
	}
	for s.line.Len() > 0 && s.running.Len() < s.size {
		id := s.line.Pop()
		s.running.Add(id, s.work[id], now)
	}
}

func (s *server) startBatch(now time.Duration) {
	if s.running.Len() > 0 {
		return
	}
	length := s.Overhead
	for s.batch = s.batch[:0]; s.line.Len() > 0 && len(s.batch) < s.size; {
		id := s.line.Pop()
		s.batch, length = append(s.batch, id), length+s.work[id]
	}
	for _, id := range s.batch {
		s.running.Add(id, length, now)
	}
}
