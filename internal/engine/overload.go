package engine

import (
	"cmp"
	"time"

	"github.com/waggle/waggle"
)

// cannotMeet reports whether a new operation would miss its deadline behind the work that
// already waits. Refusing it now costs nothing, where dropping it later would waste the
// stages that it had passed. It needs time for its own calls, with as much again to spare,
// and half as much again as the slowest stage needs for those ahead.
func (f *flow) cannotMeet(it *item, now time.Duration) bool {
	// Supposing that all that waits runs singly takes no lock, and nearly always shows that there is time.
	var waiting int64
	var slowest time.Duration
	f.visit(0, func(s *stage) {
		waiting, slowest = waiting+s.waiting.Load(), max(slowest, s.perCall())
	})
	left := it.op.deadline - now
	if waiting == 0 || 2*(time.Duration(it.op.length)+time.Duration(waiting)*slowest) <= left {
		return false
	}
	clearing := f.clearing(it, 0)
	return clearing > 0 && 2*time.Duration(it.op.length)+clearing+clearing/2 > left
}

// refusal returns the error for new work, behind what waits and more that has just arrived.
func (f *flow) refusal(reason error, arrived int) error {
	var own time.Duration
	f.visit(0, func(s *stage) { own += s.perCall() })
	return &waggle.OverloadError{Reason: reason, RetryAfter: max(own, f.clearing(nil, arrived))}
}

// visit calls fn for the flow's stages, and for those of the flows that all their operations wait for.
func (f *flow) visit(depth int, fn func(*stage)) {
	const deepest = 3
	for _, s := range f.stages {
		fn(s)
		for i, usual := 0, s.usual.Load(); usual != 0 && depth < deepest; i, usual = i+1, usual>>1 {
			if usual&1 != 0 {
				s.used()[i].flow.visit(depth+1, fn)
			}
		}
	}
}

// clearing returns how long the slowest stage needs for the operations ahead of an item, or with nil for all.
func (f *flow) clearing(it *item, ahead int) (longest time.Duration) {
	f.visit(0, func(s *stage) {
		perCall := s.perCall()
		if perCall == 0 {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		l, atOnce, waiting := s.lanes[0], len(s.lanes), int(s.waiting.Load())
		if s.kind == shared {
			atOnce = min(f.rt.config.Workers, l.level())
			if waiting > 0 && !s.fast() {
				atOnce = max(l.running, min(f.rt.idle(), l.level()), 1)
			}
		}
		work := time.Duration(waiting) * perCall
		if it != nil {
			if s == f.stages[0] && s.kind == partitioned {
				l, atOnce = s.laneOf(it.key), 1
			}
			waiting, work = l.before(it.op, f)
		}
		work = (work + time.Duration(ahead)*perCall) / time.Duration(atOnce)
		if l.style == batchStyle {
			work /= time.Duration(s.config.MaxCohort)
		}
		ahead, longest = ahead+waiting, max(longest, work.Truncate(perCall))
	})
	return longest
}

// level returns how many calls may run without overtaking.
func (l *lane) level() int {
	if c := &l.stage.config; l.admitter == nil {
		return cmp.Or(c.Level, c.Limit)
	}
	return l.admitter.Level()
}

// before counts the operations that a new one of f is sure to follow, and their time. It looks
// at only so many parcels, so it errs low.
func (l *lane) before(o *op, f *flow) (n int, work time.Duration) {
	const mostParcels = 256
	s := l.stage
	due, seen := max(o.target, s.now+s.length(o.class())), 0
	for p := l.parcels.First(); p != nil && seen < mostParcels; p, seen = p.link.Next(), seen+1 {
		first, length := p.front().op, s.perCall()
		if l.style == eachStyle && !p.mixed {
			length = s.length(first.class())
		}
		if p.inLine && p.first.step.flow == f || p.mixed && p.job.Target <= due ||
			!p.mixed && max(p.top, s.now+length) <= due && first.labels.Tenant() == o.labels.Tenant() && first.labels.Weight() >= o.labels.Weight() {
			n, work = n+p.n, work+time.Duration(p.n)*length
		}
	}
	return n, work
}
