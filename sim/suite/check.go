package suite

import (
	"time"

	"github.com/waggle/waggle/sim"
)

// A Check is one figure of the gate with no settings, and the target for it.
type Check struct {
	Measure Measure `json:"measure"`
	Got     float64 `json:"got"`
	// Bound is the most that Got may be or, where more is better, the least.
	Bound float64 `json:"bound"`
	// Rival says what Bound was worked out from, if anything, and Against is its figure.
	Rival   Rival   `json:"rival,omitempty"`
	Against float64 `json:"against,omitempty"`
	Setting string  `json:"setting,omitempty"` // of ByHand
	Class   string  `json:"class,omitempty"`   // that ClassLatency or BystanderP99 is of
}

// A Measure is what a Check is of. Times are in seconds, and shares from 0 to 1.
type Measure string

// The measures.
const (
	Tardiness  Measure = "tardiness" // the mean
	LateShare  Measure = "late share"
	Refusals   Measure = "refused"
	Recovery   Measure = "recovery"     // from capacity's return until 90% of it is used
	OnTimeWork Measure = "on-time work" // as a share of capacity
	LongShare  Measure = "long jobs' share"

	Failures     Measure = "failures"      // the share refused or timed out
	Latency      Measure = "latency"       // the mean
	ClassLatency Measure = "class latency" // the mean of the class that pays most
	BystanderP99 Measure = "bystander p99" // of a route that shares nothing with the trouble
	SizeError    Measure = "size error"    // of the fitted size, as a share of the truth
	Decisions    Measure = "decisions"     // logged in a minute
	SplitRuns    Measure = "runs with a split"
)

// MoreIsBetter reports whether the measure's bounds are floors.
func (m Measure) MoreIsBetter() bool { return m == OnTimeWork || m == LongShare }

// A Rival is what a gate is compared with, on the same requests.
type Rival string

// The rivals.
const (
	NoQueue   Rival = "no queue"
	ByHand    Rival = "by hand"
	Unguarded Rival = "no guard"
	NoFlood   Rival = "no flood"

	KindInPath  Rival = "kind in the path"
	ToldLengths Rival = "told each length"
	NoFeatures  Rival = "no features"
)

// Met reports whether the figure is within its bound.
func (c Check) Met() bool {
	switch {
	case c.Measure.MoreIsBetter():
		return c.Got >= c.Bound
	case c.Measure == Decisions:
		return c.Got < c.Bound
	}
	return c.Got <= c.Bound
}

// tardiness allows factor times the rival's.
func tardiness(got sim.Tally, factor float64, rival Rival, against sim.Tally) Check {
	theirs := against.MeanTardiness().Seconds()
	return Check{Measure: Tardiness, Got: got.MeanTardiness().Seconds(), Bound: factor * theirs, Rival: rival, Against: theirs}
}

// lateShare allows two points more than the rival's.
func lateShare(got sim.Tally, rival Rival, against sim.Tally) Check {
	return Check{Measure: LateShare, Got: got.LateShare(), Bound: against.LateShare() + 0.02, Rival: rival, Against: against.LateShare()}
}

// Negligible is a mean tardiness too small to count.
const Negligible = 500 * time.Microsecond

// harmless returns what it takes to do no harm.
func harmless(gated, ungated sim.Tally) []Check {
	t := tardiness(gated, 1.1, NoQueue, ungated)
	t.Bound += Negligible.Seconds()
	return []Check{t, lateShare(gated, NoQueue, ungated), {Measure: Refusals, Got: float64(gated.Refused)}}
}
