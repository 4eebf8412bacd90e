package admit

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A found level must leave no job much worse off than it would be with no gate. A job
// that has waited too long beside that goes out of turn, and one that might fail by
// waiting on passes the level. A tenant's flood gets neither, as that would put it
// in front of every other tenant.

// mostWait is how many times the wait with no gate a job may be held.
const mostWait = 3

// addToBacklog takes in a job's arrival, whatever then becomes of it.
func (a *Admitter[T]) addToBacklog(j *Job[T], now time.Duration) {
	b, budget, jobs := &a.slots.backlog, a.slots.budget, a.Waiting()+a.slots.counted
	if budget.Level == 0 || j.exempt() || j.resumed {
		return
	}
	// Refusals empty the queue for a moment, though the overload goes on.
	if a.Waiting() > 0 {
		b.queued = now
	} else if now >= min(a.slots.pressedUntil, b.queued+suspectAfter) {
		b.reset(budget.Busy(), jobs, now)
		a.slots.pressedUntil = 0
	}
	b.add(budget.Cost(j.baseline()), jobs, now)
	a.press(j, b.noGateWait(now), b.work, now)
}

// press notes whether a wait in the back end would put a job's deadline at risk, while so much work is left.
func (a *Admitter[T]) press(j *Job[T], wait, work, now time.Duration) {
	if j.hasDeadline() && a.slots.budget.Missing && 2*wait >= j.timeout {
		a.slots.pressedUntil = max(a.slots.pressedUntil, now+2*work)
	}
}

// SetDeadline gives a job that has just started by Split the deadline of the work that it runs, which
// had timeout in all. The waiting jobs stand for behind pieces of work. Plan does this for other jobs.
func (a *Admitter[T]) SetDeadline(j *Job[T], deadline, timeout time.Duration, behind int, now time.Duration) {
	j.soonest, j.deadline, j.timeout = now+j.Length, deadline, timeout
	if budget := a.slots.budget; budget.Level > 0 && j.Class != nil {
		work := budget.Busy() + time.Duration(behind)*budget.Cost(j.baseline())
		a.press(j, work, work, now)
	}
}

// wouldFail reports whether a job would run out of time with no gate too. An estimate
// alone never says so: the back end must have missed some deadline, or the user have set MaxWait.
// A flood counts as failing.
func (a *Admitter[T]) wouldFail(j *Job[T], now time.Duration) bool {
	if !j.hasDeadline() {
		return a.queue.Floods(&j.Job) || a.waitIsGiven && a.slots.backlog.noGateWait(now) >= a.config.MaxWait
	}
	return a.slots.budget.Missing && a.slots.backlog.noGateWait(now) >= j.timeout
}

// passTime returns when a job that begins to wait now has used half of its time to
// spare, or nearly all of MaxWait.
func (a *Admitter[T]) passTime(j *Job[T], now time.Duration) time.Duration {
	if !j.hasDeadline() {
		return now + min(a.config.MaxWait, policy.MaxLength)/8*7
	}
	return now + max(j.deadline-now-j.baseline().Elapsed(), 0)/2
}

// grace returns the [order.Job]'s Grace for a held job. A grace makes fewer jobs late, and
// the rest later. That pays only for common work, and while none is near its passTime.
func (a *Admitter[T]) grace(j *Job[T], now time.Duration) time.Duration {
	if !a.slots.arrivals.common(j.lengthBand()) || now+mostWait*a.slots.backlog.wait > j.passAt {
		return 0
	}
	return (leadLengths - 1) * j.Length
}

// nextOverdue returns the job that has waited longest, and when a found level will have held it too long.
func (a *Admitter[T]) nextOverdue() (*Job[T], time.Duration) {
	j := a.held.byAge.First()
	if j == nil || a.slots.budget.Level == 0 || a.queue.Floods(&j.Job) {
		return nil, policy.Never
	}
	wait := mostWait * a.slots.backlog.wait
	if a.slots.budget.Workers > 0 {
		wait /= 2 // with no gate, long work would get a worker as soon as short work
		// Closed loops turn each moment of delay into more long work, so its age would tell too late.
		if a.slots.backlog.closed && a.Backlog() > wait {
			return j, 0
		}
	}
	return j, j.soonest + wait
}

// passOverdue frees the jobs that a found level may hold no longer.
func (a *Admitter[T]) passOverdue(now time.Duration) {
	for a.held.nextTime() <= now {
		j := a.held.byTime[0]
		if a.held.remove(j); !a.wouldFail(j, now) {
			j.startBy = 0
			a.queue.Update(&j.Job, func() { j.Band = policy.Unheld })
		}
	}
}
