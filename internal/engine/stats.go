package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/recruit"
	"github.com/waggle/waggle/internal/watch"
)

// Stats implements stage.Runtime.Stats.
func (rt *Runtime) Stats() waggle.Stats {
	rt.mu.Lock()
	flows := slices.Collect(maps.Keys(rt.active))
	rt.mu.Unlock()
	r := rt.newRouter()
	for _, f := range flows {
		r.collect(f, false)
	}
	r.flush()

	_, edges := rt.graph()
	s := rt.totals()
	for _, e := range edges {
		s.Edges = append(s.Edges, waggle.Edge{From: e.from, To: e.to, Use: e.use.String()})
	}
	classes := rt.timings.classes.Read(&rt.timings.mu, &rt.timings.lengths)
	s.Classes = make([]waggle.ClassStats, len(classes))
	for i, c := range classes {
		s.Classes[i] = waggle.ClassStats{Name: c.Name, ID: c.ID, Length: c.Length, Samples: c.Samples, LengthError: c.Miss, Timing: c.Total}
	}
	s.Decisions = rt.journal.Latest()
	return s
}

// totals holds every stage's lock at once, so that no operation is seen at two.
func (rt *Runtime) totals() waggle.Stats {
	stats := waggle.Stats{Name: rt.journal.Source, Time: time.Now(), Limit: rt.config.Workers, Level: rt.config.Workers}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	var demand recruit.Demand
	now := rt.clock.Now()
	for _, s := range rt.stages {
		s.lock(now)
		demand.Add(s.pool, s.now)
	}
	stats.Counts, stats.Running, stats.Workers = rt.counts, int(rt.busy.Load()), int(rt.goroutines.Load())
	for f := range rt.active {
		f.mu.Lock()
		f.report(&stats.Counts)
		f.mu.Unlock()
	}
	stats.Stages = make([]waggle.StageStats, len(rt.stages))
	for i, s := range rt.stages {
		stats.Stages[i] = s.stats(demand)
		stats.Waiting += stats.Stages[i].Waiting
		s.mu.Unlock()
	}
	stats.Arrived, stats.InProgress = stats.Accepted+stats.Refused.RoomFull, int(stats.Accepted-stats.Finished-stats.Failed-stats.Cancelled)
	rt.timings.mu.Lock()
	defer rt.timings.mu.Unlock()
	stats.Timing = watch.Snapshot[waggle.Histogram](rt.timings.all)
	return stats
}

func (s *stage) stats(demand recruit.Demand) waggle.StageStats {
	s.accrue()
	idle, first := s.rt.idle(), s.lanes[0]
	stats := waggle.StageStats{
		Name:        s.name,
		Kind:        s.kind.String(),
		Partitions:  len(s.lanes),
		Waiting:     int(s.waiting.Load()) + s.blocked,
		Running:     s.running,
		HeldBack:    s.wanting && idle > 0 && !s.rt.recruiter.Allows(s.pool, idle, demand, s.now),
		Quota:       s.pool.Quota(),
		Level:       min(first.level(), s.rt.config.Workers),
		Length:      s.perCall(),
		StageCounts: s.counts,
	}
	if first.admitter != nil {
		stats.Backend = watch.Backend(first.admitter.Backend())
	}
	return stats
}
