package report

import (
	"fmt"
	"strings"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/sim/replay"
)

// worthwhile is the least ratio between limits that counts as a difference.
const worthwhile = 1.1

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
	paragraphs := append([]string{r.Summary()}, r.Explain(r.Trace)...)
	if r.Verdict == forecast.CannotTell {
		return paragraphs
	}
	if r.Likelier.Size() > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("This is for the back end that you gave, but the log fits %s much better. "+
			"Leave out --cores and --workers to play it on that.", watch.Backend(r.Likelier)))
	}
	return append(paragraphs, headroom(r))
}

// headroom says how much more traffic the back end would take, or what it takes to say so.
func headroom(r *replay.Result) string {
	without, with := r.Limits[replay.NoQueue], r.Limits[replay.Waggle]
	switch {
	case r.Hand == nil:
		return "To see how much more traffic the back end would take, replay a log from a time when it was crowded, or give its --cores or --workers."
	case r.Rungs == nil:
		return fmt.Sprintf("To see how much more traffic the back end would take, replay at least %s requests.", grouped(replay.MinRequests))
	case without.Rate == 0 && with.Rate == 0:
		return fmt.Sprintf("Requests arrive together, so even at %s this log's rate the crowd makes over 1%% of them late.", multiple(replay.MinRate))
	}
	text := fmt.Sprintf("Before the crowd makes 1%% of requests late, the back end can take %s this log's traffic with Waggle, and %s without", limitRate(with), limitRate(without))
	if max(with.Rate, without.Rate) < worthwhile*min(with.Rate, without.Rate) {
		text += ", which is too close to count"
	}
	return text + "."
}

// backend says what the log was played on, and where that came from.
func backend(r *replay.Result) string {
	b, c := watch.Backend(r.Backend), r.Config
	var text string
	switch {
	case b == "":
		return "No crowd in the log was shown to slow its requests, so they keep their logged durations."
	case (c.Cores > 0 || r.Backend.Cores == 0) && (c.Workers > 0 || r.Backend.Workers == 0):
		text = fmt.Sprintf("The back end is %s, as you gave it.", strings.TrimPrefix(b, "about "))
	case c.Cores > 0 || c.Workers > 0:
		text = fmt.Sprintf("The back end is %s. You gave one of those numbers, and the other is fitted from the log.", b)
	default:
		text = fmt.Sprintf("The back end is fitted from the log, whose requests slow down as on %s. --cores and --workers override that.", b)
	}
	return text + fmt.Sprintf(" With the crowding taken out, the durations add up to %s, which is a load of %s.", seconds(r.Work.Seconds()), percent(r.Load))
}

// assumptions lists what the replay took for granted, and the lines that it skipped.
func assumptions(log *replay.Log, r *replay.Result) []string {
	paragraphs := []string{fmt.Sprintf("The log (%s) has %s in %s over %s, with at most %s in progress at once. Its durations add up to %s.",
		strings.Join(log.Formats, ", "), count(r.Requests, "request", "requests"), count(len(r.Classes), "class", "classes"),
		seconds(r.Span.Seconds()), grouped(r.Peak), seconds(r.Service.Seconds()))}
	if r.Verdict != forecast.CannotTell {
		late := r.Lateness()
		if r.Targeted < r.Requests {
			late += " Set your own with --target."
		}
		paragraphs = append(paragraphs, backend(r), late+" A refused request counts as late.",
			"Waggle is told only the targets. It learns lengths and its level from the log's busiest stretch, and is then judged on the whole log, "+
				"so a proxy that has just started does worse in its first burst. Clients are taken to send the same requests at the same times.")
	}
	if r.Gated {
		paragraphs = append(paragraphs, "A gate held work back while this log was written, so the figures without Waggle are simulated too.")
	}
	paragraphs = append(paragraphs, log.Notes...)
	if r.Borrowed > 0 && r.Verdict != forecast.CannotTell {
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

// glossary explains the words of the sections that the report has.
func glossary(r *replay.Result) []string {
	words := []string{"A class is a kind of request, such as a route or a statement."}
	if r.Verdict != forecast.CannotTell {
		words[0] += " Its length is the mean time that one takes on an idle back end. Latency is the time from a request's arrival to its answer, " +
			"and tardiness is the part of that past its target. Load is the share of the back end that is in use."
		words = append(words, "A class gains or pays by its share of late requests or, if that is about the same, by its mean latency. "+
			`"Probably" marks what may be chance, or depends on the back end's exact size. The level is how many requests Waggle lets run at once.`)
	}
	if r.Rungs != nil {
		words = append(words, `"No queue" is the back end without Waggle. "By hand" is Waggle told the back end's size. `+
			"FIFO, EDF and SRPT are plain queues, at their best level in hindsight: the oldest request goes first, the earliest target, or the shortest. "+
			"A rate is the same log played that many times faster.")
	}
	return words
}
