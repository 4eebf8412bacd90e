package report

import (
	"fmt"
	"strings"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

// multiple formats a rate as a multiple of the log's.
func multiple(rate float64) string {
	s := significant(rate, 3)
	if strings.Contains(s, ".") {
		s = strings.TrimRight(strings.TrimRight(s, "0"), ".")
	}
	return s + "×"
}

func limitRate(l replay.Limit) string {
	if l.Rate == 0 {
		return "under " + multiple(replay.MinRate)
	}
	return multiple(l.Rate)
}

// verdict says in plain words what the replay found. The first paragraph stands alone.
func verdict(r *replay.Result) []string {
	without, with := r.Limits[replay.NoQueue], r.Limits[replay.Waggle]
	limits := fmt.Sprintf("Before 1%% of requests are late, %s can take %s this log's traffic with Waggle, and %s with no queue",
		r.Backend, limitRate(with), limitRate(without))
	var lead string
	switch r.Verdict {
	case replay.Helps:
		if lead = "Waggle would help. " + limits; without.Rate > 0 {
			lead += fmt.Sprintf(": %s more", percent(with.Rate/without.Rate-1))
		}
		lead += "."
	case replay.NoHelp:
		lead = fmt.Sprintf("With no settings, Waggle would not help you take more traffic. %s: too close to count.", limits)
	case replay.Harms:
		lead = fmt.Sprintf("With no settings, Waggle would do harm. %s.", limits)
	case replay.CannotTell:
		lead = "This log cannot tell whether Waggle would help. Do not rely on its figures."
	}
	paragraphs := []string{lead}
	for _, reason := range r.Reasons {
		paragraphs = append(paragraphs, explain(r, reason))
	}
	if r.Verdict != replay.CannotTell {
		paragraphs = append(paragraphs, remarks(r)...)
	}
	return paragraphs
}

func explain(r *replay.Result, reason replay.Reason) string {
	const finerStamps = "Log finer stamps, such as nginx's $msec."
	sizeFlags := "Check --cores or --workers, and whether the log holds several servers."
	if r.Blurred {
		sizeFlags += " Coarse stamps can also cause this. " + finerStamps
	}
	switch reason {
	case replay.TooFewRequests:
		return fmt.Sprintf("It has %s, and judging a late share of 1%% takes at least %s.", count(r.Requests, "request", "requests"), grouped(replay.MinRequests))
	case replay.TooFewBursts:
		return "The difference between Waggle and no queue comes from only a few bursts, and may be chance. Replay a longer log."
	case replay.BackendLarger:
		return fmt.Sprintf("Its requests do not slow in a crowd as they would on %s. The back end is larger, or they mostly wait on something else. %s", r.Backend, sizeFlags)
	case replay.BackendSmaller:
		return fmt.Sprintf("Its requests slow in a crowd more than they would on %s. The back end is smaller, or something else is the bottleneck. %s", r.Backend, sizeFlags)
	case replay.NeverCalm:
		return fmt.Sprintf("Its stamps are too coarse to tell waiting from work, and it has no calm stretch on %s to learn lengths from. %s Or check --workers.", r.Backend, finerStamps)
	case replay.CoarseDurations:
		return fmt.Sprintf("Its durations are too coarse: %s of the work stands for requests logged as taking no time.", percent(r.Guessed))
	case replay.TargetTooTight:
		return fmt.Sprintf("Even an idle back end misses the target for %s of requests, and no order can mend that. Raise --target.", percent(r.Hopeless))
	case replay.LateAtEveryRate:
		return fmt.Sprintf("Over 1%% of requests are late even at %s its rate: they arrive together, so slowing the log does not part them.", multiple(replay.MinRate))
	case replay.AlreadyFull:
		return fmt.Sprintf("With no queue the back end is already %s busy at its limit. Only more capacity takes more traffic.", percent(r.Limits[replay.NoQueue].Rate*r.Load))
	case replay.ClassesAreAlike:
		const how = "Waggle gains by letting short work pass long work, and it tells them apart by class and by features, such as a query's keys. "
		if len(r.Classes) == 1 && r.Explained == 0 {
			return how + "This log has only one class, and no feature splits it."
		}
		return how + fmt.Sprintf("Here they explain only %s of the variation in length.", percent(r.Explained))
	}
	return string(reason)
}

// remarks are what else a reader should know before acting on the verdict.
func remarks(r *replay.Result) (paragraphs []string) {
	without, with := r.Limits[replay.NoQueue], r.Limits[replay.Waggle]
	beatsBoth := func(l replay.Limit) bool {
		return l.Rate > 0 && l.Rate >= replay.Worthwhile*max(with.Rate, without.Rate)
	}
	if l := r.Limits[replay.ByHand]; beatsBoth(l) {
		config := fmt.Sprint("Level: ", l.Gate.Level)
		if l.Gate.Limit > 0 {
			config = fmt.Sprint("Limit: ", l.Gate.Limit, ", ", config)
		}
		paragraphs = append(paragraphs, fmt.Sprintf("Set by hand, as Config{%s}, Waggle does better than both, and takes %s.", config, limitRate(l)))
	}
	for _, p := range []replay.Policy{replay.FIFO, replay.EDF, replay.SRPT} {
		if l := r.Limits[p]; beatsBoth(l) {
			paragraphs = append(paragraphs, fmt.Sprintf("Plain %v at level %d does better than both, and takes %s.", p, l.Gate.Level, limitRate(l)))
		}
	}
	if without.Rate >= 4 {
		paragraphs = append(paragraphs, "At today's traffic you need no queue at all.")
	}
	top := r.Rungs[len(r.Rungs)-1]
	return append(paragraphs, fmt.Sprintf("Past the limit, at %s, %s of requests are late with Waggle, and %s with no queue.",
		multiple(top.Rate), percent(top.Runs[replay.Waggle].LateShare()), percent(top.Runs[replay.NoQueue].LateShare())))
}

// assumptions lists what the replay took for granted, and the lines that it skipped.
func assumptions(log *replay.Log, r *replay.Result, backendGuessed bool) []string {
	paragraphs := []string{fmt.Sprintf("The log (%s) has %s in %s over %s. Its durations add up to %s, or %s with the crowding taken out: a load of %s on %s.",
		strings.Join(log.Formats, ", "), count(r.Requests, "request", "requests"), count(len(r.Classes), "class", "classes"), seconds(r.Span.Seconds()),
		seconds(r.Service.Seconds()), seconds(r.Work.Seconds()), percent(r.Load), r.Backend)}
	if backendGuessed {
		paragraphs = append(paragraphs, fmt.Sprintf("The back end is a guess: %s. Say what yours is with --cores or --workers.", r.Backend))
	}
	late := "A request is late when it takes over four times its length on an idle back end, or the mean of requests like it if that is more, and over 10 ms. Set your own with --target."
	if c := r.Config; c.Target != 0 {
		late = fmt.Sprintf("A request is late when it takes over %s.", seconds(c.Target.Seconds()))
	}
	if n := len(r.Config.Targets); n > 0 {
		late += fmt.Sprintf(" That leaves aside the %s whose target you set.", count(n, "class", "classes"))
	}
	paragraphs = append(paragraphs, late+" A refused request counts as late.",
		"Waggle had no settings, and found its own level from a cold start. \"By hand\" is Waggle told the back end's size. FIFO, EDF and SRPT have their best level in hindsight. "+
			"Every gate learned lengths as it went. All of a request's length is taken to use the back end: if much of it is spent waiting on something else, you have more room than this shows.")
	paragraphs = append(paragraphs, log.Notes...)
	if r.Borrowed > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("Such stamps do not say who waited for whom, so %s of requests took their lengths from calmer moments of their class.", percent(r.Borrowed)))
	}
	return append(paragraphs, skippedLines(log)...)
}

func skippedLines(log *replay.Log) (paragraphs []string) {
	for _, skip := range log.Skipped {
		paragraphs = append(paragraphs, fmt.Sprintf("%s passed over: %s. The first is %s.", count(skip.Lines, "line", "lines"), skip.Reason, skip.First))
	}
	return paragraphs
}

func setting(g *sim.Gate) string {
	switch {
	case g == nil:
		return ""
	case g.Level == 0:
		return "no settings"
	case g.Limit == g.Level:
		return fmt.Sprint("limit ", g.Limit)
	}
	return fmt.Sprint("level ", g.Level)
}
