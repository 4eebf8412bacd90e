package engine

import (
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A cohort is operations of one lane that one worker runs back to back. The
// worker claims them one by one, so that if one blocks, another goroutine can
// seize the others: those before it are finished, and those after it not started.
type cohort struct {
	claimed atomic.Int32 // how many the worker has claimed, or seized and more
	plan
}

type plan struct {
	// Fixed while the cohort runs.
	in       *chunk
	runner   runner
	joins    []*wait // in a Steps handler, each item's
	size     int
	started  time.Duration
	pinTo    int
	slow     bool
	watched  bool // others would wait if it blocked
	mayBlock bool

	// Guarded by the stage's lock.
	from, to   int // the items that are still the worker's
	wasSeized  bool
	givenUp    bool  // it has no items left: Close or a port has taken them
	waits      int   // how many Calls and Sends its handler waits in
	wait       *wait // for the Calls among them
	endedCalls int   // that are still in its list
	used       edgeSet

	// The worker's own.
	at, calls int // the index of the item that it runs, and how many calls it has made
	began     time.Duration
	heldKeys  map[uint64]struct{} // of the parents that began to wait in this cohort
	keying    *item               // of a finished batch, whose next key is being read
}

const seized = 1 << 30

// claim moves on to the next item. There is none if at is past the end.
func (c *cohort) claim() { c.at = int(c.claimed.Add(1)) - 1 }

// current returns the index of the item that the worker is running, or -1.
func (c *cohort) current() int {
	switch n := int(c.claimed.Load()); {
	case c.wasSeized && n == seized:
		return c.from
	case n <= len(c.in.items):
		return n - 1
	}
	return -1
}

// begin starts an equipped worker on the operations that it has taken from l.
func (s *stage) begin(w *worker, l *lane, in *chunk) {
	w.plan = plan{in: in, runner: l.runner, started: s.now, pinTo: w.processor, slow: !s.fast(), to: in.len()}
	w.claimed.Store(1)
	for c := in; c != nil; c = c.next {
		w.size += c.len()
		if c.out = c; !s.exit && (s.inputs != s.outputs || l.style == stepsStyle) {
			c.out = tag{step: c.step.next}.newChunk(cap(c.items))
		}
		if s.rt.recruiter.Dances() && !s.uncounted {
			s.dance(c)
		}
	}
	several := w.size > 1 && l.style != batchStyle
	w.watched, w.mayBlock = several || w.processor != noProcessor, several && s.suspect > 0
	if l.style == stepsStyle {
		w.joins = make([]*wait, w.size)
	}
	if s.exit {
		s.rt.callbacks.Add(1)
		in.step.flow.vacate(w.size)
	}
	s.accrue()
	s.running++
	l.running++
	s.workers.Add(&w.link, w)
	w.epoch++
	w.lane.Store(l)
}

// settle ends the worker's cohort: it learns from it, and hands its operations to the router.
// The worker takes the stage's next cohort at once, unless it should follow its results.
func (w *worker) settle() {
	l, in := w.lane.Load(), w.in
	s := l.stage
	s.lock(w.now)
	l.leave(w, l.learn(w, w.now-w.began))
	l.forgetWaits(w)
	s.unequip(w, w.givenUp || in.items[w.from].err == nil)
	s.accrue()
	s.running--
	l.running--
	s.workers.Remove(&w.link)
	s.counts.Cohorts++
	if s.counts.Operations += uint64(w.size); w.wasSeized {
		s.counts.Operations -= uint64(w.size - w.to)
	}
	if s.exit {
		s.rt.callbacks.Add(-1)
	}
	whole := !w.wasSeized && !w.givenUp && l.style != stepsStyle
	switch {
	case whole:
		for c := in; c != nil; c = c.next {
			s.count(c.items, w.used)
		}
	case !w.givenUp:
		l.conclude(&w.router, w, w.from, w.to)
	case l.style == stepsStyle && w.joins[w.from] != nil:
		w.joins[w.from].giveUp()
	}
	if l.style == stepsStyle && s.rt.phase.Load() == aborted {
		s.giveUpWaiting(&w.router) // Close has not seen those that only now began to wait for their keys
	}
	outcomesAt, last := w.started, s.exit || in.step.next.stage.exit
	w.lane.Store(nil)
	w.plan = plan{}
	if l.review(); (last || s.rt.hasPlenty()) && (!s.fast() || s.serial() && w.now-w.born <= turn) {
		s.start(w, false)
	}
	s.unlock()
	for in != nil {
		c := in
		if in, c.next = c.next, nil; whole {
			w.todo.link(c.results(outcomesAt))
			continue
		}
		if c.out != c {
			c.out.items = c.out.items[:len(c.items)]
			c.out.release()
		}
		c.release()
	}
}

// leave gives back the worker's claim on the admitter, if it has one.
func (l *lane) leave(w *worker, outcome policy.Outcome) {
	if w.slot.Running() {
		l.admitter.Leave(&w.slot, l.stage.now, outcome)
		w.slot.Class = nil
	}
}

// nextTag returns the tag for c's items once its handler is done with them.
func (c *chunk) nextTag(outcomesAt time.Duration) tag {
	if c.step.next == nil {
		return tag{c.step, finished, outcomesAt}
	}
	return tag{step: c.step.next}
}

// results turns a chunk that a handler is done with into the chunk for the next step.
func (c *chunk) results(outcomesAt time.Duration) *chunk {
	out := c.out
	if c.out, out.tag = nil, c.nextTag(outcomesAt); out != c {
		c.values.clear(0, len(c.items))
		out.items, c.items, out.traits, out.due = c.items, out.items, c.traits, c.due
		c.release()
	}
	return out
}

// conclude hands the router some of the items of a cohort.
func (l *lane) conclude(r *router, w *worker, from, to int) {
	c := w.in
	out := c.nextTag(w.started).newChunk(to - from)
	for i, n := from, to-from; i < to; i += n {
		used := w.used
		if l.style == stepsStyle {
			if n = 1; w.joins[i] != nil {
				used = w.joins[i].used
			}
			if !l.stepped(r, c, i, w.joins[i]) {
				continue
			}
		}
		l.stage.count(c.items[i:i+n], used)
		out.values.copy(len(out.items), c.out.values, i, n)
		out.appendItems(c, i, n)
	}
	c.clear(from, to-from)
	if c.out.values.clear(from, to-from); out.len() > 0 {
		r.todo.link(out)
	} else {
		out.release()
	}
}

// seize takes from a worker its processor, and all of its cohort but the operation that it is running.
func (l *lane) seize(r *router, w *worker) {
	l.stage.rt.releaseProcessor(w)
	if w.wasSeized || w.givenUp || l.style == batchStyle {
		return
	}
	c, n := w.in, int(w.claimed.Swap(seized))
	if n > len(c.items) {
		w.claimed.Store(int32(n)) // it is done, and waits for the lock
		return
	}
	w.wasSeized, w.from, w.to = true, n-1, n
	if n > 1 {
		l.conclude(r, w, 0, n-1)
	}
	if left := len(c.items) - n; left > 0 {
		rest := c.newChunk(left)
		rest.append(c, n, left)
		c.clear(n, left)
		if l.stage.exit {
			c.step.flow.vacate(-left) // their callbacks are not near after all
		}
		l.putBack(rest)
	}
	l.review()
}
