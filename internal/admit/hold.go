package admit

import (
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
)

// This file has the rules for a level that was found. It holds a job back only
// where other work can gain by that.

// outnumber is a ratio of arrivals. Work waits for shorter work unless it outnumbers
// that by this much, and leaves a worker free for shorter work that so outnumbers it.
const outnumber = 4

// unproven reports whether the back end that was found says nothing of the job's class.
// Doubt is enough for a new job. It takes more to let a whole queue of them go.
func (s *slots[T]) unproven(j *Job[T], now time.Duration) bool {
	if s.budget.Level == 0 || j.Class == nil {
		return false
	}
	if j.Waiting() {
		return s.budget.Refuted(j.baseline())
	}
	class := j.baseline()
	if class.Unseen() { // one at a time runs to find out, and the rest are taken to be like other work
		return s.byBand[policy.Unmeasured] == 0 && !class.Probed()
	}
	// If none of the running jobs ends, they may be waiting for one of another class.
	return !s.budget.Describes(class) || s.stalled(now) && s.counted >= 2*s.budget.Level && !class.Probed()
}

// noteLate takes in that the back end alone took longer over a job than its target allowed.
// The order among jobs of one length then matters, unless sharing would serve them as well.
func (s *slots[T]) noteLate(j *Job[T], took, now time.Duration) {
	if s.budget.Predictable || s.queue.Floods(&j.Job) || s.queue.Starving() {
		s.lateUntil = max(s.lateUntil, now+took)
	}
}

// contested reports whether even the shortest work can do other work good by waiting.
// Predictable work need not be seen late first: a crowd of twice the level will make it so.
func (s *slots[T]) contested(now time.Duration) bool {
	return s.stayContested || s.budget.Predictable && s.counted >= 2*s.budget.Level && s.budget.Busy() >= policy.MinAllowance || now < max(s.lateUntil, s.pressedUntil)
}

// floorOpens returns when the found level gives way, if nothing starts before. In an
// overload it does so slowly, or a frozen back end would thaw under a flood.
func (s *slots[T]) floorOpens(now time.Duration) time.Duration {
	var gap time.Duration
	if now < s.pressedUntil {
		gap = suspectAfter
	} else if s.stalled(now) {
		gap = s.backlog.workAt(now) / 64
	}
	return max(s.budget.Until(), s.moved+gap)
}

// stalled reports whether no job that counts has stopped for a while.
func (s *slots[T]) stalled(now time.Duration) bool { return now > s.freed+suspectAfter }

// fitsBackend reports whether the found level lets a job of band b start.
func (s *slots[T]) fitsBackend(b policy.Band, now time.Duration) bool {
	level, workers := s.budget.Level, s.budget.Workers
	if level == 0 || s.counted < max(s.budget.Trial, 1) || now >= s.floorOpens(now) {
		return true
	}
	s.recountMeasured()
	guess := policy.BandOf(s.lengths.Guess())
	if b == policy.Unmeasured {
		b = guess
	}
	shorter, alike := s.arrivals.counts.Sum(0, int(b)-policy.Gap+1), s.arrivals.counts.Sum(int(b)-1, int(b)+2)
	shortest, contested := outnumber*shorter <= alike, s.contested(now)
	if shortest && !contested {
		return true
	}
	// Much longer work is no rival, since short work passes it on shared cores.
	rivals := s.byBand.Sum(0, int(b)+policy.Gap)
	if guess < b+policy.Gap {
		rivals += int(s.byBand[policy.Unmeasured])
	}
	if workers > 0 {
		// Work above the workers would queue inside the back end, where it cannot be
		// passed. A little of it keeps them fed, and shows when there are more of them.
		longest, most := !s.arrivals.hasLonger(b, now), workers
		if shortest && longest {
			most += workers/2 + 1
		} else if contested {
			most = capacity.Fed(workers)
		}
		if s.counted >= most || longest && shorter >= outnumber*alike && s.takesKeptWorker(b, rivals, now) {
			return false
		}
		if level >= s.budget.Backend.Workers {
			return true
		}
	}
	if now < s.pressedUntil && s.counted >= level+level/2 {
		return false // or the crowd would make jobs miss their deadlines
	}
	return rivals < level || contested && s.counted-s.overtakers < level
}

// mayHurry reports whether a job that has waited too long may start out of turn.
// Shorter work does not count against it. It still has the workers that are kept for it,
// unless the clients are closed loops, which would then all end up waiting for long work.
func (s *slots[T]) mayHurry(j *Job[T], now time.Duration) bool {
	b := j.lengthBand()
	if !s.backlog.closed && s.budget.Workers > 0 && s.takesKeptWorker(b, s.counted, now) {
		return false
	}
	fits := s.counted-s.byBand.Sum(0, int(b)-1) < s.budget.Level || s.fitsBackend(b, now)
	return fits && j.WithinOwnLimits() && s.fitsLevel(b, now)
}

// takesKeptWorker reports whether long work of band b has all the workers that
// shorter work leaves it. One is always kept, and as many as that nearly always needs.
func (s *slots[T]) takesKeptWorker(b policy.Band, rivals int, now time.Duration) bool {
	kept := max(int(0.8*s.arrivals.loadBelow(int(b)-policy.Gap+1, now)), 1)
	return rivals-s.byBand.Sum(0, int(b)-1) >= max(s.budget.Workers-kept, 1)
}
