// Package policy holds Waggle's decisions as pure state machines.
//
// Nothing here has a goroutine, a lock, a clock or a random source. Each event
// comes with its time, as an offset from any fixed base, and time never runs
// backwards. The gate, the stages and the simulator all drive these same types.
package policy

import (
	"math"
	"time"
)

// Never is a time that does not come: no target, no deadline, no timer.
const Never = time.Duration(math.MaxInt64)

// A Job is one piece of work as the policies see it. It is in at most one
// [Queue] or [Admitter], and its caller leaves its fields alone while it is.
// A gate has one for each waiter, so each byte counts.
type Job[T any] struct {
	Owner   T             // the caller's own record
	Arrived time.Duration // when it began to wait, and then when it started
	Target  time.Duration // when its answer is wanted
	Length  time.Duration // the service time expected to remain
	Class   *Class        // what its service time teaches; nil for nothing

	served  time.Duration // while it runs, less the service clock at its start
	startBy time.Duration // after this a Patient job would miss its deadline; zero for never
	group   *group[T]     // nil until it is assigned one
	links   [2]link[T]    // indexed by chain

	// index is its place in a heap, complemented in that of late jobs. While it
	// runs, it is how many jobs were counted at its start.
	index    int32
	state    state
	band     band
	Patience Patience
	Marked   bool // the caller's own
}

// Patience says what may end a job's wait, besides its caller.
type Patience uint8

const (
	// Bounded is new work with no deadline: it waits at most MaxWait.
	Bounded Patience = iota
	// Patient is new work whose caller has a deadline of its own.
	Patient
	// Begun is work that has already cost something. It needs no place in the
	// waiting room, and waits until nothing has moved for MaxWait.
	Begun
)

type state uint8

// The states. An idle job has none, and a running one may have any after running.
const (
	waiting    state = 1 << iota
	running          // it holds a slot
	overtaking       // above the level
	exempt           // and does not count against the level
	resting          // see Admitter.Rest
	rescued          // it was paid for by the guard
	resumed          // it has run before
	watched          // see longFinder
)

// Waiting reports whether the job waits in an Admitter.
func (j *Job[T]) Waiting() bool { return j.state&waiting != 0 }

// Running reports whether the job holds a slot of an Admitter.
func (j *Job[T]) Running() bool { return j.state&running != 0 }
