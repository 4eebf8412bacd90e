package policy

import (
	"math"
	"time"
)

// A Refusal is why a job was turned away.
type Refusal uint8

// The refusals.
const (
	NotRefused    Refusal = iota
	RoomFull              // the waiting room has no place for it
	TooLate               // it could not meet its deadline
	WaitedTooLong         // it had no deadline, and waited for MaxWait
	Stalled               // nothing moved for MaxWait
)

// Refusal returns why a job that had been waiting was left idle by Expire or Next.
func (j *Job[T]) Refusal() Refusal {
	switch j.Patience {
	case Patient:
		return TooLate
	case Begun:
		return Stalled
	default:
		return WaitedTooLong
	}
}

// refusal decides whether a job that cannot start may wait.
func (a *Admitter[T]) refusal(j *Job[T], now time.Duration) Refusal {
	if j.Patience == Begun {
		j.startBy = 0
		return NotRefused
	}
	// A tenant that fills the room does not shut out the others.
	t, room := j.group.tenant, a.config.Room
	if a.waiting >= room && (t.waiting >= room/(len(a.shares.waiting)+1) || a.waiting-room >= room) {
		return RoomFull
	}
	if j.startBy == 0 || j.band == unmeasured || a.config.Order != ASETS {
		j.startBy = 0
		return NotRefused
	}
	// Work that starts with just its mean length to spare fails half the time.
	left := j.startBy - now
	j.startBy -= max(j.Length, min(a.slowRun(j), left/8*7))
	if now+a.expectedWait(j, now) > j.startBy {
		a.finder.pressedUntil, a.finder.window.held = now+pressureLasts, true
		return TooLate
	}
	j.startBy = max(j.startBy, 1)
	return NotRefused
}

// slowRun returns a time in which nearly all jobs like j finish, in the present crowd.
func (a *Admitter[T]) slowRun(j *Job[T]) time.Duration {
	variance := j.Class.profile.variance
	spread := math.Exp(2.3*math.Sqrt(variance) - variance/2) // the 99th percentile of a log-normal
	return time.Duration(min(float64(j.Length)*spread*max(1, float64(a.counted())/a.capacity()), float64(MaxLength)))
}

// expectedWait returns about how long j's own tenant's more urgent work will
// take. It leaves out whatever j might pass, so that it errs low.
func (a *Admitter[T]) expectedWait(j *Job[T], now time.Duration) time.Duration {
	due := max(j.Target, now+j.Length)
	ahead := 0.0
	for b := range j.group.queues {
		if q := &j.group.queues[b]; q.latest <= due && band(b) <= j.band {
			ahead += q.backlog
		}
	}
	return time.Duration(min(ahead/a.capacity(), float64(MaxLength)))
}

// Backlog returns about how long the waiting jobs will take to clear.
func (a *Admitter[T]) Backlog() time.Duration {
	return time.Duration(min(max(a.backlog, 0)/a.capacity(), float64(MaxLength)))
}
