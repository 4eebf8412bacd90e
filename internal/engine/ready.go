package engine

import (
	"slices"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// touch notes that a lane has changed. It is reviewed before the next choice.
func (l *lane) touch() {
	if !l.touched {
		l.touched = true
		l.rt.touched = append(l.rt.touched, l)
	}
}

func (rt *Runtime) reviewLanes() {
	for i, l := range rt.touched {
		rt.touched[i], l.touched = nil, false
		rt.review(l)
	}
	rt.touched = rt.touched[:0]
	if len(rt.holding) > 0 {
		rt.recall()
	}
}

// touchSome has a few ready lanes reviewed, in rotation. Time alone changes
// which of a lane's parcels is the most urgent.
func (rt *Runtime) touchSome() {
	const stages, lanesEach = 4, 2
	rt.turn++
	for i := range uint(min(stages, len(rt.ready))) {
		ready := rt.ready[(rt.turn*stages+i)%uint(len(rt.ready))].ready
		for j := range uint(min(lanesEach, len(ready))) {
			if l := ready[(rt.turn*lanesEach+j)%uint(len(ready))]; len(l.parcels) > 1 {
				l.touch()
			}
		}
	}
}

// A lane is its admitter's [admit.Driver]. It starts nothing by itself: a worker
// does that, when it takes a cohort.

func (l *lane) Offer(head *admit.Job[*parcel]) { l.offered = head }

func (l *lane) Refused(*admit.Job[*parcel], admit.Refusal) {
	panic("stage: a lane's admitter, which has no MaxWait and sees no deadline, refused a job")
}

func (l *lane) SetAlarm(at time.Duration) {
	if at != policy.Never {
		l.rt.reviewAt(l, at)
	}
}

// review makes a lane ready, with its head's urgency, if it has work that may start.
func (rt *Runtime) review(l *lane) {
	l.offered = nil
	l.admitter.Dispatch(rt.now)
	head := l.offered
	l.offered = nil
	if l.stage.config.MinCohort > 0 && rt.lingers(l) {
		head = nil
	}
	if head == nil {
		rt.unready(l)
		return
	}
	s := l.stage
	held := l.readyIn == &s.held
	if (held || l.readyIn == rt.queueFor(s)) && l.urgency.Target == head.Target && l.urgency.Length == head.Length {
		return
	}
	l.urgency.Target, l.urgency.Length = head.Target, head.Length
	if held || l.readyIn == nil && (s.isHolding || rt.refuses(s)) {
		rt.holdBack(l)
	} else {
		rt.makeReady(l)
	}
}

func (rt *Runtime) queueFor(s *stage) *order.Queue[*lane] {
	if s.swept() {
		return &rt.swept
	}
	return &rt.pooled
}

// makeReady queues a lane that is not held back, by its urgency.
func (rt *Runtime) makeReady(l *lane) {
	s := l.stage
	if l.readyIn != nil {
		l.readyIn.Remove(&l.urgency)
	} else if s.ready = append(s.ready, l); len(s.ready) == 1 {
		i, _ := rt.findReady(s.id)
		rt.ready = slices.Insert(rt.ready, i, s)
	}
	l.readyIn = rt.queueFor(s)
	l.readyIn.Push(&l.urgency)
}

func (rt *Runtime) unready(l *lane) {
	s, queue := l.stage, l.readyIn
	if queue == nil {
		return
	}
	queue.Remove(&l.urgency)
	if l.readyIn = nil; queue == &s.held {
		return
	}
	i := slices.Index(s.ready, l)
	if s.ready = slices.Delete(s.ready, i, i+1); len(s.ready) == 0 {
		i, _ := rt.findReady(s.id)
		rt.ready = slices.Delete(rt.ready, i, i+1)
	}
}

func (rt *Runtime) findReady(id int) (int, bool) {
	return slices.BinarySearchFunc(rt.ready, id, func(s *stage, id int) int { return s.id - id })
}

// lingers reports whether a lane should wait for a larger cohort, and sees that it is woken.
func (rt *Runtime) lingers(l *lane) bool {
	if l.waiting == 0 {
		l.gathered = policy.Never
	} else if l.waiting >= l.stage.config.MinCohort {
		l.gathered = 0 // all of these go, though it may take several cohorts
	}
	if l.waiting == 0 || rt.now >= l.gathered || rt.phase != open {
		return false
	}
	rt.reviewAt(l, l.gathered)
	return true
}

// reviewAt has a lane reviewed by a given time, though nothing else happens to it.
func (rt *Runtime) reviewAt(l *lane, at time.Duration) {
	rt.timed[l] = struct{}{}
	rt.setAlarm(at)
}
