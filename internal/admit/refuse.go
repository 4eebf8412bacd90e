package admit

import (
	"time"

	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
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

// refusal decides whether a job that cannot start may wait.
func (a *Admitter[T]) refusal(j *Job[T], now time.Duration) Refusal {
	if j.Kind != Begun && !a.queue.HasPlace(&j.Job, a.config.Room) {
		return RoomFull
	}
	if j.Kind == Begun || j.startBy == 0 || j.Band == policy.Unmeasured || a.Shadow() || a.config.Order != order.ASETS {
		j.startBy = 0 // only its deadline ends its wait, and no forecast
		return NotRefused
	}
	// Work that starts with just its mean length to spare fails half the time.
	left := j.startBy - now
	j.startBy -= max(j.Length, min(j.slowRun(float64(a.slots.counted)/a.parallelism()), left/8*7))
	onlyFoundLevel := a.WithinLimits(j) && a.slots.budget.Level > 0
	if now+a.timeFor(a.queue.WorkAhead(&j.Job, now)) > j.startBy && (!onlyFoundLevel || a.wouldFail(j, now)) {
		return TooLate
	}
	j.startBy = max(j.startBy, 1)
	return NotRefused
}

// Backlog returns about how long the waiting jobs will take to clear.
func (a *Admitter[T]) Backlog() time.Duration { return a.timeFor(a.queue.Backlog()) }

// timeFor returns how long the back end needs for so many nanoseconds of work.
func (a *Admitter[T]) timeFor(work float64) time.Duration {
	return time.Duration(min(work/a.parallelism(), float64(policy.MaxLength)))
}

// parallelism returns how many jobs the back end is thought to serve at full speed.
func (a *Admitter[T]) parallelism() float64 {
	if size := a.slots.budget.Backend.Size(); size > 0 {
		return min(size, float64(a.slots.limit))
	}
	return float64(a.Level())
}
