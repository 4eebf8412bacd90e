package policy

import "time"

// Expire withdraws and returns a job that has waited too long, or returns nil.
// Its Patience tells why.
func (a *Admitter[T]) Expire(now time.Duration) *Job[T] {
	j, at := a.nextToExpire()
	if at > now {
		return nil
	}
	a.Withdraw(j)
	if a.deadlocked() && now-a.moved >= a.config.MaxWait {
		j.Patience = Begun // so that its Refusal is Stalled
	}
	return j
}

// Wake returns when Expire or Next may have a job though nothing else has
// happened, or Never.
func (a *Admitter[T]) Wake() time.Duration {
	_, at := a.nextToExpire()
	if a.waiting > 0 && a.crowd.keptUntil != 0 {
		at = min(at, a.crowd.keptUntil)
	}
	if a.waiting > 0 && a.resting > 0 && a.running < a.limit && a.peeked < a.moved+restless {
		at = min(at, a.moved+restless)
	}
	if a.waiting > 0 && a.finder.level > 0 && a.running < a.limit {
		at = min(at, a.finder.stallsAt(), a.strandedAt())
	}
	if a.waiting > 0 && a.running < a.limit {
		at = min(at, a.longStallsAt())
	}
	return at
}

// Moved records progress that took no new slot, so that Begun jobs wait on.
func (a *Admitter[T]) Moved(now time.Duration) { a.moved = now }

// deadlocked reports whether every slot is held by a job that rests.
func (a *Admitter[T]) deadlocked() bool { return a.resting >= a.limit }

func (a *Admitter[T]) nextToExpire() (*Job[T], time.Duration) {
	j, since := a.expiring[Bounded].first, Never
	if j != nil {
		since = j.Arrived
	}
	first := Begun
	if a.deadlocked() {
		first = Patient
	}
	for _, l := range a.expiring[first:] {
		if l.first != nil && max(l.first.Arrived, a.moved) < since {
			j, since = l.first, max(l.first.Arrived, a.moved)
		}
	}
	return j, since + min(a.config.MaxWait, Never-since)
}
