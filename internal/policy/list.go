package policy

// A chain names one of the two lists that a job can be in at once.
type chain uint8

const (
	queueChain    chain = iota // a Queue's late jobs, or an Admitter's running ones
	admitterChain              // an Admitter's jobs that expire, or that run unmeasured
)

type link[T any] struct{ prev, next *Job[T] }

// A list is first in, first out, and threaded through its jobs.
type list[T any] struct{ first, last *Job[T] }

func (l *list[T]) add(c chain, j *Job[T]) {
	j.links[c] = link[T]{prev: l.last}
	if l.last == nil {
		l.first = j
	} else {
		l.last.links[c].next = j
	}
	l.last = j
}

func (l *list[T]) remove(c chain, j *Job[T]) {
	prev, next := j.links[c].prev, j.links[c].next
	if prev == nil {
		l.first = next
	} else {
		prev.links[c].next = next
	}
	if next == nil {
		l.last = prev
	} else {
		next.links[c].prev = prev
	}
	j.links[c] = link[T]{}
}
