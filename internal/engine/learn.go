package engine

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// learn takes in a cohort's time, and returns what its lane's admitter should learn of it.
func (rt *Runtime) learn(w *worker) policy.Outcome {
	if w.ran == 0 || len(w.mine) == 0 {
		return policy.Void
	}
	s, o := w.lane.stage, w.mine[0]
	each := w.took
	if !w.wasSeized { // if it was, the time was nearly all this operation's
		if w.ran > 1 {
			each /= time.Duration(w.ran)
		}
		s.cohortLimit = min(max(s.cohortLimit, 2*len(w.ops)), maxCohort)
	}
	// A back end that fails at once must not make a slow stage look fast, and so cost it its level.
	if o.err == nil || s.fast() || s.perCall.Samples() == 0 || each >= s.perCall.Value() {
		rt.measure(s, each)
	}
	if s.exit || w.lane.style == stepsStyle && o.join != nil {
		return policy.Void // a parent's length includes its children, and is learned when it is done
	}
	outcome := policy.Finished
	if o.err != nil {
		outcome = policy.CutOff
	}
	name, _ := o.labels.Kind()
	class := s.class(name)
	if len(w.ops) == 1 && class == w.slot.Class && !s.fast() {
		return outcome
	}
	class.Learn(each, outcome)
	return policy.Void
}

// measure takes in how long one call to a stage's handler took.
func (rt *Runtime) measure(s *stage, d time.Duration) {
	wasFast := s.fast()
	if s.perCall.Add(d); s.fast() != wasFast {
		for _, l := range s.ready {
			l.touch()
		}
		if l := s.lanes[0]; !wasFast && l.findsLevel() {
			if level := l.admitter.Level(); level < s.config.Limit {
				rt.decide(s, "level %d lifted: calls have become too brief to need one", level)
			}
			l.admitter.SetLevel(0) // cohorts teach it nothing, so it could never rise
			l.touch()
		}
	}
}
