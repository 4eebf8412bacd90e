package replay

import "math"

// A Verdict is what a log says of Waggle, against no queue.
type Verdict string

// The verdicts.
const (
	Helps      Verdict = "helps"
	NoHelp     Verdict = "no_help"
	Harms      Verdict = "harms"
	CannotTell Verdict = "cannot_tell"
)

// A Reason is why a Verdict is not Helps.
type Reason string

// Reasons that a log cannot tell.
const (
	TooFewRequests  Reason = "too_few_requests"
	TooFewBursts    Reason = "too_few_bursts"
	BackendLarger   Reason = "back_end_seems_larger"
	BackendSmaller  Reason = "back_end_seems_smaller"
	NeverCalm       Reason = "coarse_stamps_and_never_calm"
	CoarseDurations Reason = "coarse_durations"
	TargetTooTight  Reason = "target_too_tight"
	LateAtEveryRate Reason = "late_at_every_rate"
)

// Reasons that Waggle does not help.
const (
	AlreadyFull     Reason = "back_end_already_fills"
	ClassesAreAlike Reason = "class_does_not_predict_length"
)

const (
	// MinRequests puts ten requests in the late share that decides a limit.
	MinRequests = 1000
	// Worthwhile is the least ratio between limits that counts as a difference.
	Worthwhile = 1.1
)

func (r *Result) judge() {
	because := func(holds bool, reason Reason) {
		if holds {
			r.Reasons = append(r.Reasons, reason)
		}
	}
	without, with := r.Limits[NoQueue].Rate, r.Limits[Waggle].Rate
	misfit := 0.25 + 2/math.Sqrt(float64(r.Requests)) // beyond what chance gives
	because(r.Requests < MinRequests, TooFewRequests)
	because(r.Crowding < -misfit || r.Jumped > 0.1, BackendLarger)
	because(r.Crowding > misfit && r.Jumped <= 0.1, BackendSmaller)
	because(r.Calmest > 0.7, NeverCalm)
	because(r.Guessed > 0.25, CoarseDurations)
	because(r.Hopeless > LateLimit, TargetTooTight)
	because(r.Hopeless <= LateLimit && without == 0 && with == 0, LateAtEveryRate)

	differ := with >= Worthwhile*without || without >= Worthwhile*with
	because(r.Reasons == nil && differ && !r.beyondChance(), TooFewBursts)
	switch {
	case r.Reasons != nil:
		r.Verdict = CannotTell
		return
	case !differ:
		r.Verdict = NoHelp
	case with < without:
		r.Verdict = Harms
	default:
		r.Verdict = Helps
		return
	}
	because(without*r.Load*Worthwhile > 1, AlreadyFull)
	because(r.Explained < 0.5, ClassesAreAlike)
}

// beyondChance reports whether Waggle and no queue differ throughout the log,
// and not only in a burst or two.
func (r *Result) beyondChance() bool {
	difference := r.Compare.Runs[NoQueue].late
	for i, late := range r.Compare.Runs[Waggle].late {
		difference[i] -= late
	}
	e := r.perRequest(difference)
	return math.Abs(e.Mean) > e.Margin
}

// An Effect is what Waggle does for a class, against no queue.
type Effect string

// The effects.
const (
	Wins  Effect = "wins"
	Loses Effect = "loses"
	Same  Effect = "same"
)

// Effect compares a class at the rung Compare: by its late share if that moves
// by a point, and otherwise by its mean response time.
func (r *Result) Effect(class int) Effect {
	without, with := r.Compare.Runs[NoQueue].Classes[class], r.Compare.Runs[Waggle].Classes[class]
	later := with.LateShare() - without.LateShare()
	slower := float64(with.MeanResponse()) / float64(without.MeanResponse())
	switch {
	case later <= -0.01:
		return Wins
	case later >= 0.01 || slower >= Worthwhile:
		return Loses
	case later <= 0 && slower <= 1/Worthwhile:
		return Wins
	}
	return Same
}
