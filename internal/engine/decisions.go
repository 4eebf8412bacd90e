package engine

import (
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/watch"
)

func (rt *Runtime) decide(s *stage, format string, args ...any) {
	rt.journal.Add(rt.clock.Time(rt.now), s.name, fmt.Sprintf(format, args...))
}

func (l *lane) Decided(d capacity.Decision) { l.rt.decide(l.stage, "%s", watch.Words(d, "calls")) }

// news is the last word on a stage's workers, whose number changes all the time.
type news struct {
	workers int
	at      time.Duration
}

// differs reports whether a number is a quarter away from the last word, and that was a second ago.
func (n news) differs(workers int, now time.Duration) bool {
	return 4*max(workers, n.workers) >= 5*min(workers, n.workers) && workers != n.workers && now-n.at >= time.Second
}

// tellHeldBack follows the recruiter's refusal of a worker to s. Under the dance, that is no news.
func (rt *Runtime) tellHeldBack(s *stage) {
	if rt.recruiter.Dances() || s.told != (news{}) && !s.told.differs(s.running, rt.now) && rt.now-s.told.at < time.Minute {
		return
	}
	s.told = news{s.running, rt.now}
	rt.decide(s, "workers held at %d: other stages may need the last %d", s.running, rt.config.Workers-rt.busy)
}

// tellQuota follows a step of the dance, before which s had the quota was.
func (rt *Runtime) tellQuota(s *stage, was int) {
	if s.told.workers == 0 {
		s.told.workers = was
	}
	quota := s.pool.Quota()
	if !s.told.differs(quota, rt.now) {
		return
	}
	rt.decide(s, "workers %d to %d: the dance moves them to where operations wait", s.told.workers, quota)
	s.told = news{quota, rt.now}
}
