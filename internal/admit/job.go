package admit

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// A Class is a kind of work, with what has been learned of it.
type Class = length.Class[capacity.Baseline]

// A Job is one piece of work at an [Admitter]. It is idle, waiting or running, and
// its caller sets its fields only while it is idle. It must not be copied after use.
type Job[T any] struct {
	// Job has its Target and Length. While it runs, Arrived is when it started.
	order.Job[*Job[T]]
	Owner T      // the caller's own record
	Class *Class // what its service time teaches; nil for nothing

	seen      length.Job[capacity.Baseline]
	run       capacity.Run
	link      policy.Link[Job[T]] // among those that expire, or that run on a guessed length
	startBy   time.Duration       // after this it would miss its deadline; zero for never
	deadline  time.Duration       // Never for none
	timeout   time.Duration       // from its arrival to that
	allowance time.Duration       // from its arrival to its target
	lead      time.Duration       // by which its Target is early while it waits
	passAt    time.Duration       // when it passes a found level
	heldLink  policy.Link[Job[T]]
	soonest   time.Duration // when it would have ended had it never waited; zero unless it was planned
	resumed   bool          // it has been paused
	heldIndex int32         // in heldJobs, from 1
	state     state
	Kind      Kind
}

// A Kind says what may end a job's wait, besides its caller.
type Kind uint8

const (
	// NoDeadline is new work that waits at most MaxWait.
	NoDeadline Kind = iota
	// HasDeadline is new work whose caller ends its wait.
	HasDeadline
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
	uncounted        // its class is exempt
	blocked          // see Admitter.SetBlocked
	rescued          // the starvation guard paid for it
)

// Waiting reports whether the job waits for a slot.
func (j *Job[T]) Waiting() bool { return j.state&waiting != 0 }

// Due returns the target that the job was given.
func (j *Job[T]) Due() time.Duration {
	if j.Waiting() {
		return j.Target + j.lead
	}
	return j.Target
}

// Running reports whether the job holds a slot.
func (j *Job[T]) Running() bool { return j.state&running != 0 }

func (j *Job[T]) hasDeadline() bool { return j.soonest != 0 && j.deadline != policy.Never }

func (j *Job[T]) baseline() *capacity.Baseline {
	if j.Class == nil {
		return nil
	}
	return &j.Class.Extra
}

func (j *Job[T]) exempt() bool { return j.Class != nil && j.baseline().Exempt() }

// lengthBand returns the band of the job's length, even while it waits as Unheld.
func (j *Job[T]) lengthBand() policy.Band {
	if j.Band == policy.Unmeasured {
		return policy.Unmeasured
	}
	return policy.BandOf(j.Length)
}

// slowRun returns a time in which nearly all jobs like j finish, at some slowdown.
func (j *Job[T]) slowRun(slowdown float64) time.Duration {
	variance := j.baseline().Variance()
	spread := math.Exp(2.3*math.Sqrt(variance) - variance/2) // the 99th percentile of a log-normal
	return time.Duration(min(float64(j.Length)*spread*max(1, slowdown), float64(policy.MaxLength)))
}

// timed returns what the time of a job that ends now says of the back end. A job
// that failed has still been through it, unless it failed at once, or was stopped by its deadline.
func (j *Job[T]) timed(o policy.Outcome, now time.Duration) policy.Outcome {
	took := now - j.Arrived
	switch {
	case o != policy.CutOff:
		return o
	case j.hasDeadline() && (now-j.deadline).Abs() <= took/16:
		return policy.CutOff
	case took < j.Length/4:
		return policy.Void
	}
	return policy.Finished
}
