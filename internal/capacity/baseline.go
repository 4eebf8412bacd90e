package capacity

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

const (
	// A class's first few samples come before it is compared with itself.
	warmAfter = 12
	// settledAfter is how many make its baseline good enough to exempt it by.
	settledAfter = 48
	// leastVariance keeps a class that never varies from outweighing all others.
	leastVariance = 0.04
	// sure is the log of the odds at which a class is moved in or out of exemption.
	sure = 14
)

// A Baseline is how long a class takes on a back end that is not crowded, and
// whether crowding slows it at all. Times are natural logarithms of nanoseconds.
type Baseline struct {
	era     uint32 // the baseline is stale unless this is the finder's
	samples uint32
	warmAt  time.Duration
	mean    float64
	crowd   float64     // how many jobs ran beside those that mean is of
	length  float64     // in nanoseconds, from mean and variance
	band    policy.Band // of length
	updated time.Duration

	variance float64 // from successive differences, so that drift does not count
	spreads  uint32
	last     float64

	running       int32
	peers, others float64 // how many ran beside it in calm times: of like length, and in all
	evidence      float64 // against exempt being right
	tested        bool    // exempt comes from evidence, not from presume
	exempt        bool
}

// Exempt reports whether the class's jobs neither wait for a found level nor count against it.
func (p *Baseline) Exempt() bool { return p.exempt }

// Variance returns that of the logarithm of the class's times.
func (p *Baseline) Variance() float64 { return p.variance }

// Band returns the band of the class's length, unless that is not known yet.
func (p *Baseline) Band() (_ policy.Band, known bool) { return p.band, p.samples > 0 }

// warm reports whether the baseline can be used. The first jobs to finish are
// the short ones, so it takes several lengths as well as several samples.
func (p *Baseline) warm(now time.Duration) bool { return p.samples >= warmAfter && now >= p.warmAt }

// learn takes in one job's time, and how many ran beside it. The baseline falls
// readily and rises slowly, least of all with the crowd: it must not follow a
// back end into overload.
func (p *Baseline) learn(x, crowd float64, now time.Duration, m mood) {
	if p.samples > 0 && (m != crowded && m != outrun || p.spreads < settledAfter) {
		p.spreads = min(p.spreads+1, 256)
		p.variance += (min((x-p.last)*(x-p.last)/2, 16) - p.variance) / float64(p.spreads)
	}
	seconds, usual := (now - p.updated).Seconds(), crowd <= 1.3*p.crowd+1
	p.last, p.updated = x, now
	var rate float64
	switch {
	case m == outrun:
		return
	case !p.warm(now):
		if p.samples++; p.samples == warmAfter {
			p.warmAt = now + time.Duration(6*math.Exp(p.mean+math.Sqrt(p.variance)))
		}
		p.samples = min(p.samples, warmAfter+4)
		rate = 1 / float64(p.samples)
	case m == crowded:
		return
	case m == faster:
		rate = 1.0 / 32
	case p.samples < settledAfter || p.samples < 1024 && usual:
		p.samples++
		rate = 1 / float64(p.samples)
	case usual:
		rate = min(seconds/10, 1.0/32)
	default:
		rate = min(seconds/300, 1.0/32)
	}
	if p.crowd > 3 && crowd < p.crowd/2 { // far better evidence than the baseline's
		rate = max(rate, 0.02/max(p.variance, 0.1))
	}
	if p.warm(now) {
		// Whenever the crowd changes, those that finish in the next few lengths are no fair sample.
		rate = min(rate, seconds*float64(time.Second)/(3*p.length))
	}
	p.mean += rate * (x - p.mean)
	p.crowd += rate * (crowd - p.crowd)
	p.length = math.Exp(p.mean + p.variance/2)
	p.band = policy.BandOf(time.Duration(p.length))
}

// presume exempts an untested class that is most of what runs, though shorter
// work arrives. If it only waits, counting it would shut out all the rest.
func (p *Baseline) presume(peers, others int, hasShorter bool) {
	p.peers += (float64(peers) - p.peers) / 16
	p.others += (float64(others) - p.others) / 16
	if !p.tested {
		p.exempt = hasShorter && p.peers > 2 && p.peers > p.others*0.6
	}
}

// test weighs whether crowding slows the class, from how much slower than its
// baseline a job was, and how much slower crowding should have made it. It is a
// cumulative sum of log likelihood ratios.
func (p *Baseline) test(slowdown, expected float64, now time.Duration) {
	const slight, most = 0.3, 1.5
	if expected < slight && !p.exempt || p.samples < settledAfter && !p.exempt {
		return
	}
	if expected = min(expected, most); expected < slight {
		expected = 1 // what slows it may be its own kind, which is not counted
	}
	forSlowed := (slowdown - expected/2) * expected / max(p.variance, leastVariance)
	if !p.exempt {
		forSlowed = (expected/4 - slowdown) * expected / max(p.variance, leastVariance)
	}
	// Jobs that ran side by side met the same luck, so only about ten count in each length.
	share := min(10*float64(now-p.updated)/math.Exp(p.mean), 1)
	if p.evidence = max(p.evidence+share*min(forSlowed, sure/4), 0); p.evidence >= sure {
		p.tested, p.exempt, p.evidence = true, !p.exempt, 0
	}
}
