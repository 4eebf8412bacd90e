package engine

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
)

// lengths is what a stage has learned of its handler's time.
type lengths struct {
	call, stay atomic.Int64 // see perCall and perOperation

	// Guarded by the stage's lock.
	time, calls float64     // sums that decay with each cohort
	stays       length.Mean // of operations that left the handler and came back
	suspect     int         // for how many more cohorts a fast handler is expected to block
}

// fastBelow is about where running an operation starts to outweigh handing it to another goroutine.
const fastBelow = 50 * time.Microsecond

// perCall returns how long one call to the handler takes, or zero before the first.
func (m *lengths) perCall() time.Duration { return time.Duration(m.call.Load()) }

// perOperation is perCall, with the time that a parent's children or a remote host take.
func (m *lengths) perOperation() time.Duration {
	return time.Duration(max(m.call.Load(), m.stay.Load()))
}

// fast reports whether the stage's operations run in cohorts. Otherwise each gets a worker.
func (m *lengths) fast() bool { return 0 < m.perCall() && m.perCall() < fastBelow }

func (m *lengths) suspectBlocking() { m.suspect = 32 }

// learn takes in a cohort's time, and returns what the lane's admitter should learn of it.
func (l *lane) learn(w *worker, took time.Duration) policy.Outcome {
	s := l.stage
	if w.calls == 0 || w.givenUp {
		return policy.Void
	}
	it, each := &w.in.items[w.from], took/time.Duration(w.calls)
	if s.suspect = max(s.suspect-1, 0); s.fast() && took > fastBelow && each > 4*s.perCall() {
		s.suspectBlocking()
	}
	// A back end that fails at once must not make a slow stage look fast, and so cost it its level.
	failed := it.err != nil && !it.err.skipped
	if !failed || s.fast() || each >= s.perCall() {
		s.measure(took, w.calls)
	}
	if s.exit || s.fast() && s.perOperation() < fastBelow && took < fastBelow*time.Duration(w.calls) {
		return policy.Void
	}
	for c := w.in; c != nil && (w.to-w.from == 1 || l.style == batchStyle); c = c.next {
		for _, it := range c.items {
			if it.op != nil && !it.op.is(isStreamed) {
				it.op.ran += brief(took)
			}
		}
	}
	if l.style == stepsStyle && (w.in.state == resumed || w.joins[w.from] != nil && !w.joins[w.from].done) {
		return policy.Void // a parent's length includes its children, and is learned when they are done
	}
	outcome, class := policy.Finished, s.class(it.op.class())
	if failed {
		outcome = policy.CutOff
	}
	if w.size == 1 && class == w.slot.Class && !s.fast() {
		return outcome
	}
	class.Learn(each, outcome)
	return policy.Void
}

// measure takes in how long some calls to the handler took.
func (s *stage) measure(took time.Duration, calls int) {
	const decay = 15.0 / 16
	wasFast := s.fast()
	s.time, s.calls = s.time*decay+float64(took), s.calls*decay+float64(calls)
	// Senders read it, so it changes only when that matters.
	mean, old := max(int64(math.Round(s.time/s.calls)), 1), s.call.Load()
	if mean >= int64(fastBelow/2) || 8*max(mean-old, old-mean) > old {
		s.call.Store(mean)
	}
	if l := s.lanes[0]; s.fast() && !wasFast && l.findsLevel() && l.admitter != nil {
		if level := l.admitter.Level(); level < s.config.Limit {
			s.decide("level %d lifted: calls have become too brief to need one", level)
		}
		l.admitter.SetLevel(0) // cohorts teach it nothing, so it could never rise
	}
}

// learnStay takes in how long an operation was away, with its children or at a remote host.
func (s *stage) learnStay(o *op, took time.Duration) {
	s.class(o.class()).Learn(took, policy.Finished)
	s.stays.Add(took)
	s.stay.Store(int64(s.stays.Value()))
}

// class returns what the stage has learned of a class. All its lanes share the first's table.
func (s *stage) class(name string) *admit.Class { return s.lanes[0].admit().Lengths.Class(name) }

// length returns how long an operation of a class is expected to take here. The stage is locked, unless it is brief.
func (s *stage) length(class string) time.Duration {
	mean := s.perOperation()
	if 0 < mean && mean < fastBelow {
		return mean
	}
	if c := s.class(class); c.Measured() || mean == 0 {
		return c.Length()
	}
	return mean
}

// length returns how long an operation of a class is expected to take in the whole flow, and how long it may linger.
func (f *flow) length(class string) (length, linger time.Duration) {
	for _, s := range f.stages {
		mean := s.perOperation()
		if mean == 0 || mean >= fastBelow {
			s.mu.Lock()
			mean = s.length(class)
			s.mu.Unlock()
		}
		length, linger = length+mean, linger+s.config.Linger
	}
	return length, linger
}

// remaining returns the expected length of all that is left of an operation's flow,
// and of the flows of the parents that wait for it. The stage is locked.
func (st *step) remaining(o *op) time.Duration {
	class, length := o.labels.Kind()
	if length <= 0 {
		length = st.stage.length(class) + st.after(o)
	}
	return min(length+o.parentRemaining(), policy.MaxLength)
}

// after returns the part of an operation's length that falls on the later stages, going by their means.
func (st *step) after(o *op) time.Duration {
	if st.next.next == nil {
		return 0
	}
	var all, later time.Duration
	for pos, s := range st.flow.stages {
		if all += s.perOperation(); pos > st.pos {
			later += s.perOperation()
		}
	}
	return time.Duration(float64(o.length) * float64(later) / float64(max(all, 1)))
}
