package capacity

import (
	"cmp"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A Backend is what the evidence says that the work runs on. The zero value is
// one that no crowd has been shown to slow.
type Backend struct {
	Cores   float64 // that its jobs share; zero if its workers do not slow each other
	Workers int     // that serve jobs in turn; zero if it runs all at once
	Batches bool    // its jobs end together, so it gets more done in a larger crowd
}

// Size returns how many jobs it serves at full speed, or zero if there is no such number.
func (b Backend) Size() float64 { return cmp.Or(b.Cores, float64(b.Workers)) }

// A Budget is all that admission knows of the back end. Only its Estimator changes it.
type Budget struct {
	Backend Backend
	// Level is how many jobs of like length may run, or zero to hold nothing back.
	Level int
	// Workers is how many jobs may run before the rest would queue inside the back end, or zero.
	Workers int
	// Trial, if set, is how many jobs of any length may run for now. See trial.
	Trial int
	// Predictable says that lengths vary so little within a class that a queue beats sharing.
	Predictable bool
	// Missing says that the back end has itself been seen to take jobs past their deadlines.
	Missing bool

	model   int           // that Level is from
	rate    float64       // how much work the best model does at once; zero while none is chosen
	latency time.Duration // the mean time that jobs have lately spent in the back end
	floor   floor
	shrunk  time.Duration // when the back end was last found to have; see audit
}

// Until returns the time after which the Level holds nothing, unless a job starts first.
func (b *Budget) Until() time.Duration { return b.floor.opens() }

// Describes reports whether the back end that was found predicts a class's times.
// If not, nothing shows that the class would gain or harm anything by waiting.
func (b *Budget) Describes(class *Baseline) bool {
	return class.fits != nil && !class.exempt && class.fits[b.model].support > -doubt
}

// Refuted reports whether a class has disproved the back end, as far as it is concerned.
func (b *Budget) Refuted(class *Baseline) bool {
	return class.exempt || class.fits != nil && !class.fits[b.model].applies()
}

// Length returns a class's length on the back end that was found, or zero if that is not known.
// Unlike a mean of service times, it has no crowding in it from before the proof.
func (b *Budget) Length(class *Baseline) time.Duration {
	if b.Level == 0 || !b.Describes(class) {
		return 0
	}
	return class.length
}

// Cost returns how long one of a class's jobs takes the whole back end, or zero if that
// is not known. It does not rise while jobs are held, since that may be the cause.
func (b *Budget) Cost(class *Baseline) time.Duration {
	if class == nil {
		return 0
	}
	cost := b.timeFor(class.work)
	if class.costed > b.shrunk {
		return min(cost, class.cost)
	}
	return cost
}

// Busy returns the Cost of all the running jobs.
func (b *Budget) Busy() time.Duration { return b.floor.busy }

func (b *Budget) noteCost(class *Baseline, held bool, now time.Duration) {
	if cost := b.timeFor(class.work); cost > 0 && (!held || class.costed <= b.shrunk) {
		class.cost, class.costed = cost, now
	}
}

func (b *Budget) timeFor(work time.Duration) time.Duration {
	if b.rate == 0 {
		return 0
	}
	return min(time.Duration(float64(work)/b.rate), policy.MaxLength)
}
