package dashboard

import (
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/watch"
)

const (
	// longestFrame is the most time between two snapshots that is not a gap.
	longestFrame millis = 10_000
	// hungAfter is how long overdue work may run, with no answer to any like it, before it counts as hung.
	hungAfter number = 5
	// longestStreakPause bounds how long a rare class is judged by its last requests.
	longestStreakPause millis = 5 * 60_000
)

// A sampler turns snapshots into frames.
type sampler struct {
	last    waggle.Stats
	at      millis
	classes classes

	answered  millis            // when the source last finished something, or had nothing to do
	upstreams map[string]millis // the same for each of those
	stages    []millis
}

// classes are those that the source has now, by ID. Frames hold no names, so a name
// that the source stops showing is gone from the past too.
type classes map[uint64]*class

type class struct {
	name        string
	unnamed     bool
	length      time.Duration // zero if not known
	target      time.Duration
	targetIsSet bool
	learned     string

	seen, answered millis
	streak         streak
}

// A streak is a class's latest requests, while nearly all of them go wrong.
type streak struct {
	count       uint64
	first, last millis
}

// follow returns the streak's length for as long as it is likely to go on. So that of a
// burst ends with the burst, and that of a rare class lasts from one request to the next.
func (s *streak) follow(t *tally, now millis) uint64 {
	switch {
	case t.Ended == 0:
	case 5*t.bad() < 4*t.Ended:
		*s = streak{}
	case s.count == 0 || now-s.last > longestStreakPause:
		*s = streak{t.bad(), now, now}
	default:
		s.count, s.last = s.count+t.bad(), now
	}
	if s.count < fewest || now-s.last >= min(3*(s.last-s.first)/millis(s.count-1), longestStreakPause) {
		return 0
	}
	return s.count
}

// sample returns the frame since the last snapshot, or nil if that was too long ago to tell when things happened.
func (s *sampler) sample(stats waggle.Stats, now millis) *frame {
	span, d := now-s.at, stats.Since(s.last)
	f := &frame{from: s.at, to: now, recorded: span, arrived: d.Arrived}
	isGap := span <= 0 || span > longestFrame // the clock may have been set back
	if isGap {
		*s = sampler{classes: classes{}, answered: now}
	}
	s.last, s.at = stats, now

	if d.Finished > 0 || d.InProgress == 0 {
		s.answered = now
	}
	f.state = state{
		Shadow: d.Shadow, Backend: d.Backend, Limit: d.Limit, Running: d.Running, Waiting: d.Waiting, Overdue: d.Overdue,
		Silent: (now - s.answered).seconds(),
	}
	if d.Level < d.Limit || 2*d.Running >= d.Limit {
		f.state.Level = d.Level
	}
	refusedAfterWait := less(d.Refused.Total(), d.Arrived-d.Accepted)
	f.total = tallyOf(&d.Timing, d.Failed, less(d.Failed, refusedAfterWait), d.Refused.Total(), d.Cancelled)
	s.addClasses(f, d.Classes, false)
	s.addClasses(f, d.Unnamed, true)
	for id, c := range s.classes {
		if c.seen != now {
			delete(s.classes, id)
		}
	}
	s.addUpstreams(f, d.Upstreams)
	s.addStages(f, d.Stages)
	if isGap {
		return nil
	}
	return f
}

// tallyOf takes the failures twice: with the refusals that followed a wait, and as errors alone.
func tallyOf(t *waggle.Timing, failed, errors, refused, cancelled uint64) tally {
	timed := t.Latency.Count()
	served := less(timed, failed)
	return tally{
		Ended: served + errors + refused, Late: min(less(t.Late, t.FailedLate), served), Failed: errors, Refused: refused, Cancelled: cancelled,
		Timed: timed, Latency: number(t.Latency.Seconds), Wait: number(t.WaitSeconds),
	}
}

func (s *sampler) addClasses(f *frame, all []waggle.ClassStats, unnamed bool) {
	now := f.to
	for i := range all {
		d := &all[i]
		c := s.classes[d.ID]
		if c == nil {
			c = &class{answered: now}
			s.classes[d.ID] = c
		}
		c.name, c.unnamed, c.target, c.targetIsSet, c.learned, c.seen = d.Name, unnamed, d.Target, d.TargetIsSet, learnedOf(d), now
		if d.Samples > 0 {
			c.length = d.Length
		}

		r := rowOf(d)
		served := less(r.Timed, d.Failed)
		if served > d.Cancelled {
			c.answered = now
		}
		if f.state.Backend != "" && c.length > 0 && served > 0 {
			inside := (r.Latency - r.Wait) / number(r.Timed)
			r.Crowd = number(served) * (inside - secondsOf(c.length))
			f.total.Crowd += r.Crowd
		}
		if silent := min(secondsOf(d.Unanswered), (now - c.answered).seconds()); silent >= hungAfter {
			r.Hung = silent
		}
		if r.Streak = c.streak.follow(&r.tally, now); r.Ended > 0 || r.progress != (progress{}) {
			f.rows = append(f.rows, r)
		}
	}
}

func rowOf(d *waggle.ClassStats) row {
	r := row{id: d.ID, progress: progress{Running: d.Running, Waiting: d.Waiting, Overdue: d.Overdue}}
	var errors uint64
	for _, e := range d.Errors {
		errors += e.Count
		r.causes = append(r.causes, cause{Text: e.Cause, Count: e.Count})
	}
	for reason, n := range d.Refused.All() {
		if n > 0 {
			r.causes = append(r.causes, cause{reason, true, n})
		}
	}
	r.tally = tallyOf(&d.Timing, d.Failed, errors, d.Refused.Total(), d.Cancelled)
	r.latencies.Add(watch.Histogram(d.Latency).Trimmed(), 1)
	return r
}

// learnedOf says what explains a class's lengths, and whether they still vary as if at random.
func learnedOf(c *waggle.ClassStats) string {
	var findings []string
	if len(c.SplitBy) > 0 {
		findings = append(findings, "split by "+strings.Join(c.SplitBy, ", "))
	}
	if c.Unpredictable() {
		findings = append(findings, "unpredictable")
	}
	return strings.Join(findings, "; ")
}

func (s *sampler) addStages(f *frame, all []waggle.StageStats) {
	for i, st := range all {
		if i == len(s.stages) {
			s.stages = append(s.stages, f.to)
		}
		if st.Cohorts > 0 || st.Running == 0 || st.Waiting == 0 {
			s.stages[i] = f.to
		}
		f.stages = append(f.stages, stageRow{st.StageCounts, st.Name, st.Waiting, st.HeldBack, (f.to - s.stages[i]).seconds()})
	}
}

func (s *sampler) addUpstreams(f *frame, all []waggle.Upstream) {
	// An upstream that is busy with long requests is not hung.
	troubled := f.state.Overdue > 0 || slices.ContainsFunc(f.rows, func(r row) bool { return r.Hung > 0 })
	answered := make(map[string]millis, len(all))
	for _, u := range all {
		at, known := s.upstreams[u.Name]
		if !known || u.Answered > 0 || u.InFlight == 0 {
			at = f.to
		}
		answered[u.Name] = at
		r := upstreamRow{Name: u.Name, Answered: u.Answered, Failures: u.Failures, Up: u.Up, InFlight: u.InFlight, Capacity: number(u.Capacity)}
		if !u.Up {
			r.Down = f.recorded.seconds()
		}
		if silent := (f.to - at).seconds(); silent >= hungAfter && troubled && isSurelyHung(f.state.Overdue, u.InFlight) {
			r.Hung = silent
		}
		f.upstreams = append(f.upstreams, r)
	}
	s.upstreams = answered
}
