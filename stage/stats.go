package stage

import "time"

// Stats is a runtime's state at one moment.
type Stats struct {
	Workers    int          // goroutines, idle ones included
	Busy       int          // those that count against RuntimeConfig.Workers
	InProgress int          // operations accepted, and without their outcome
	Stages     []StageStats // in the order in which they were made
}

// StageStats is one stage's state.
type StageStats struct { //nolint:revive // Stats is the runtime's
	Name     string
	Waiting  int           // operations that wait for their turn
	Running  int           // cohorts
	HeldBack bool          // work waits that could start, but the idle workers are for other stages
	Quota    int           // the workers that the Dance gives it; zero without one
	Level    int           // how many calls may run without overtaking, in each partition
	Length   time.Duration // of one call to the handler; zero until measured
	Counts
}

// Counts are totals since a stage was made.
type Counts struct {
	Cohorts  uint64 // started
	Finished uint64 // operations that the stage is done with
	Failed   uint64 // of those, with an error or cancelled
}

// Stats returns a snapshot of the runtime.
func (rt *Runtime) Stats() Stats {
	rt.lock()
	defer rt.unlock()
	rt.collect()
	rt.lodgeArrivals()
	rt.reviewLanes()
	stats := Stats{Workers: len(rt.workers), Busy: rt.busy, InProgress: rt.live}
	for _, s := range rt.stages {
		st := StageStats{Name: s.name, HeldBack: (s.isHolding || len(s.resumers) > 0) && rt.refuses(s), Quota: s.pool.Quota(), Counts: s.counts}
		if s.perCall.Samples() > 0 {
			st.Length = s.perCall.Value()
		}
		st.Waiting, st.Level = s.waiting, min(s.lanes[0].admitter.Level(), rt.config.Workers)
		for _, l := range s.lanes {
			st.Running += l.admitter.Running()
		}
		stats.Stages = append(stats.Stages, st)
	}
	return stats
}
