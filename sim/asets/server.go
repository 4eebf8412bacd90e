package asets

import (
	"time"

	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// A job's owner is the index of its transaction.
type job = order.Job[int32]

// A server runs one transaction at a time, and chooses again at each arrival
// and completion. It needs no agenda, as only those two events can be next.
type server struct {
	transactions []transaction
	jobs         []job
	queue        order.Queue[int32]
	hard         bool
	locks        *locks // nil without updates

	now  time.Duration
	cost float64
}

func newServer(c Config, transactions []transaction) *server {
	s := &server{transactions: transactions, jobs: make([]job, len(transactions)), hard: c.Hard}
	if c.Updates > 0 {
		s.locks = newLocks(transactions, c.Items)
	}
	return s
}

// serve plays all the transactions, and returns their mean cost.
func (s *server) serve(rule order.Order, kmax, meanGap float64) float64 {
	s.queue.Order, s.now, s.cost = rule, 0, 0
	var running *job
	for i := range s.transactions {
		t, j := &s.transactions[i], &s.jobs[i]
		arrival := time.Duration(t.arrival * meanGap)
		running = s.workUntil(running, arrival)
		j.Owner, j.Arrived, j.Length = int32(i), arrival, t.length
		j.Target = arrival + t.length + time.Duration(kmax*t.slack)
		if running == nil { // and so nothing waits
			running = s.begin(j)
			continue
		}
		s.queue.Push(running)
		s.queue.Push(j)
		running = s.next()
	}
	s.workUntil(running, policy.Never)
	return s.cost / float64(len(s.transactions))
}

// workUntil returns the job that is running at that time, or nil.
func (s *server) workUntil(running *job, until time.Duration) *job {
	for running != nil && s.now+running.Length <= until {
		s.now += running.Length
		s.cost += float64(max(s.now-running.Target, 0)) * (1 / float64(unit))
		s.locks.release(running.Owner)
		running = s.next()
	}
	if running != nil {
		running.Length -= until - s.now
	}
	s.now = until
	return running
}

func (s *server) next() *job {
	for s.queue.Len() > 0 {
		j := s.queue.Pop(s.now)
		if !s.hard || s.now+j.Length <= j.Target {
			return s.begin(j)
		}
		s.cost++
		s.locks.release(j.Owner)
	}
	return nil
}

// begin gives j its lock. The policy has put j first, so j wins any conflict,
// and the losers start again from nothing: the "high priority" rule of
// real-time databases.
func (s *server) begin(j *job) *job {
	if s.locks != nil {
		s.locks.seize(j.Owner, s.restart)
	}
	return j
}

func (s *server) restart(loser int32) {
	j := &s.jobs[loser]
	s.queue.Remove(j)
	j.Length = s.transactions[loser].length
	s.queue.Push(j)
}
