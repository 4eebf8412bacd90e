package engine

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
)

// A parcel is a row of like operations whose targets do not fall. Arrival order
// is then ASETS order, so the whole row is one job, ranked by its first.
type parcel struct {
	queue
	job    admit.Job[*parcel]
	last   *op           // the latest to join, unless it is mixed
	top    time.Duration // the latest target so far
	credit int           // how many chunks shrink may look at
	line   *line
	state  state
	inLine bool // it holds Sends that must start in order
	mixed  bool // it holds any operations, and is ranked by the most urgent

	link, lineLink policy.Link[parcel]
}

// sameTarget is how close two targets must be to count as one. Goroutines that
// set the same Within reach a flow in an order that is off by about this much.
const sameTarget = cohortBudget / 2

// A line is what one step has waiting in one lane.
type line struct {
	sends policy.List[parcel] // those that must start in order
	last  *parcel             // of those
	open  [4]*parcel          // where other operations are added, the newest first
}

// inLine reports whether items with these traits must start in the order in which they came.
// A Keyed flow's Sends do not come by seq, so nothing can tell which of them a Call may pass.
func (t tag) inLine(of traits) bool {
	return t.step.stage.exit || t.step.inOrder && t.state == fresh && (of&isSend != 0 || t.step.flow.keyer != nil)
}

// accepts reports whether an operation of c can follow the parcel's last.
func (p *parcel) accepts(c *chunk, o *op) bool {
	last := p.last
	switch {
	case p.mixed || p.state != c.state || p.inLine != c.inLine(o.traits):
		return false
	case o.target < p.top-sameTarget || o.labels != last.labels && !o.labels.Like(last.labels):
		return false
	}
	return (o.traits|last.traits)&isNested == 0 || (o.parentRemaining()-last.parentRemaining()).Abs() < sameTarget
}

// parcelFor returns the parcel that an operation of c should be added to.
func (l *lane) parcelFor(c *chunk, o *op) *parcel {
	ln, inLine := &c.step.lines[l.index], c.inLine(o.traits)
	if inLine && ln.last != nil && ln.last.accepts(c, o) {
		return ln.last
	}
	for _, p := range &ln.open {
		if p != nil && p.accepts(c, o) {
			return p
		}
	}
	return l.newParcel(c, o, inLine)
}

// mixedParcel returns the parcel that takes all of c, whatever is in it.
func (l *lane) mixedParcel(c *chunk) *parcel {
	ln, inLine := &c.step.lines[l.index], c.inLine(c.traits)
	p := ln.open[0]
	if inLine {
		p = ln.last
	}
	if p == nil || !p.mixed || p.state != c.state {
		p = l.newParcel(c, nil, inLine)
	}
	return p
}

// newParcel returns an empty parcel for operations like o, or for all of c if that is nil.
func (l *lane) newParcel(c *chunk, o *op, inLine bool) *parcel {
	s, ln := l.stage, &c.step.lines[l.index]
	p, _ := s.rt.spareParcels.Get().(*parcel)
	if p == nil {
		p = new(parcel)
		p.job.Owner, p.job.Kind = p, admit.HasDeadline
	}
	p.last, p.top, p.line, p.state, p.inLine, p.mixed = o, 0, ln, c.state, inLine, o == nil
	if p.mixed {
		p.job.Target, p.job.Length = c.due, s.perCall()
	} else {
		p.job.Target, p.job.Length = o.target, c.step.remaining(o)
	}
	if inLine {
		ln.sends.Add(&p.lineLink, p)
		ln.last = p
	} else {
		copy(ln.open[1:], ln.open[:])
		ln.open[0] = p
	}
	l.parcels.Add(&p.link, p)
	if l.count++; l.ranked {
		l.rank(p)
	}
	return p
}

// rank puts a parcel in the lane's admitter.
func (l *lane) rank(p *parcel) {
	a := l.admit()
	if p.job.Class = nil; !p.mixed {
		if l.findsLevel() {
			p.job.Class = l.stage.class(p.last.class())
		}
		a.Assign(&p.job, p.last.labels.Tenant(), p.last.labels.Weight())
	}
	a.Enqueue(&p.job, l.stage.now)
}

func (l *lane) rerank(p *parcel, target, length time.Duration) {
	if !l.ranked {
		p.job.Target, p.job.Length = target, length
	} else if target != p.job.Target || length != p.job.Length {
		l.admitter.Rerank(&p.job, target, length)
	}
}

// hasten lends a mixed parcel the urgency of what has joined it.
func (l *lane) hasten(p *parcel, due time.Duration) {
	if due < p.job.Target-sameTarget {
		l.rerank(p, due, p.job.Length)
	}
}

// shrink ranks a parcel again once operations have left it, or drops it if all have.
func (l *lane) shrink(p *parcel) {
	switch {
	case p.n == 0:
		l.drop(p)
	case p.mixed:
		// A Tracer's stamps can make a chunk of each operation. A long list is then walked only now and then.
		if p.credit += 64; p.credit <= 0 {
			return
		}
		due := policy.Never
		p.credit = 0
		for c := p.first; c != nil; c = c.next {
			due, p.credit = min(due, c.due), p.credit-1
		}
		l.rerank(p, due, p.job.Length)
	default:
		o := p.front().op
		l.rerank(p, o.target, p.first.step.remaining(o))
	}
}

func (l *lane) drop(p *parcel) {
	if l.ranked {
		l.admitter.Withdraw(&p.job)
		l.admitter.Leave(&p.job, l.stage.now, policy.Void)
	}
	ln := p.line
	for i, open := range &ln.open {
		if open == p {
			ln.open[i] = nil
		}
	}
	if p.inLine {
		if ln.sends.Remove(&p.lineLink); ln.last == p {
			ln.last = nil
		}
	}
	l.parcels.Remove(&p.link)
	l.count--
	l.ranked = l.ranked && l.count > 0
	p.last, p.line, p.job.Class, p.credit = nil, nil, nil, 0
	l.stage.rt.spareParcels.Put(p)
}

// putBack returns operations that were taken but never started. They go before the Sends that are in line now.
func (l *lane) putBack(c *chunk) {
	ln, inLine := &c.step.lines[l.index], c.inLine(c.traits)
	p := ln.sends.First()
	switch {
	case !inLine:
		p = l.mixedParcel(c)
	case p == nil || !p.mixed:
		last := ln.last
		if p = l.newParcel(c, nil, true); ln.sends.First() != p {
			ln.sends.Remove(&p.lineLink)
			ln.sends.AddFirst(&p.lineLink, p)
			ln.last = last
		}
	}
	l.addWaiting(c.len())
	c.step.watch(c.traits)
	l.hasten(p, c.due)
	p.linkFirst(c)
	l.gathered = 0 // they have gathered once
}
