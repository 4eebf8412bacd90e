package order

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// An Order is a rule for who goes next. Ties go to the job that came first.
type Order uint8

const (
	// ASETS takes the smallest max(target, now + length): the Modified Due Date rule.
	ASETS Order = iota
	// EDF takes the earliest target.
	EDF
	// SRPT takes the shortest length.
	SRPT
	// LeastSlack takes the smallest target - length.
	LeastSlack
	// FCFS takes the earliest arrival.
	FCFS
)

// A Queue holds waiting jobs in an Order. Its operations take O(log n) time,
// amortized over a job's one move between heaps. The zero Queue is empty and
// in ASETS order.
//
// ASETS keeps jobs that can still make their target by target, and late jobs by
// length. A job moves only on reaching the top of the first heap. Until then it
// cannot be next: the top is on time, so the top's key is its target, and every
// key below is at least that. No third order by latest start is needed.
type Queue[T any] struct {
	Order Order // set before the first Push

	first    heap[T]             // by the order's key; under ASETS, by target
	late     heap[T]             // ASETS only: by length
	lateList policy.List[Job[T]] // the same jobs, as they were found late
	pushed   uint64
}

// Len returns the number of waiting jobs.
func (q *Queue[T]) Len() int { return len(q.first.entries) + len(q.late.entries) }

// Push adds a job.
func (q *Queue[T]) Push(j *Job[T]) {
	q.pushed++
	q.push(j, q.pushed)
}

func (q *Queue[T]) push(j *Job[T], seq uint64) {
	key := j.Target
	switch q.Order {
	case ASETS, EDF:
	case SRPT:
		key = j.Length
	case LeastSlack:
		key = j.Target - j.Length
	case FCFS:
		key = j.Arrived
	}
	q.first.push(entry[T]{rank{key, seq}, j})
}

// Remove takes out a job that is in the queue.
func (q *Queue[T]) Remove(j *Job[T]) {
	if j.index >= 0 {
		q.first.remove(int(j.index))
		return
	}
	q.late.remove(int(^j.index))
	q.lateList.Remove(&j.link)
}

func (q *Queue[T]) seq(j *Job[T]) uint64 {
	if j.index < 0 {
		return q.late.entries[^j.index].seq
	}
	return q.first.entries[j.index].seq
}

// Peek returns the job that goes next, or nil if there is none.
func (q *Queue[T]) Peek(now time.Duration) *Job[T] { return q.head(now).job }

// Pop removes and returns the job that goes next, or nil if there is none.
func (q *Queue[T]) Pop(now time.Duration) *Job[T] {
	j := q.Peek(now)
	if j != nil {
		q.Remove(j)
	}
	return j
}

// LongestLate returns the job that Peek first found unable to make its target,
// or nil. Only ASETS has one.
func (q *Queue[T]) LongestLate() *Job[T] { return q.lateList.First() }

// head returns the next job, ranked so that it compares with other queues' heads.
func (q *Queue[T]) head(now time.Duration) entry[T] {
	for q.Order == ASETS && len(q.first.entries) > 0 {
		top := q.first.entries[0]
		if now+top.job.Length <= top.key+top.job.Grace {
			break
		}
		q.first.remove(0)
		top.key, q.late.mark = top.job.Length, ^0
		q.late.push(top)
		q.lateList.Add(&top.job.link, top.job)
	}
	var best entry[T]
	if len(q.first.entries) > 0 {
		if best = q.first.entries[0]; best.job.Grace > 0 {
			best.key = max(best.key, now+best.job.Length-1)
		}
	}
	if len(q.late.entries) > 0 {
		late := q.late.entries[0]
		late.key += now
		if best.job == nil || late.before(best.rank) {
			return late
		}
	}
	return best
}
