package admit

import (
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
)

// A Driver carries out an Admitter's decisions. A gate, a stage's lane and the
// simulator's gate are each one, and all run the loop in Dispatch.
type Driver[T any] interface {
	// Offer names the waiting job that should start now. A driver that cannot
	// Start it yet leaves it waiting, which ends the Dispatch.
	Offer(j *Job[T])
	// Refused tells of a job that has stopped waiting without a slot, and is idle.
	Refused(j *Job[T], why Refusal)
	// SetAlarm asks for a call of Ring at the given time, or with Never for none.
	// It replaces the last request.
	SetAlarm(at time.Duration)
	// Decided tells of a change of the found level.
	Decided(capacity.Decision)
}

// Dispatch offers the driver each job that may start, and keeps its alarm set no
// later than it is needed.
func (a *Admitter[T]) Dispatch(now time.Duration) {
	if a.Waiting() == 0 && a.alarm == policy.Never {
		return
	}
	for {
		if a.Waiting() > 0 && !a.slots.full() {
			a.capacity.Tick(now, a.Waiting())
			a.passOverdue(now)
		}
		j := a.Next(now)
		if j == nil {
			break
		}
		if j.startBy != 0 && now > j.startBy && !a.Shadow() && (!j.held() || a.wouldFail(j, now)) {
			a.Withdraw(j)
			a.driver.Refused(j, TooLate)
		} else if a.driver.Offer(j); j.Waiting() {
			return
		}
	}
	a.setAlarm(now)
}

// Ring is Dispatch for when the alarm has gone off. It also ends the waits that are too long.
func (a *Admitter[T]) Ring(now time.Duration) {
	a.alarm = policy.Never
	for j, at := a.nextToExpire(); at <= now; j, at = a.nextToExpire() {
		a.Withdraw(j)
		stalled := a.slots.deadlocked() && now-a.slots.moved >= a.config.MaxWait
		if j.Kind == NoDeadline && !stalled {
			a.driver.Refused(j, WaitedTooLong)
		} else {
			a.driver.Refused(j, Stalled)
		}
	}
	a.Dispatch(now)
}

// Next returns the waiting job that should start now, or nil if none may.
func (a *Admitter[T]) Next(now time.Duration) *Job[T] {
	a.slots.keptUntil, a.slots.asked = 0, now
	if a.Waiting() == 0 || a.slots.full() {
		return nil
	}
	if j, at := a.nextOverdue(); at <= now && a.slots.mayHurry(j, now) {
		return j
	}
	if j := a.queue.Next(now); j != nil {
		return j.Owner
	}
	return nil
}

// Best returns the most urgent waiting job, whether or not it may start, or nil.
func (a *Admitter[T]) Best(now time.Duration) *Job[T] {
	if j := a.queue.Best(now); j != nil {
		return j.Owner
	}
	return nil
}

func (a *Admitter[T]) setAlarm(now time.Duration) {
	if at := a.wake(now); at < a.alarm || at == policy.Never && a.alarm != policy.Never {
		a.alarm = at
		a.driver.SetAlarm(at)
	}
}

// wake returns when Ring may have something to do though nothing else has happened, or Never.
func (a *Admitter[T]) wake(now time.Duration) time.Duration {
	if a.Waiting() == 0 {
		return policy.Never
	}
	_, at := a.nextToExpire()
	if !a.slots.full() {
		at = min(at, a.held.nextTime(), a.capacity.Wake())
		if opens := a.slots.floorOpens(now); a.slots.budget.Level > 0 && opens > now {
			at = min(at, opens)
		}
	}
	return min(at, a.slots.wake())
}

func (a *Admitter[T]) nextToExpire() (*Job[T], time.Duration) {
	j, since := a.expiring[NoDeadline].First(), policy.Never
	if j != nil {
		since = j.Arrived
	}
	from := Begun
	if a.slots.deadlocked() {
		from = HasDeadline
	}
	for kind := from; kind <= Begun; kind++ {
		if first := a.expiring[kind].First(); first != nil && max(first.Arrived, a.slots.moved) < since {
			j, since = first, max(first.Arrived, a.slots.moved)
		}
	}
	return j, since + min(a.config.MaxWait, policy.Never-since)
}
