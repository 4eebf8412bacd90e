package capacity

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// enough is about how many samples make a mean worth going by.
	enough = 32
	// baselineMemory is how long a settled baseline takes to follow a change.
	baselineMemory = 10 * time.Second
	// recentJobs is how many jobs a baseline goes by when it is following a change.
	recentJobs = 4
	// changeOdds is the log of the odds against a class's length changing at any one job.
	changeOdds = 5
	// firstVariance is a guess at the variance of log length, which counts as two samples.
	firstVariance = 0.5
	// leastVariance keeps a class that never varies from outweighing all others.
	leastVariance = 0.02
)

// A Baseline is what each model has learned of one class. The zero value knows nothing.
type Baseline struct {
	fits        *[len(models)]fit // nil until its first sample
	recent      fit               // see forecast
	samples     int
	sinceChange int           // of those
	learned     time.Duration // when it last had one

	length   time.Duration // under the chosen model
	variance float64       // likewise
	work     time.Duration // its length under the best model
	cost     time.Duration // see Budget.Cost
	costed   time.Duration // when that was measured

	slowed bool // some model of contention predicts it better than none
	exempt bool

	probes    int           // of its jobs that run now
	nextProbe time.Duration // none starts before this
}

// follow brings the class up to date with the chosen model and the best. Only a model
// that other classes have proved can exempt it, or nothing would be left to judge that by.
func (b *Baseline) follow(chosen, best int, proved bool) {
	f := &b.fits[chosen]
	b.length, b.variance, b.work = f.length(b.samples), f.variance, b.fits[best].length(b.samples)
	// A class whose time has only just changed may be slowed by something new, so it still counts.
	b.exempt = proved && f.support == -mostSupport && b.steady()
}

// Exempt reports whether the class's own times say that the crowd does not slow it.
// Its jobs then neither wait for a found level nor count against it.
func (b *Baseline) Exempt() bool { return b.exempt }

// Unseen reports whether none of the class's jobs has been timed.
func (b *Baseline) Unseen() bool { return b.fits == nil }

// Probed reports whether one is being timed now.
func (b *Baseline) Probed() bool { return b.probes > 0 }

// Elapsed returns how long the class's jobs have lately taken, crowding and all, or zero.
func (b *Baseline) Elapsed() time.Duration {
	if b.fits == nil {
		return 0
	}
	return b.recent.length(b.samples)
}

// amount returns the work of one job, which is expected to take the given time if the class does not say.
func (b *Baseline) amount(length time.Duration) amount {
	if b == nil || b.fits == nil {
		return amount{float64(length), float64(length) * float64(length)}
	}
	work := float64(b.work)
	return amount{work, work * work * (b.variance + b.variance*b.variance/2)}
}

// Variance returns that of the logarithm of the class's lengths.
func (b *Baseline) Variance() float64 { return b.variance }

// A fit is the logarithm of a class's length, if one model is right.
type fit struct {
	mean, variance float64
	weight         float64 // of its samples; see weigh
	// support is how much better than no contention the model has lately
	// predicted this class, as a log likelihood ratio.
	support float64
}

// length returns the mean length. It leaves out what remains of the first guess at
// the variance, or a rare class would seem longer than a common one.
func (f *fit) length(samples int) time.Duration {
	variance := max(f.variance-2*firstVariance/float64(samples+1), 0)
	return time.Duration(min(math.Exp(f.mean+variance/2), float64(policy.MaxLength)))
}

// applies reports whether the model is still thought to describe the class.
func (f *fit) applies() bool { return f.support > -proof }

// likelihood returns the log density of an error, which is Student's t with five
// degrees of freedom: one odd job must not decide anything. The scale converts it
// to a density in time. Of a job that was cut off, it returns the log of the
// chance of lasting so long.
func (f *fit) likelihood(err, scale float64, finished bool) float64 {
	if !finished {
		return -math.Log1p(math.Exp(1.6 * err / math.Sqrt(f.variance))) // the logistic is close to that t
	}
	tail := 1 + err*err/(5*f.variance)
	return math.Log(scale / (math.Sqrt(f.variance) * tail * tail * tail))
}

// weigh returns a sample's share in the mean of all so far. It counts for less the more
// crowding had to be taken out of it, so that one in a calm soon corrects one from a burst.
func (f *fit) weigh(speed float64) float64 {
	f.weight += speed
	return speed / f.weight
}

// learn moves the fit's mean by the given gain.
func (f *fit) learn(err, gain float64, samples int, finished bool) {
	if finished {
		f.variance += (max(min(err*err, 9*f.variance), leastVariance) - f.variance) / float64(min(samples+2, 4*enough))
	} else if err < 0 {
		return
	}
	f.mean += gain * err
}

// A forecast is what no contention predicts of a job as it starts. Lengths may
// change by themselves at any time, so it is a mixture of the settled baseline and
// one that follows the last few jobs, weighted by how each has done lately.
//
// It must be made at the start. The first jobs to finish in any crowd are the
// short ones, so one that followed the finishes would only be predicting that.
type forecast struct{ settled, recent fit }

func (f *forecast) likelihood(elapsed float64, finished bool) float64 {
	x, odds := math.Log(elapsed), math.Exp(f.recent.support)
	bySettled, byRecent := f.settled.likelihood(x-f.settled.mean, 1, finished), f.recent.likelihood(x-f.recent.mean, 1, finished)
	return math.Log((math.Exp(bySettled) + odds*math.Exp(byRecent)) / (1 + odds))
}

// learnFree teaches no contention a job's time, and reports whether it takes the class's length to have changed.
func (b *Baseline) learnFree(elapsed, gain float64, finished bool) (changed bool) {
	settled, recent, x := &b.fits[noContention], &b.recent, math.Log(elapsed)
	lead := recent.likelihood(x-recent.mean, 1, finished) - settled.likelihood(x-settled.mean, 1, finished)
	recent.support = max(recent.support+lead, -changeOdds)
	b.sinceChange++
	settled.learn(x-settled.mean, max(gain, 1/float64(b.sinceChange)), b.samples, finished)
	recent.learn(x-recent.mean, max(gain, 1.0/recentJobs), b.samples, finished)
	if changed = recent.support > changeOdds/2; changed {
		settled.mean, recent.support, b.sinceChange = recent.mean, -changeOdds, recentJobs
	}
	return changed
}

// steady reports whether the class's times have lately stayed the same, whatever the crowd.
func (b *Baseline) steady() bool { return b.sinceChange >= min(enough, b.samples) }

// gain counts a sample, and returns how far it moves a baseline that has many.
func (b *Baseline) gain(now time.Duration) float64 {
	since := now - b.learned
	b.samples, b.learned = b.samples+1, now
	return min(float64(since)/float64(baselineMemory), 1.0/enough)
}

// learnExempt takes in the time of a job that was not counted. Only no contention
// can judge it, as the crowd that the others go by left its class out. The class
// counts again as soon as it gets slower.
func (b *Baseline) learnExempt(elapsed float64, finished bool, now time.Duration) {
	usual := b.fits[noContention]
	if b.learnFree(elapsed, b.gain(now), finished) && b.exempt && b.fits[noContention].mean > usual.mean {
		b.exempt = false
		for i := noContention + 1; i < len(models); i++ {
			b.fits[i] = usual
		}
	}
}

// begin takes in a class's first sample.
func (b *Baseline) begin(s *sample, now time.Duration) {
	b.fits, b.samples, b.sinceChange, b.learned = new([len(models)]fit), 1, 1, now
	for i, m := range models {
		work := s.work(m)
		b.fits[i] = fit{mean: math.Log(work), variance: firstVariance, weight: work / s.elapsed}
	}
	b.recent = b.fits[noContention]
	b.recent.support = -changeOdds
}

func (b *Baseline) forecast() forecast { return forecast{b.fits[noContention], b.recent} }
