package waggle

import "slices"

// Since returns s with only the totals and decisions that it has gained since an
// earlier snapshot of the same source. What is not a total stays as it is now.
func (s Stats) Since(earlier Stats) Stats {
	s.Counts, s.Timing = s.since(earlier.Counts), s.Timing.Since(earlier.Timing)

	classes := make(map[uint64]*Timing, len(earlier.Classes))
	for i := range earlier.Classes {
		classes[earlier.Classes[i].ID] = &earlier.Classes[i].Timing
	}
	s.Classes = slices.Clone(s.Classes)
	for i, c := range s.Classes {
		if before := classes[c.ID]; before != nil {
			s.Classes[i].Timing = c.Since(*before)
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
		Refused: Refusals{
			RoomFull:      c.Refused.RoomFull - e.Refused.RoomFull,
			TooLate:       c.Refused.TooLate - e.Refused.TooLate,
			WaitedTooLong: c.Refused.WaitedTooLong - e.Refused.WaitedTooLong,
			Stalled:       c.Refused.Stalled - e.Refused.Stalled,
		},
	}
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
