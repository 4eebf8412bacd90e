package admit

import (
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

const (
	// overtakersPerSlot bounds the work above the level.
	overtakersPerSlot = 3
	// suspectAfter is how long nothing moves before a blocked job is taken to be waiting for a waiter.
	suspectAfter = 50 * time.Millisecond
	// longestKeep is how long a slot is kept after the last short arrival.
	longestKeep = time.Second
)

// slots counts the running jobs, and says whether the budget has room for another.
// It is the scheduler's [order.Rules].
type slots[T any] struct {
	budget      capacity.Budget
	limit       int
	shadow      bool
	mayOvertake bool
	queue       *order.Scheduler[*Job[T]]
	lengths     *length.Table[capacity.Baseline]

	running    int
	blocked    int           // of those
	counted    int           // of those: all but the exempt
	overtakers int           // of the counted
	byBand     policy.Counts // the counted

	guessed  policy.List[Job[T]] // the counted in the Unmeasured band
	measured uint64              // how many classes had been measured when guessed was last checked

	arrived   [policy.Bands]time.Duration // the latest arrival, or zero
	keptUntil time.Duration               // when a kept slot comes free, or zero
	moved     time.Duration               // when a job last started or stopped
	asked     time.Duration               // when Next last ran
}

func (s *slots[T]) full() bool { return s.running >= s.limit }

// deadlocked reports whether every slot is held by a blocked job.
func (s *slots[T]) deadlocked() bool { return s.blocked >= s.limit }

func (s *slots[T]) underLevel() bool { return s.counted-s.overtakers < s.budget.Level }

func (s *slots[T]) take(j *Job[T], now time.Duration) {
	j.state |= running
	s.running++
	if s.moved = now; j.run.Exempt() {
		return
	}
	if !s.underLevel() {
		j.state |= overtaking
		s.overtakers++
	}
	s.counted++
	if s.byBand[j.Band]++; j.Band == policy.Unmeasured {
		s.guessed.Add(&j.link, j)
	}
}

// free takes back a job's slot, and leaves the job idle.
func (s *slots[T]) free(j *Job[T], now time.Duration) {
	if s.setBlocked(j, false); j.state&overtaking != 0 {
		s.overtakers--
	}
	j.state = 0
	s.running--
	if s.moved = now; j.run.Exempt() {
		return
	}
	s.counted--
	if s.byBand[j.Band]--; j.Band == policy.Unmeasured {
		s.guessed.Remove(&j.link)
	}
}

func (s *slots[T]) setBlocked(j *Job[T], on bool) {
	switch was := j.state&blocked != 0; {
	case on && !was:
		s.blocked++
		j.state |= blocked
	case was && !on:
		s.blocked--
		j.state &^= blocked
	}
}

// wake returns when time alone may let a waiting job start, or Never.
func (s *slots[T]) wake() time.Duration {
	at := policy.Never
	if s.keptUntil != 0 {
		at = s.keptUntil
	}
	if s.blocked > 0 && !s.full() && s.asked < s.moved+suspectAfter {
		at = min(at, s.moved+suspectAfter)
	}
	return at
}

func (s *slots[T]) UsualBand(j *Job[T]) policy.Band { return j.usualBand() }

func (s *slots[T]) Measured(j *Job[T]) (time.Duration, bool) {
	return j.Class.Length(), j.Class.Measured()
}

// MayStart reports whether a job may start now, under the level or past it.
func (s *slots[T]) MayStart(j *Job[T], now time.Duration) bool {
	return s.BandMayStart(j.Band, now) || j.Band != policy.Unheld && s.passesLevel(j, now) && !s.full()
}

// BandMayStart reports whether any job of band b may start now.
func (s *slots[T]) BandMayStart(b policy.Band, now time.Duration) bool {
	lastSlot := s.running+1 >= s.limit
	switch {
	case s.full():
		return false
	case s.shadow, b == policy.Unheld, s.running == s.blocked, s.blocked > 0 && now >= s.moved+suspectAfter:
		return true
	case s.longLevelIsFull(b), s.shortWorkOverflows(b):
		return false
	case s.keepsWorkersFed(b) && !lastSlot:
		return true
	case s.underLevel():
		return !lastSlot && !s.budget.FirstCome || !s.keepsLastSlot(b, now)
	}
	return s.overtakes(b, now)
}

// overtakes stands in for preemption: short work starts if there would be room
// for it once all the much longer work was set aside. A guess never overtakes.
func (s *slots[T]) overtakes(b policy.Band, now time.Duration) bool {
	room := s.budget.Level
	if s.budget.Found > 0 && now < s.budget.MissingUntil && 2*s.overtakers >= room {
		return false
	}
	if !s.mayOvertake || b == policy.Unmeasured || s.overtakers >= overtakersPerSlot*room {
		return false
	}
	if s.recountMeasured(); s.budget.Probing {
		room = (room + 3) / 4
	}
	return s.byBand.Sum(0, int(b+policy.Gap)) < room
}

// recountMeasured moves jobs that started on a guess to the band learned since,
// so that a class does not overtake itself.
func (s *slots[T]) recountMeasured() {
	if s.measured == s.lengths.Measured() {
		return
	}
	s.measured = s.lengths.Measured()
	for j := s.guessed.First(); j != nil; {
		next := j.link.Next()
		if j.Class.Measured() {
			s.guessed.Remove(&j.link)
			s.byBand[policy.Unmeasured]--
			j.Length = j.Class.Length()
			j.Band, j.run.Length = policy.BandOf(j.Length), j.Length
			s.byBand[j.Band]++
		}
		j = next
	}
}

// keepsLastSlot reports whether the last slot is kept from a job of band b.
// Where the limit leaves no room to overtake, long work may not fill every slot
// while short work keeps arriving: within about one of the long job's lengths.
func (s *slots[T]) keepsLastSlot(b policy.Band, now time.Duration) bool {
	last := s.running+1 >= s.limit && s.budget.Level == s.limit
	if s.budget.FirstCome && s.budget.Found > 1 && s.counted > 0 {
		last = last || s.counted+1 >= int(s.budget.Capacity) // an overtaker would only wait for a worker
	}
	if !last || b == policy.Unmeasured {
		return false
	}
	s.recountMeasured()
	soonest := b // the band of the job that would free a slot first
	for r := range b {
		if s.byBand[r] > 0 {
			soonest = r
			break
		}
	}
	if soonest.Longest() < policy.MinAllowance {
		return false // so brief a wait makes nothing late
	}
	var latest time.Duration
	for _, at := range s.arrived[:soonest-policy.Gap+1] {
		latest = max(latest, at)
	}
	until := latest + min(soonest.Longest(), longestKeep)
	if latest == 0 || until <= now {
		return false
	}
	if s.keptUntil == 0 || until < s.keptUntil {
		s.keptUntil = until
	}
	return true
}
