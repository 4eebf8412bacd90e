package engine

import (
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/watch"
)

func (s *stage) decide(format string, args ...any) {
	s.rt.journal.Add(time.Now(), s.name, fmt.Sprintf(format, args...))
}

func (l *lane) Decided(d capacity.Decision) { l.stage.decide("%s", watch.Words(d, "calls")) }

// news is the last word on a stage's workers, whose number changes all the time.
type news struct {
	workers int
	at      time.Duration
}

// differs reports whether a number is a quarter away from the last word, and that was a second ago.
func (n news) differs(workers int, now time.Duration) bool {
	return 4*max(workers, n.workers) >= 5*min(workers, n.workers) && workers != n.workers && now-n.at >= time.Second
}

// tellHeldBack follows the recruiter's refusal of a worker. Under the dance, that is no news.
func (s *stage) tellHeldBack(idle int) {
	if idle <= 0 || s.rt.recruiter.Dances() || s.told != (news{}) && !s.told.differs(s.running, s.now) && s.now-s.told.at < time.Minute {
		return
	}
	s.told = news{s.running, s.now}
	s.decide("workers held at %d: other stages may need the last %d", s.running, idle)
}

// tellQuota follows a step of the dance, before which the stage had the quota was.
func (s *stage) tellQuota(was int, now time.Duration) {
	if s.told.workers == 0 {
		s.told.workers = was
	}
	if quota := s.pool.Quota(); s.told.differs(quota, now) {
		s.decide("workers %d to %d: the dance moves them to where operations wait", s.told.workers, quota)
		s.told = news{quota, now}
	}
}
