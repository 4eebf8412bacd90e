package engine

import (
	"slices"
	"time"
)

// A router moves items on for one goroutine. What cannot be done under a lock waits for flush.
type router struct {
	rt      *Runtime
	now     time.Duration
	worker  *worker // which may take the next cohort itself; nil for other goroutines
	todo    queue
	parents []*wait // whose children are to start

	places, counts []int32 // scratch for bucket
}

func (rt *Runtime) newRouter() *router { return &router{rt: rt, now: rt.clock.Now()} }

// flush routes all that is pending. No lock may be held.
func (r *router) flush() {
	for r.todo.first != nil || len(r.parents) > 0 {
		for c := r.todo.unlink(); c != nil; c = r.todo.unlink() {
			r.route(c)
		}
		for _, parent := range r.parents {
			parent.startChildren(r)
		}
		clear(r.parents)
		r.parents = r.parents[:0]
	}
	r.rt.dispatch()
}

func (r *router) route(c *chunk) {
	switch st := c.step; {
	case c.state == answered:
		r.answer(c)
	case c.state == finished:
		st.flow.retire(c, 0)
		c.release()
	case c.state == pastBarrier:
		c.state = fresh
		r.enter(c)
	case c.state != fresh:
		r.file(c)
	case st.reorders:
		st.locate(c)
		st.reorder(r, c)
	default:
		st.locate(c)
		r.enter(c)
	}
}

// advance sends on n items of c that have failed. They visit each step up to the exit, so that no barrier waits for them.
func (r *router) advance(c *chunk, i, n int) {
	out := tag{step: c.step.next}.newChunk(n)
	out.appendItems(c, i, n)
	r.todo.link(out)
}

// enter takes items that are past their step's barrier.
func (r *router) enter(c *chunk) {
	if c.step.stage.exit {
		r.exit(c)
		return
	}
	if c.hasFailures() {
		failed := c.sift(hasFailed)
		r.advance(failed, 0, failed.len())
		if failed.release(); c.len() == 0 {
			c.release()
			return
		}
	}
	r.file(c)
}

// file puts items in their lanes, or makes them the next cohort of the router's worker.
func (r *router) file(c *chunk) {
	s, w := c.step.stage, r.worker
	if w != nil && w.lane.Load() != nil {
		w = nil
	}
	if r.rt.stamps {
		c.queued = r.now
	}
	if len(s.lanes) > 1 && c.len() > len(s.lanes)/4+1 {
		c = r.bucket(c, len(s.lanes))
	}
	// Results that are still in this processor's cache need not wait for other stages' turn.
	carried := c.step.pos > 0 && s.fast()
	s.lock(r.now)
	if c.state == resumed {
		s.resumeParents(c)
	}
	switch {
	case r.rt.phase.Load() == aborted && !s.exit:
		s.giveUp(r, c)
	case w != nil && s.startAtOnce(w, c, carried):
		c = nil
	default:
		for i, end := 0, len(c.items); i < end; {
			l, n := s.laneOf(c.items[i].key), 1
			if len(s.lanes) == 1 {
				n = end
			}
			for i+n < end && partitionOf(c.items[i+n].key, len(s.lanes)) == l.index {
				n++
			}
			l.add(c, i, n)
			l.review()
			i += n
		}
		if w != nil {
			s.start(w, carried)
		}
	}
	if s.unlock(); c != nil {
		c.release()
	}
}

// bucket sorts a chunk by partition, and keeps the order within each.
func (r *router) bucket(c *chunk, partitions int) *chunk {
	n := len(c.items)
	counts, places := slices.Grow(r.counts[:0], partitions)[:partitions], slices.Grow(r.places[:0], n)[:n]
	r.counts, r.places = counts, places
	clear(counts)
	for i := range c.items {
		counts[partitionOf(c.items[i].key, partitions)]++
	}
	var sum int32
	for p, count := range counts {
		counts[p], sum = sum, sum+count
	}
	out := c.newChunk(n)
	out.items, out.traits, out.due = out.items[:n], c.traits, c.due
	for i, it := range c.items {
		next := &counts[partitionOf(it.key, partitions)]
		out.items[*next], places[i] = it, *next
		*next++
	}
	out.values.scatter(c.values, places)
	c.release()
	return out
}
