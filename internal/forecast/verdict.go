package forecast

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/simulator"
)

// A Verdict is what a gate would do for some traffic.
type Verdict string

// The verdicts.
const (
	Helps      Verdict = "helps"
	NoHelp     Verdict = "no_help"
	Harms      Verdict = "harms"
	CannotTell Verdict = "cannot_tell"
)

// A Reason is why a Verdict is not Helps, or is not sure.
type Reason string

// Reasons that the traffic cannot tell.
const (
	TooFewRequests  Reason = "too_few_requests"
	NeverCalm       Reason = "coarse_stamps_and_never_calm"
	CoarseDurations Reason = "coarse_durations"
)

// Reasons that a verdict is not sure.
const (
	TooFewBursts  Reason = "too_few_bursts"
	DependsOnSize Reason = "depends_on_back_end_size"
	CoarseStamps  Reason = "coarse_stamps"
)

// Reasons that a gate does not help.
const (
	NothingLate     Reason = "nothing_is_late"
	NoCrowding      Reason = "crowd_does_not_slow_requests"
	TargetTooTight  Reason = "target_too_tight"
	AlreadyFull     Reason = "back_end_already_fills"
	ClassesAreAlike Reason = "class_does_not_predict_length"
)

// An Effect is what a gate does for some requests.
type Effect string

// The effects.
const (
	Gains Effect = "gains"
	Pays  Effect = "pays"
	Same  Effect = "same"
)

const (
	// MinRequests is the least that a verdict goes by.
	MinRequests = 100
	// A late share counts as changed if it moves by leastLate of the requests and leastChange of itself.
	leastLate, leastChange = 0.005, 0.1
	// A mean latency counts as changed if it moves by this ratio, and by leastLatency.
	latencyRatio, leastLatency = 1.25, time.Millisecond
	// sizeDoubt is the ratio by which a fitted size may be off.
	sizeDoubt = 4.0 / 3
	// tQuantile is Student's, for a 95% interval over the Batches.
	tQuantile = 2.093
)

// A Change compares some requests without the gate and with it.
type Change struct {
	Without, With simulator.Tally
	Effect        Effect
	// Sure says that the effect is beyond chance, and is the same on a somewhat smaller or larger back end.
	Sure bool
	// Low and High bound the late share with the gate, allowing for both.
	Low, High float64

	byChance, bySize bool
}

// A Prediction is what a gate would change. With CannotTell, only the figures Without are set.
type Prediction struct {
	Verdict Verdict
	Reasons []Reason
	Overall Change
	ByClass []Change
	With    Run
}

// Predict plays the trace through a gate, and compares that with a run without it.
func (t *Trace) Predict(ctx context.Context, gate *simulator.Gate, without Run) Prediction {
	p := Prediction{Verdict: CannotTell, Overall: Change{Without: without.Tally}, ByClass: make([]Change, len(t.Classes))}
	for i, tally := range without.Classes {
		p.ByClass[i].Without = tally
	}
	p.because(t.Requests < MinRequests, TooFewRequests)
	p.because(t.Calmest > 0.7, NeverCalm)
	p.because(t.Guessed > 0.25, CoarseDurations)
	if p.Reasons != nil {
		return p
	}

	p.With = t.Play(ctx, gate, 1)
	p.Overall.compare(p.With.Tally, &without.Stretches, &p.With.Stretches)
	for i, tally := range p.With.Classes {
		p.ByClass[i].compare(tally, &without.byClass[i], &p.With.byClass[i])
	}
	for _, b := range t.otherSizes() {
		run := t.on(b).PlayUntil(ctx, gate, 1, math.MaxInt)
		p.Overall.allowFor(run.Tally)
		for i, tally := range run.Classes {
			p.ByClass[i].allowFor(tally)
		}
	}
	p.judge(t)
	if t.Blurred && t.config.Cores == 0 && t.config.Workers == 0 && !slices.Contains(p.Reasons, NothingLate) {
		p.Reasons, p.Overall.Sure = append(p.Reasons, CoarseStamps), false
		for i := range p.ByClass {
			p.ByClass[i].Sure = false
		}
	}
	return p
}

// otherSizes returns the back ends that the fitted one may have been mistaken for.
func (t *Trace) otherSizes() []capacity.Backend {
	b := t.Backend
	if b.Size() == 0 || t.config.Cores > 0 {
		return nil
	}
	return slices.DeleteFunc([]capacity.Backend{
		normal(capacity.Backend{Cores: b.Size() / sizeDoubt, Workers: b.Workers}),
		normal(capacity.Backend{Cores: b.Size() * sizeDoubt, Workers: b.Workers}),
	}, func(other capacity.Backend) bool { return other == b || t.borrows() })
}

func (p *Prediction) because(holds bool, reason Reason) {
	if holds {
		p.Reasons = append(p.Reasons, reason)
	}
}

func (p *Prediction) judge(t *Trace) {
	c, crowded := &p.Overall, t.Backend.Size() > 0
	if max(c.Without.LateShare(), c.With.LateShare()) < leastLate {
		p.Verdict, p.Reasons, c.Effect, c.Sure = NoHelp, []Reason{NothingLate}, Same, true
		if !crowded && t.Targeted == 0 { // none could have been late
			p.Reasons[0] = NoCrowding
		}
		return
	}
	p.Verdict = map[Effect]Verdict{Gains: Helps, Same: NoHelp, Pays: Harms}[c.Effect]
	if p.Verdict != Helps {
		p.because(!crowded, NoCrowding)
		p.because(crowded && t.Hopeless > 0 && 2*t.Hopeless >= c.Without.Late, TargetTooTight)
		p.because(t.Load > 0.9, AlreadyFull)
		p.because(crowded && t.Explained < 0.5, ClassesAreAlike)
	}
	p.because(c.byChance, TooFewBursts)
	p.because(c.bySize, DependsOnSize)
}

// EffectOn goes by the late share if that has changed, and otherwise by the mean latency.
func EffectOn(without, with simulator.Tally) (_ Effect, byLateShare bool) {
	later := with.LateShare() - without.LateShare()
	byLateShare = math.Abs(later) >= max(leastLate, leastChange*max(with.LateShare(), without.LateShare()))
	before, after := without.MeanResponse(), with.MeanResponse()
	switch {
	case byLateShare && later < 0:
		return Gains, true
	case byLateShare:
		return Pays, true
	case (after-before).Abs() < leastLatency || float64(max(before, after)) < latencyRatio*float64(min(before, after)):
		return Same, false
	case after < before:
		return Gains, false
	}
	return Pays, false
}

func (c *Change) compare(with simulator.Tally, before, after *Stretches) {
	effect, byLateShare := EffectOn(c.Without, with)
	late, margin := difference(&before.Late, &after.Late)
	if byLateShare {
		c.byChance = math.Abs(late) <= margin
	} else if effect != Same {
		latency, margin := difference(&before.Latency, &after.Latency)
		c.byChance = math.Abs(latency) <= margin
	}
	margin /= float64(max(with.Requests, 1))
	c.With, c.Effect, c.Sure = with, effect, !c.byChance
	c.Low, c.High = max(with.LateShare()-margin, 0), min(with.LateShare()+margin, 1)
}

// allowFor takes in the outcome on another back end.
func (c *Change) allowFor(with simulator.Tally) {
	if effect, _ := EffectOn(c.Without, with); effect != c.Effect {
		c.Sure, c.bySize = false, true
	}
	c.Low, c.High = min(c.Low, with.LateShare()), max(c.High, with.LateShare())
}

func difference(before, after *[Batches]float64) (sum, margin float64) {
	grown := *after
	for i, x := range before {
		grown[i] -= x
	}
	return Total(&grown)
}

// Total returns the sum over the batches, and the half-width of its 95% confidence interval.
func Total(batches *[Batches]float64) (sum, margin float64) {
	var m moments
	for _, x := range batches {
		m.add(x, 0)
		sum += x
	}
	return sum, tQuantile * math.Sqrt(Batches*m.xx/(Batches-1))
}
