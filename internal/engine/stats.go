package engine

import (
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/watch"
)

// Stats implements stage.Runtime.Stats.
func (rt *Runtime) Stats() waggle.Stats {
	stages, edges := rt.graph()
	s := rt.totals()
	place := func(id int) int {
		i, _ := slices.BinarySearchFunc(stages, id, func(s *stage, id int) int { return s.id - id })
		return i
	}
	for _, e := range edges {
		s.Edges = append(s.Edges, waggle.Edge{From: place(e.from), To: place(e.to), Use: e.use.String()})
	}
	classes := rt.ledger.classes.Read(&rt.mu, &rt.ledger.lengths)
	s.Classes = make([]waggle.ClassStats, len(classes))
	for i, c := range classes {
		s.Classes[i] = waggle.ClassStats{Name: c.Name, ID: c.ID, Length: c.Length, Samples: c.Samples, LengthError: c.Miss, Timing: c.Total}
	}
	s.Decisions = rt.journal.Latest()
	return s
}

func (rt *Runtime) totals() waggle.Stats {
	stats := waggle.Stats{Name: rt.journal.Source, Time: time.Now(), Limit: rt.config.Workers, Level: rt.config.Workers}
	rt.lock()
	defer rt.unlock()
	rt.collect()
	rt.lodgeArrivals()
	rt.reviewLanes()
	stats.Running, stats.InProgress, stats.Workers = rt.busy, rt.live-rt.ledger.echoes, len(rt.workers)
	stats.Counts, stats.Timing = rt.ledger.counts, watch.Snapshot[waggle.Histogram](rt.ledger.timing)
	stats.Arrived = stats.Accepted + stats.Refused.RoomFull
	stats.Stages = make([]waggle.StageStats, len(rt.stages))
	for i, s := range rt.stages {
		stats.Stages[i] = rt.stageStats(s)
		stats.Waiting += stats.Stages[i].Waiting
	}
	return stats
}

func (rt *Runtime) stageStats(s *stage) waggle.StageStats {
	s.accrue(rt.now)
	stats := waggle.StageStats{
		Name:        s.name,
		Kind:        s.kind.String(),
		Partitions:  len(s.lanes),
		Waiting:     s.waiting + s.blocked,
		Running:     s.running,
		HeldBack:    (s.isHolding || len(s.resumers) > 0) && rt.refuses(s),
		Quota:       s.pool.Quota(),
		Level:       min(s.lanes[0].admitter.Level(), rt.config.Workers),
		Backend:     watch.Backend(s.lanes[0].admitter.Backend()),
		StageCounts: s.counts,
	}
	if s.perCall.Samples() > 0 {
		stats.Length = s.perCall.Value()
	}
	return stats
}
