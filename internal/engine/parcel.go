package engine

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
)

// A parcel is a row of like operations whose targets do not fall. Arrival order
// is then ASETS order, so the whole row is one job, ranked by its first.
type parcel struct {
	job    admit.Job[*parcel]
	ops    []*op // those before head are gone
	head   int
	top    time.Duration // the latest target so far
	line   *line
	inLine bool    // it holds Sends that must start in order
	mixed  bool    // and is ranked by the most urgent that it has had
	next   *parcel // in its line
	listed int     // its index in lane.parcels
}

// sameTarget is how close two targets must be to count as one. Goroutines that
// set the same Within reach a flow in an order that is off by about this much.
const sameTarget = cohortBudget / 2

// A line is what one step has waiting in one lane.
type line struct {
	first, last *parcel    // the Sends that must start in order
	open        [4]*parcel // where other operations are added, the newest first
}

func (p *parcel) first() *op { return p.ops[p.head] }

// accepts reports whether o can follow the parcel's last operation.
func (p *parcel) accepts(o *op) bool {
	last := p.ops[len(p.ops)-1]
	if o.target < p.top-sameTarget || o.labels != last.labels && !o.labels.Like(last.labels) {
		return false
	}
	return (o.traits|last.traits)&isNested == 0 || (o.parentRemaining()-last.parentRemaining()).Abs() < sameTarget
}

func (p *parcel) push(ops []*op, top time.Duration) {
	if len(p.ops)+len(ops) > cap(p.ops) && p.head > len(p.ops)/2 {
		n := copy(p.ops, p.ops[p.head:])
		clear(p.ops[n:])
		p.ops, p.head = p.ops[:n], 0
	}
	if p.top = top; len(ops) == 1 {
		p.ops = append(p.ops, ops[0]) // much quicker than a copy
	} else {
		p.ops = append(p.ops, ops...)
	}
}

// parcelFor returns the parcel that o should be added to.
func (l *lane) parcelFor(o *op) *parcel {
	s := o.step()
	ln := &s.lines[l.index]
	// An operation that is back from a wait has had its place in line.
	if !s.inOrder || !o.is(isSend) || o.place != inLane || o.join != nil {
		for _, p := range &ln.open {
			if p != nil && p.accepts(o) {
				return p
			}
		}
		p := l.newParcel(o, ln)
		copy(ln.open[1:], ln.open[:])
		ln.open[0] = p
		return p
	}
	last := ln.last
	if last != nil && (!last.mixed && last.accepts(o) || l.mix(last, o)) {
		return last
	}
	p := l.newParcel(o, ln)
	if p.inLine, ln.last = true, p; last == nil {
		ln.first = p
	} else {
		last.next = p
	}
	return p
}

// mix lets a parcel in line take an unlike operation, where all of it will run
// as one cohort anyway.
func (l *lane) mix(p *parcel, o *op) bool {
	if !l.stage.fast() || len(p.ops) >= defaultMaxCohort || l.style == batchStyle && !l.mayShareBatch(p.first(), o) {
		return false
	}
	if p.mixed = true; o.target < p.job.Target-sameTarget {
		l.admitter.Rerank(&p.job, o.target, p.job.Length)
	}
	return true
}

func (l *lane) newParcel(o *op, ln *line) *parcel {
	rt := l.rt
	var p *parcel
	if n := len(rt.spareParcels); n > 0 {
		p, rt.spareParcels = rt.spareParcels[n-1], rt.spareParcels[:n-1]
		rt.spareCapacity -= cap(p.ops)
	} else {
		p = new(parcel)
		p.job.Owner, p.job.Kind = p, admit.HasDeadline
	}
	p.line, p.top, p.listed = ln, o.target, len(l.parcels)
	l.parcels = append(l.parcels, p)
	p.job.Target, p.job.Length = o.target, o.remaining()
	if p.job.Class = nil; l.findsLevel() {
		class, _ := o.labels.Kind()
		p.job.Class = l.stage.class(class)
	}
	if !l.stage.exit {
		l.admitter.Assign(&p.job, o.labels.Tenant(), o.labels.Weight())
	}
	l.admitter.Enqueue(&p.job, rt.now)
	return p
}

// The runtime keeps this many parcels, with slices of this many operations in all.
const (
	maxSpareParcels  = 256
	maxSpareCapacity = 4 * defaultRoom
)

// drop removes a parcel whose operations have all been taken. If it is still
// linked in line, it is first.
func (l *lane) drop(p *parcel) {
	l.admitter.Withdraw(&p.job)
	l.admitter.Leave(&p.job, l.rt.now, policy.Void)
	ln := p.line
	for i, open := range &ln.open {
		if open == p {
			ln.open[i] = nil
		}
	}
	if ln.first == p {
		if ln.first = p.next; p.next == nil {
			ln.last = nil
		}
	}
	n := len(l.parcels) - 1
	last := l.parcels[n]
	l.parcels[p.listed], last.listed = last, p.listed
	l.parcels[n], l.parcels = nil, l.parcels[:n]

	if rt := l.rt; len(rt.spareParcels) < maxSpareParcels && rt.spareCapacity+cap(p.ops) <= maxSpareCapacity {
		p.ops, p.head, p.line, p.next, p.inLine, p.mixed = p.ops[:0], 0, nil, nil, false, false
		rt.spareParcels = append(rt.spareParcels, p)
		rt.spareCapacity += cap(p.ops)
	}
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
