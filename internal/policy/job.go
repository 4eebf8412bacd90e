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
// [Queue] or [Admitter], and its exported fields do not change while it is.
type Job[T any] struct {
	Owner   T             // the caller's own record
	Arrived time.Duration // when it began to wait
	Target  time.Duration // when its answer is wanted
	Length  time.Duration // the service time expected to remain
	Class   *Class        // what its service time teaches; nil for nothing

	started time.Duration // the service clock when it last started
	served  time.Duration // its service time before that
	links   [2]link[T]    // indexed by chain

	index    int32 // in its heap
	state    state
	band     band
	Patience Patience
	resting  bool
	late     bool // it is in the SRPT heap, not the EDF heap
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

const (
	idle state = iota
	waiting
	running    // within the level
	overtaking // above it
)

// Waiting reports whether the job waits in an Admitter.
func (j *Job[T]) Waiting() bool { return j.state == waiting }

// Running reports whether the job holds a slot of an Admitter.
func (j *Job[T]) Running() bool { return j.state >= running }
