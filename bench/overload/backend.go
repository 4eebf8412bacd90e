package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waggle/waggle/sim"
)

// A backend stands in for a service with timers, so that many can run side by
// side. It keeps its own books: a timer that fires late delays an answer, but
// costs no capacity.
type backend struct {
	sim.Backend

	mu      sync.Mutex
	timer   *time.Timer
	at      time.Time     // how far the books have been brought
	clock   time.Duration // the work that a job running all along would have had by then
	running []*job        // by ends
	line    []*job        // waiting for a worker
}

type job struct {
	work time.Duration
	ends time.Duration // by the clock
	done chan struct{}
}

func newBackend(b sim.Backend) *backend {
	s := &backend{Backend: b, at: time.Now()}
	s.timer = time.AfterFunc(time.Hour, func() { s.update(func() {}) })
	return s
}

// serve returns when the work is done, or drops it when ctx ends.
func (s *backend) serve(ctx context.Context, work time.Duration) {
	j := &job{work: work, done: make(chan struct{})}
	s.update(func() { s.line = append(s.line, j) })
	select {
	case <-j.done:
	case <-ctx.Done():
		s.update(func() {
			isIt := func(other *job) bool { return other == j }
			s.running, s.line = slices.DeleteFunc(s.running, isIt), slices.DeleteFunc(s.line, isIt)
		})
	}
}

// update finishes the jobs that are due, makes a change, and sets the timer.
func (s *backend) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for len(s.running) > 0 && !s.due().After(now) {
		first := s.running[0]
		s.at, s.clock, s.running = s.due(), max(s.clock, first.ends), s.running[1:]
		close(first.done)
		s.refill()
	}
	s.at, s.clock = now, s.clock+time.Duration(float64(now.Sub(s.at))/s.slowdown())
	change()
	if s.refill(); len(s.running) > 0 {
		s.timer.Reset(s.due().Sub(now))
	} else {
		s.timer.Stop()
	}
}

func (s *backend) slowdown() float64 { return max(float64(len(s.running))/float64(s.Capacity), 1) }

func (s *backend) due() time.Time {
	return s.at.Add(time.Duration(float64(max(s.running[0].ends-s.clock, 0)) * s.slowdown()))
}

func (s *backend) refill() {
	for len(s.line) > 0 && (s.Kind == sim.Sharing || len(s.running) < s.Capacity) {
		j := s.line[0]
		s.line, j.ends = s.line[1:], s.clock+j.work
		i, _ := slices.BinarySearchFunc(s.running, j, func(a, b *job) int { return cmp.Compare(a.ends, b.ends) })
		s.running = slices.Insert(s.running, i, j)
	}
}
