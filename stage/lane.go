package stage

import (
	"time"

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

	admitter *policy.Admitter[*parcel]
	parcels  []*parcel     // all that wait in the admitter, in no order
	waiting  int           // the operations in them
	gathered time.Duration // when to stop waiting for MinCohort

	home    int                  // the processor whose cache has its state
	urgency policy.Job[*lane]    // its head's, while it is ready
	readyIn *policy.Queue[*lane] // nil unless it is ready
	touched bool                 // it is in the runtime's list to review

	holds     map[uint64]hold // by key hash
	suspended []*worker       // those whose handlers wait in a Call, if the lane has a limit
}

func newLane(rt *Runtime, s *stage, r runner) *lane {
	limit := s.config.Limit
	l := &lane{
		rt: rt, stage: s, index: len(s.lanes), runner: r, style: r.style(), gathered: policy.Never,
		admitter: policy.NewAdmitter[*parcel](policy.Config{Limit: limit, Level: limit, Room: unlimited, MaxWait: policy.Never}),
	}
	l.urgency.Owner = l
	l.home = l.index % len(rt.processors)
	if allowed := s.config.Processors; len(allowed) > 0 {
		l.home = allowed[l.index%len(allowed)]
	}
	return l
}

// A parcel is a row of like operations whose targets never fall. Arrival order
// is then ASETS order, so the whole row is one job, ranked by its first.
type parcel struct {
	job    policy.Job[*parcel]
	ops    []*op // those before head are gone
	head   int
	line   *line
	inLine bool    // it holds Sends that must start in order
	next   *parcel // in its line
	listed int     // its index in lane.parcels
}

// A line is what one step has waiting in one lane.
type line struct {
	first, last *parcel // the Sends that must start in order
	open        *parcel // where other operations are added
}

func (p *parcel) first() *op { return p.ops[p.head] }

// accepts reports whether o can follow the parcel's last operation.
func (p *parcel) accepts(o *op) bool {
	last := p.ops[len(p.ops)-1]
	if o.target < last.target {
		return false
	}
	if o.labels != last.labels && !o.labels.Like(last.labels) {
		return false
	}
	return !o.is(isNested) && !last.is(isNested) || o.parentRemaining()/time.Millisecond == last.parentRemaining()/time.Millisecond
}

// add makes an operation wait in the lane.
func (l *lane) add(o *op) {
	s := o.step()
	ln := &s.lines[l.index]
	// An operation that holds its key has had its place in line.
	inLine := s.inOrder && o.is(isSend) && o.place == inLane && o.join == nil
	p := ln.open
	if inLine {
		p = ln.last
	}
	if p == nil || !p.accepts(o) {
		p = l.newParcel(o, ln, inLine)
	} else if len(p.ops) == cap(p.ops) && p.head > len(p.ops)/2 {
		n := copy(p.ops, p.ops[p.head:])
		clear(p.ops[n:])
		p.ops, p.head = p.ops[:n], 0
	}
	p.ops = append(p.ops, o)
	l.waiting++
	l.rt.noteWaiting(o)
	if l.stage.config.MinCohort > 0 {
		l.shortenLinger(o, p.job.Length)
	}
	l.touch()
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
		return o.flow().rt.clock.Deadline(o.ctx), true
	}
	return o.target, o.is(hasTarget)
}

func (l *lane) newParcel(o *op, ln *line, inLine bool) *parcel {
	rt := l.rt
	var p *parcel
	if n := len(rt.spareParcels); n > 0 {
		p, rt.spareParcels = rt.spareParcels[n-1], rt.spareParcels[:n-1]
	} else {
		p = new(parcel)
		p.job.Owner, p.job.Patience = p, policy.Patient
	}
	p.line, p.inLine, p.listed = ln, inLine, len(l.parcels)
	l.parcels = append(l.parcels, p)
	switch {
	case !inLine:
		ln.open = p
	case ln.last == nil:
		ln.first, ln.last = p, p
	default:
		ln.last.next, ln.last = p, p
	}
	p.job.Target, p.job.Length = o.target, o.remaining()
	l.admitter.Enqueue(&p.job, rt.now)
	return p
}

const maxSpareParcels = 256

// drop removes a parcel whose operations have all been taken. If it is in line, it is first.
func (l *lane) drop(p *parcel) {
	l.admitter.Withdraw(&p.job)
	switch ln := p.line; {
	case ln.open == p:
		ln.open = nil
	case ln.first == p:
		if ln.first = p.next; p.next == nil {
			ln.last = nil
		}
	}
	n := len(l.parcels) - 1
	last := l.parcels[n]
	l.parcels[p.listed], last.listed = last, p.listed
	l.parcels[n], l.parcels = nil, l.parcels[:n]

	if rt := l.rt; len(rt.spareParcels) < maxSpareParcels && cap(p.ops) <= 4*defaultMaxCohort {
		p.ops, p.head, p.line, p.next = reuse(p.ops), 0, nil, nil
		rt.spareParcels = append(rt.spareParcels, p)
	}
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
	for _, o := range ops {
		ln := &o.step().lines[l.index]
		if _, ok := later[ln]; !ok {
			later[ln], *ln = *ln, line{}
		}
		l.add(o)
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
		} else if len(gone) > before {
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
		l.waiting -= len(gone)
		l.touch()
	}
	return l.evictKeyWaiters(gone, doomed)
}

func (ln *line) unlinkEmpty() {
	link := &ln.first
	ln.last = nil
	for p := ln.first; p != nil; p = p.next {
		if p.head < len(p.ops) {
			*link, link, ln.last = p, &p.next, p
		}
	}
	*link = nil
}
