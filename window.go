package waggle

import "slices"

// Since returns s with only the totals and decisions that it has gained since an
// earlier snapshot of the same source. What is not a total stays as it is now.
func (s Stats) Since(earlier Stats) Stats {
	s.Counts, s.Timing = s.since(earlier.Counts), s.Timing.Since(earlier.Timing)

	before := make(map[uint64]*ClassStats, len(earlier.Classes)+len(earlier.Unnamed))
	for _, classes := range [][]ClassStats{earlier.Classes, earlier.Unnamed} {
		for i := range classes {
			before[classes[i].ID] = &classes[i]
		}
	}
	s.Classes, s.Unnamed = slices.Clone(s.Classes), slices.Clone(s.Unnamed)
	for _, classes := range [][]ClassStats{s.Classes, s.Unnamed} {
		for i := range classes {
			if e := before[classes[i].ID]; e != nil {
				classes[i].subtract(e)
			}
		}
	}

	s.Upstreams = slices.Clone(s.Upstreams)
	for i := range s.Upstreams {
		u := &s.Upstreams[i]
		for _, e := range earlier.Upstreams {
			if e.Name == u.Name && e.Answered <= u.Answered && e.Failures <= u.Failures { // else it was added again
				u.Answered, u.Failures = u.Answered-e.Answered, u.Failures-e.Failures
				break
			}
		}
	}

	s.Stages = slices.Clone(s.Stages)
	for i := range min(len(s.Stages), len(earlier.Stages)) {
		s.Stages[i].StageCounts = s.Stages[i].since(earlier.Stages[i].StageCounts)
	}

	if n := len(earlier.Decisions); n > 0 {
		for len(s.Decisions) > 0 && s.Decisions[0].Seq <= earlier.Decisions[n-1].Seq {
			s.Decisions = s.Decisions[1:]
		}
	}
	return s
}

func (c Counts) since(e Counts) Counts {
	return Counts{
		Arrived:   c.Arrived - e.Arrived,
		Accepted:  c.Accepted - e.Accepted,
		Admitted:  c.Admitted - e.Admitted,
		Finished:  c.Finished - e.Finished,
		Failed:    c.Failed - e.Failed,
		Cancelled: c.Cancelled - e.Cancelled,
		Refused:   c.Refused.since(e.Refused),
	}
}

func (r Refusals) since(e Refusals) Refusals {
	return Refusals{r.RoomFull - e.RoomFull, r.TooLate - e.TooLate, r.WaitedTooLong - e.WaitedTooLong, r.Stalled - e.Stalled}
}

func (c *ClassStats) subtract(e *ClassStats) {
	c.Timing, c.Refused = c.Since(e.Timing), c.Refused.since(e.Refused)
	c.Failed, c.Cancelled = c.Failed-e.Failed, c.Cancelled-e.Cancelled
	c.Errors = slices.Clone(c.Errors)
	for i := range min(len(c.Errors), len(e.Errors)) { // causes keep their places
		c.Errors[i].Count -= e.Errors[i].Count
	}
	c.Errors = slices.DeleteFunc(c.Errors, func(e ErrorCount) bool { return e.Count == 0 })
}

func (c StageCounts) since(e StageCounts) StageCounts {
	return StageCounts{
		Cohorts:     c.Cohorts - e.Cohorts,
		Operations:  c.Operations - e.Operations,
		Finished:    c.Finished - e.Finished,
		Failed:      c.Failed - e.Failed,
		WaitSeconds: c.WaitSeconds - e.WaitSeconds,
		BusySeconds: c.BusySeconds - e.BusySeconds,
	}
}
