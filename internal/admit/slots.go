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
	budget      *capacity.Budget
	limit       int
	level       int // set by hand, or else the limit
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

	backlog       backlog
	arrivals      mix
	lateUntil     time.Duration // the crowd counts as making work late until then
	pressedUntil  time.Duration // and as putting deadlines at risk
	stayContested bool          // either was so when a job began to wait, and some have waited ever since
	keptUntil     time.Duration // when a kept slot comes free, or zero
	moved         time.Duration // when a job last started or stopped
	freed         time.Duration // when one that counts last stopped
	asked         time.Duration // when Next last ran
}

func (s *slots[T]) full() bool { return s.running >= s.limit }

// deadlocked reports whether every slot is held by a blocked job.
func (s *slots[T]) deadlocked() bool { return s.blocked >= s.limit }

func (s *slots[T]) underLevel() bool { return s.counted-s.overtakers < s.level }

func (s *slots[T]) take(j *Job[T], now time.Duration) {
	j.state |= running
	s.running++
	if s.moved = now; j.run.Exempt() {
		j.state |= uncounted
		return
	}
	if !s.underLevel() || s.budget.Level > 0 && s.counted-s.overtakers >= s.budget.Level {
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
	was := j.state
	j.state = 0
	s.running--
	if s.moved = now; was&uncounted != 0 {
		return
	}
	s.counted, s.freed = s.counted-1, now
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

func (s *slots[T]) UsualBand(j *Job[T]) policy.Band { return j.lengthBand() }

func (s *slots[T]) Measured(j *Job[T]) (time.Duration, bool) {
	return j.Class.Length(), j.Class.Measured()
}

// MayStart reports whether a job may start now, under the level or past it.
func (s *slots[T]) MayStart(j *Job[T], now time.Duration) bool {
	return s.BandMayStart(j.Band, now) || s.unproven(j, now) && s.fitsLevel(j.Band, now)
}

// BandMayStart reports whether any job of band b may start now.
func (s *slots[T]) BandMayStart(b policy.Band, now time.Duration) bool {
	return !s.full() && (s.holdsNothing(now) || b == policy.Unheld || s.fitsBackend(b, now) && s.fitsLevel(b, now))
}

// holdsNothing reports whether only the limits apply.
func (s *slots[T]) holdsNothing(now time.Duration) bool {
	return s.shadow || s.running == s.blocked || s.blocked > 0 && now >= s.moved+suspectAfter
}

// fitsLevel reports whether the limit, and a level set by hand, let a job of band b start.
func (s *slots[T]) fitsLevel(b policy.Band, now time.Duration) bool {
	if s.underLevel() {
		return s.running+1 < s.limit || !s.full() && !s.keepsLastSlot(b, now)
	}
	return s.overtakes(b)
}

// overtakes stands in for preemption: short work starts if there would be room
// for it once all the much longer work was set aside. A guess never overtakes.
func (s *slots[T]) overtakes(b policy.Band) bool {
	if s.full() || !s.mayOvertake || b == policy.Unmeasured || s.overtakers >= overtakersPerSlot*s.level {
		return false
	}
	s.recountMeasured()
	return s.byBand.Sum(0, int(b+policy.Gap)) < s.level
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
			j.Band = policy.BandOf(j.Length)
			s.byBand[j.Band]++
		}
		j = next
	}
}

// keepsLastSlot reports whether the last slot is kept from a job of band b.
// Where the limit leaves no room to overtake, long work may not fill every slot
// while short work keeps arriving: within about one of the long job's lengths.
func (s *slots[T]) keepsLastSlot(b policy.Band, now time.Duration) bool {
	if s.level < s.limit || b == policy.Unmeasured {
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
	for _, at := range s.arrivals.latest[:soonest-policy.Gap+1] {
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
