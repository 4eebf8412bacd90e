package engine

import (
	"time"

	"github.com/waggle/waggle"
)

// cannotMeet reports whether a new operation would miss its deadline behind the
// work that already waits in its flow, and behind more that has just arrived.
// Refusing it now costs nothing, where dropping it later would waste the stages
// that it had passed.
func (f *flow) cannotMeet(o *op, arrived int) bool {
	if o.is(fromHandler) || o.expiry().admitted {
		return false // it is part of work that has begun
	}
	left := o.expiry().deadline - f.rt.now
	// Counting all that waits is quick, and nearly always shows that there is time.
	return f.timeToFinish(o, arrived, (*lane).waitingInStage) > left &&
		f.timeToFinish(o, 0, func(l *lane) int { return l.waitingBefore(o) }) > left
}

// timeToFinish estimates how long o will take: its own calls, with as much
// again to spare, and half as much again as the slowest stage needs for those ahead.
// It is zero where nothing is ahead, as then o may as well try.
func (f *flow) timeToFinish(o *op, ahead int, waitingIn func(*lane) int) time.Duration {
	own, clearing := f.estimate(o, ahead, waitingIn)
	if clearing == 0 {
		return 0
	}
	return 2*own + clearing + clearing/2
}

// refusal returns the error for new work, behind what waits and more that has just arrived.
func (f *flow) refusal(reason error, arrived int) error {
	own, clearing := f.estimate(nil, arrived, (*lane).waitingInStage)
	return &waggle.OverloadError{Reason: reason, RetryAfter: max(own, clearing)}
}

// estimate returns how long one operation's calls take, and how long the slowest
// stage needs for those ahead of o, which may be nil.
func (f *flow) estimate(o *op, ahead int, waitingIn func(*lane) int) (own, clearing time.Duration) {
	for pos, s := range f.stages {
		if s.perCall.Samples() == 0 {
			continue
		}
		l, atOnce := s.lanes[0], len(s.lanes)
		switch {
		case s.kind == shared && s.waiting > 0 && !s.fast():
			atOnce = max(l.admitter.Running(), min(f.rt.config.Workers-f.rt.busy, l.admitter.Level()), 1)
		case s.kind == shared:
			atOnce = min(f.rt.config.Workers, l.admitter.Level())
		case pos == 0 && o != nil:
			l = o.lane()
		}
		waiting := waitingIn(l)
		calls := (ahead + waiting) / atOnce
		if s.kind == partitioned && pos == 0 && o != nil {
			calls = ahead/atOnce + waiting
		}
		if l.style == batchStyle {
			calls /= s.config.MaxCohort
		}
		ahead += waiting
		own += s.perCall.Value()
		clearing = max(clearing, time.Duration(calls)*s.perCall.Value())
	}
	return own, clearing
}

func (l *lane) waitingInStage() int { return l.stage.waiting }

// waitingBefore counts the operations that o is sure to follow. It looks at
// only so many parcels, so it errs low.
func (l *lane) waitingBefore(o *op) (n int) {
	const mostParcels = 64
	for _, p := range l.parcels[:min(len(l.parcels), mostParcels)] {
		first := p.first()
		if p.inLine && first.flow() == o.flow() || p.top <= o.target && first.labels.Like(o.labels) {
			n += len(p.ops) - p.head
		}
	}
	return n
}
