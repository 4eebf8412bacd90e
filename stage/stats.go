package stage

import (
	"cmp"
	"slices"
	"time"

	"github.com/waggle/waggle"
)

// Stats returns a snapshot of the runtime.
func (rt *Runtime) Stats() waggle.Stats {
	s := rt.totals()
	stages, edges := rt.graph()
	place := func(id int) int {
		i, _ := slices.BinarySearchFunc(stages, id, func(s *stage, id int) int { return s.id - id })
		return i
	}
	for _, e := range edges {
		if from, to := place(e.from), place(e.to); max(from, to) < len(s.Stages) {
			s.Edges = append(s.Edges, waggle.Edge{From: from, To: to, Use: e.use.String()})
		}
	}
	return s
}

func (rt *Runtime) totals() waggle.Stats {
	rt.lock()
	defer rt.unlock()
	rt.collect()
	rt.lodgeArrivals()
	rt.reviewLanes()
	stats := waggle.Stats{
		Name: cmp.Or(rt.config.Name, "runtime"), Time: time.Now(),
		Limit: rt.config.Workers, Level: rt.config.Workers, Running: rt.busy, InProgress: rt.live, Workers: len(rt.workers),
	}
	for _, s := range rt.stages {
		st := waggle.StageStats{
			Name: s.name, Kind: s.kind.String(), Partitions: len(s.lanes),
			HeldBack: (s.isHolding || len(s.resumers) > 0) && rt.refuses(s), Quota: s.pool.Quota(), StageCounts: s.counts,
		}
		if s.perCall.Samples() > 0 {
			st.Length = s.perCall.Value()
		}
		st.Waiting, st.Level = s.waiting, min(s.lanes[0].admitter.Level(), rt.config.Workers)
		for _, l := range s.lanes {
			st.Running += l.admitter.Running()
		}
		stats.Waiting += st.Waiting
		stats.Stages = append(stats.Stages, st)
	}
	return stats
}
