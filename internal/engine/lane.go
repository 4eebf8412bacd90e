package engine

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// A lane is where operations wait for one handler: a stage has one, or one for
// each partition. It is guarded by the runtime's lock.
type lane struct {
	rt     *Runtime
	stage  *stage
	index  int
	runner runner
	style  style

	admitter *admit.Admitter[*parcel]
	offered  *admit.Job[*parcel] // by the admitter, during a review
	parcels  []*parcel           // all that wait in the admitter, in no order
	waiting  int                 // the operations in them
	gathered time.Duration       // when to stop waiting for MinCohort

	home    int                 // the processor whose cache has its state
	urgency order.Job[*lane]    // its head's, while it is ready
	readyIn *order.Queue[*lane] // nil unless it is ready, or held back
	touched bool                // it is in the runtime's list to review

	holds     map[uint64]hold // by key hash
	suspended []*worker       // those whose handlers wait in a Call, if the lane has a limit
}

func newLane(rt *Runtime, s *stage, r runner) *lane {
	c := &s.config
	l := &lane{
		rt: rt, stage: s, index: len(s.lanes), runner: r, style: r.style(), gathered: policy.Never,
	}
	l.admitter = admit.New(admit.Config{Limit: c.Limit, Level: c.Level, MinLevel: c.MinLevel, Room: unlimited, MaxWait: policy.Never}, l)
	l.urgency.Owner = l
	l.home = l.index % len(rt.processors)
	if allowed := s.config.Processors; len(allowed) > 0 {
		l.home = allowed[l.index%len(allowed)]
	}
	return l
}

// add makes the first of ops wait in the lane, and as many after it as are
// plainly like it. It returns how many that is.
func (l *lane) add(ops []*op) int {
	o := ops[0]
	p := l.parcelFor(o)
	n, top := 1, max(p.top, o.target)
	if o.place == inLane && o.join == nil && !o.is(isNested) && l.stage.config.MinCohort == 0 {
		for _, next := range ops[1:] {
			if next.page.flow != o.page.flow || next.pos != o.pos || next.partition != o.partition ||
				next.traits != o.traits || next.target < top-sameTarget || next.place != inLane || next.join != nil ||
				next.labels != o.labels && !next.labels.Like(o.labels) {
				break
			}
			n, top = n+1, max(top, next.target)
		}
	}
	p.push(ops[:n], top)
	l.addWaiting(n)
	if l.rt.recruiter.Dances() {
		l.rt.noteQueued(ops[:n])
	}
	l.rt.noteWaiting(o)
	if l.stage.config.MinCohort > 0 {
		l.shortenLinger(o, p.job.Length)
	}
	l.touch()
	return n
}

// findsLevel reports whether the lane's calls tell how crowded their back end is.
// A batch's time depends on its size, and a parent's steps do not wait.
func (l *lane) findsLevel() bool { return l.stage.config.Level == 0 && l.style == eachStyle }

func (l *lane) addWaiting(n int) {
	l.stage.accrue(l.rt.now)
	l.waiting += n
	l.stage.waiting += n
}

// shortenLinger leaves o time to spare for a slow run and a late timer.
func (l *lane) shortenLinger(o *op, length time.Duration) {
	l.gathered = min(l.gathered, l.rt.now+l.stage.config.Linger)
	if due, ok := o.givenTarget(); ok {
		l.gathered = min(l.gathered, due-2*length-watchEvery)
	}
}

// givenTarget is the operation's target, if that is not just the default.
func (o *op) givenTarget() (time.Duration, bool) {
	if !o.is(hasTarget) && o.is(hasDeadline) {
		return o.expiry().deadline, true
	}
	return o.target, o.is(hasTarget)
}

// remaining returns the expected length of all that is left of an operation's
// flow, and of the flows of the parents that wait for it.
func (o *op) remaining() time.Duration {
	class, length := o.labels.Kind()
	if length <= 0 || o.step().stage.exit {
		length = o.flow().remaining(o.pos, class)
	}
	return min(length+o.parentRemaining(), policy.MaxLength)
}

// putBack returns operations that were taken but never started. They go before
// the Sends that are in line now.
func (l *lane) putBack(ops []*op) {
	later := map[*line]line{}
	for len(ops) > 0 {
		ln := &ops[0].step().lines[l.index]
		if _, ok := later[ln]; !ok {
			later[ln], *ln = *ln, line{}
		}
		ops = ops[l.add(ops):]
	}
	for ln, rest := range later {
		switch {
		case ln.first == nil:
			ln.first, ln.last = rest.first, rest.last
		case rest.first != nil:
			ln.last.next, ln.last = rest.first, rest.last
		}
	}
	l.gathered = 0 // they have gathered once
}

// evict takes out and returns the waiting operations for which doomed is true.
func (l *lane) evict(doomed func(*op) bool) (gone []*op) {
	var emptied []*parcel
	for _, p := range l.parcels {
		before := len(gone)
		var kept []*op
		kept, gone = sift(p.ops[p.head:], gone, doomed)
		p.ops = p.ops[:p.head+len(kept)]
		if len(kept) == 0 {
			emptied = append(emptied, p)
		} else if len(gone) > before && !p.mixed {
			l.admitter.Rerank(&p.job, p.first().target, p.job.Length)
		}
	}
	relinked := map[*line]bool{}
	for _, p := range emptied {
		if p.inLine && !relinked[p.line] {
			relinked[p.line] = true
			p.line.unlinkEmpty()
		}
		l.drop(p)
	}
	if len(gone) > 0 {
		l.addWaiting(-len(gone))
		l.touch()
	}
	return l.evictKeyWaiters(gone, doomed)
}
