package engine

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// A lane is where operations wait for one handler: a stage has one, or one for
// each partition. It is guarded by the stage's lock.
type lane struct {
	stage  *stage
	index  int
	runner runner
	style  style

	parcels  policy.List[parcel]
	count    int // of parcels
	waiting  int // the operations in them
	running  int
	gathered time.Duration // when to stop waiting for MinCohort

	// A lane with one parcel and no level has no choice to make, and does without its admitter.
	admitter *admit.Admitter[*parcel]
	ranked   bool    // the parcels are in it
	offered  *parcel // by it, during a review

	urgency        order.Job[*lane] // its head's, while it is ready
	isReady, timed bool

	holds     map[uint64]*hold // by key
	suspended []*wait          // of handlers that wait in a Call, if the lane has a limit
}

func (s *stage) addLane(r runner) {
	l := &lane{stage: s, index: len(s.lanes), runner: r, style: r.style(), gathered: policy.Never}
	l.urgency.Owner = l
	s.lanes, s.style = append(s.lanes, l), max(s.style, l.style)
}

func (l *lane) admit() *admit.Admitter[*parcel] {
	if c := &l.stage.config; l.admitter == nil {
		l.admitter = admit.New(admit.Config{Limit: c.Limit, Level: c.Level, MinLevel: c.MinLevel, Room: unlimited, MaxWait: policy.Never}, l)
	}
	return l.admitter
}

// findsLevel reports whether the lane's calls tell how crowded their back end is.
// A batch's time depends on its size, and a parent's steps do not wait.
func (l *lane) findsLevel() bool { return l.stage.config.Level == 0 && l.style == eachStyle }

// hasLevel reports whether more than the limit may hold the lane's work back.
func (l *lane) hasLevel() bool {
	c := &l.stage.config
	return 0 < c.Level && c.Level < c.Limit || l.findsLevel() && !l.stage.fast()
}

// add makes n items of c wait in the lane.
func (l *lane) add(c *chunk, i, n int) {
	l.addWaiting(n)
	c.step.watch(c.traits)
	if l.stage.config.MinCohort > 0 {
		l.shortenLinger(c, i, n)
	}
	if l.needsNoOrder(c) {
		l.addMixed(c, i, n)
		return
	}
	for end, before := i+n, l.count; i < end; i += n {
		if l.count-before >= unlike && l.cheaperToRun(c) {
			l.addMixed(c, i, end-i)
			return
		}
		p := l.parcelFor(c, c.items[i].op)
		for n = 0; i+n < end && (n == 0 || p.accepts(c, c.items[i+n].op)); n++ {
			p.last = c.items[i+n].op
			p.top = max(p.top, p.last.target)
		}
		p.push(c, i, n)
	}
}

func (l *lane) addMixed(c *chunk, i, n int) {
	p := l.mixedParcel(c)
	p.push(c, i, n)
	l.hasten(p, c.due)
}

// A chunk that has made this many parcels is taken to be of operations that are all unlike.
const unlike = 8

// cheaperToRun reports whether ranking c's operations singly would hold up urgent work for longer than running them.
func (l *lane) cheaperToRun(c *chunk) bool {
	const ranking = 2 * time.Microsecond
	return l.stage.fast() && l.stage.perCall() < ranking && !l.separatesTenants(c)
}

// needsNoOrder reports whether the order of arrival is as good as any for c. Ranking costs
// more than a fast operation, so it is kept for those that the backlog could make late.
func (l *lane) needsNoOrder(c *chunk) bool {
	s := l.stage
	if s.exit || l.separatesTenants(c) {
		return s.exit
	}
	if c.inLine(c.traits) && c.traits&isCall == 0 && l.formsCohorts() {
		return true
	}
	return s.fast() && 2*time.Duration(l.waiting)*s.perCall() <= min(c.due-s.now, policy.MinAllowance)
}

func (l *lane) separatesTenants(c *chunk) bool {
	return l.style == batchStyle && !l.stage.config.MixTenants && c.traits&hasTenant != 0
}

func (l *lane) addWaiting(n int) {
	l.stage.accrue()
	l.waiting += n
	l.stage.waiting.Add(int64(n))
}

// shortenLinger leaves new items time to spare for a slow run and a late timer.
func (l *lane) shortenLinger(c *chunk, i, n int) {
	l.gathered = min(l.gathered, l.stage.now+l.stage.config.Linger)
	for _, it := range c.items[i : i+n] {
		if due := it.op.givenTarget(); due != policy.Never {
			l.gathered = min(l.gathered, due-2*c.step.remaining(it.op)-time.Millisecond)
		}
	}
}

// lingers reports whether the lane should wait for a larger cohort, and sees that it is woken.
func (l *lane) lingers() bool {
	s := l.stage
	if l.waiting == 0 {
		l.gathered = policy.Never
	} else if l.waiting >= s.config.MinCohort {
		l.gathered = 0 // all of these go, though it may take several cohorts
	}
	if l.waiting == 0 || s.now >= l.gathered || s.rt.phase.Load() != open {
		return false
	}
	s.reviewAt(l, l.gathered)
	return true
}

// review makes the lane ready, with its head's urgency, if it has work that may start.
func (l *lane) review() {
	s := l.stage
	var head *parcel
	if s.config.MinCohort == 0 || !l.lingers() {
		head = l.head()
	}
	if l.isReady {
		if head != nil && l.urgency.Target == head.job.Target && l.urgency.Length == head.job.Length {
			return
		}
		s.ready.Remove(&l.urgency)
	}
	if l.isReady = head != nil; l.isReady {
		l.urgency.Target, l.urgency.Length = head.job.Target, head.job.Length
		s.ready.Push(&l.urgency)
	}
}

// head returns the parcel that may start now, or nil.
func (l *lane) head() *parcel {
	if l.count == 0 || l.running >= l.stage.config.Limit {
		return nil
	}
	if !l.ranked {
		if l.count == 1 && !l.hasLevel() {
			return l.parcels.First()
		}
		l.ranked = true
		for p := l.parcels.First(); p != nil; p = p.link.Next() {
			l.rank(p)
		}
	}
	l.offered = nil
	l.admitter.Dispatch(l.stage.now)
	return l.offered
}

// A lane is its admitter's [admit.Driver]. It starts nothing by itself: a worker
// does that, when it takes a cohort.

func (l *lane) Offer(head *admit.Job[*parcel]) { l.offered = head.Owner }

func (l *lane) Refused(*admit.Job[*parcel], admit.Refusal) {
	panic("stage: a lane's admitter, which has no MaxWait and sees no deadline, refused a job")
}

func (l *lane) SetAlarm(at time.Duration) {
	if at != policy.Never {
		l.stage.reviewAt(l, at)
	}
}

// evict moves out the waiting operations for which doomed is true.
func (l *lane) evict(gone *queue, doomed func(*chunk, *item) bool) {
	for p := l.parcels.First(); p != nil; {
		next := p.link.Next()
		if n := p.sift(gone, doomed); n > 0 {
			l.addWaiting(-n)
			l.shrink(p)
		}
		p = next
	}
	for _, h := range l.holds {
		l.stage.addBlocked(-h.waiting.sift(gone, doomed))
	}
	l.review()
}
