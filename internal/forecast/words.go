package forecast

import (
	"fmt"
	"math"
	"slices"
)

// Percent writes a share with two or three digits.
func Percent(share float64) string {
	switch p := 100 * share; {
	case p == 0:
		return "0%"
	case math.Abs(p) < 0.01:
		return "<0.01%"
	case math.Abs(p) < 10:
		return fmt.Sprintf("%.*f%%", 2-int(math.Min(math.Abs(p), 1)), p)
	default:
		return fmt.Sprintf("%.0f%%", p)
	}
}

// Summary gives the verdict in a sentence that stands alone.
func (p *Prediction) Summary() string {
	c, would := &p.Overall, "Waggle would"
	if !c.Sure {
		would += " probably"
	}
	late := fmt.Sprintf("%s of requests would be late with it, against %s without", Percent(c.With.LateShare()), Percent(c.Without.LateShare()))
	if _, byLateShare := EffectOn(c.Without, c.With); !byLateShare && c.Effect != Same {
		late = fmt.Sprintf("the mean latency would be %.2g times what it is, and %s", float64(c.With.MeanResponse())/float64(c.Without.MeanResponse()), late)
	}
	if c.Effect == Same && c.With.Late == c.Without.Late && slices.Contains(p.Reasons, NoCrowding) {
		late = "no crowd slowed the requests"
	}
	switch p.Verdict {
	case Helps:
		return would + " help: " + late + "."
	case NoHelp:
		return would + " not help at this traffic: " + late + "."
	case Harms:
		return would + " do harm: " + late + "."
	default:
		return "This is not enough to tell whether Waggle would help."
	}
}

// Explain returns sentences on why the verdict is as it is and how sure, and on what to collect next.
func (p *Prediction) Explain(t *Trace) (paragraphs []string) {
	for _, reason := range p.Reasons {
		paragraphs = append(paragraphs, t.explain(reason))
	}
	if c := &p.Overall; p.Verdict != CannotTell && !slices.Contains(p.Reasons, CoarseStamps) && c.High-c.Low >= leastLate {
		paragraphs = append(paragraphs, fmt.Sprintf("Allowing for chance and for the back end's size, %s to %s would be late with Waggle.", Percent(c.Low), Percent(c.High)))
	}
	return paragraphs
}

func (t *Trace) explain(reason Reason) string {
	const busier = "Look again at your busiest hour."
	switch reason {
	case TooFewRequests:
		return fmt.Sprintf("A verdict takes at least %d requests, and this has %d. Collect two minutes or more of a busy time, with a burst in it.", MinRequests, t.Requests)
	case NeverCalm:
		return "The timestamps are too coarse to tell waiting from work, and there is no calm stretch to learn lengths from. Log milliseconds, as nginx's $msec does."
	case CoarseDurations:
		return fmt.Sprintf("The durations are too coarse: %s of the work stands for requests logged as taking no time. Log them in a finer unit.", Percent(t.Guessed))
	case TooFewBursts:
		return "The difference comes from only a few stretches of the traffic, and may be chance. More bursts would settle it."
	case DependsOnSize:
		return "The verdict would be another if the back end had a quarter fewer cores, or a third more."
	case CoarseStamps:
		if t.Backend.Size() == 0 {
			return "Timestamps this coarse do not show who waited for whom, so they may hide a crowd. Log milliseconds, or give --cores and --workers."
		}
		return "Timestamps this coarse do not show who waited for whom, so the back end is only a rough fit. Log milliseconds, or give --cores and --workers."
	case NothingLate:
		return fmt.Sprintf("Hardly any request was late, with at most %d in progress at once, so there is nothing to mend. %s", t.Peak, busier)
	case NoCrowding:
		return fmt.Sprintf("With up to %d in progress at once, nothing shows that requests slow each other, so a queue has nothing to gain. %s", t.Peak, busier)
	case TargetTooTight:
		return fmt.Sprintf("Even an idle back end misses the target for %s of requests, and no order can mend that.", Percent(float64(t.Hopeless)/float64(t.Requests)))
	case AlreadyFull:
		return fmt.Sprintf("The back end was %s busy on average. It needs more capacity, which no order gives.", Percent(min(t.Load, 1)))
	case ClassesAreAlike:
		return fmt.Sprintf("Waggle gains by letting short work pass long work, and it tells them apart by class and by features, such as a query's keys. "+
			"Here those explain %s of the variation in length.", Percent(t.Explained))
	}
	return string(reason)
}

// Lateness says what late means in this trace.
func (t *Trace) Lateness() string {
	const byDefault = "takes over 10 ms and over four times its length, which is its time on an idle back end, or the mean of requests like it if that is more."
	switch t.Targeted {
	case t.Requests:
		return "A request is late when it takes longer than its target."
	case 0:
		return "No request has a target, so one counts as late when it " + byDefault
	}
	return fmt.Sprintf("The %s of requests that have a target are late when they pass it. Any other counts as late when it %s", Percent(float64(t.Targeted)/float64(t.Requests)), byDefault)
}
