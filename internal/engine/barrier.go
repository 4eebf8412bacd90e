package engine

// A barrier stands before a step that keeps order, and lets an operation pass only after every
// earlier Send. A plain flow has one for all keys, as the key of a Send that is upstream is not yet known.
type barrier struct {
	next   uint64            // the number of the first Send that has not passed
	ring   *chunk            // by number, the Sends that came early
	sends  int               // in the ring, gaps included
	calls  map[uint64]*queue // by how many Sends must pass first
	parked int               // operations, in both
}

// gap stands for a Send that failed upstream, and went on to its callback.
var gap = new(op)

// A sequence numbers the Sends of one key in a Keyed flow, and has their barriers.
type sequence struct {
	key      uint64
	sends    uint64
	live     int
	barriers []barrier // by step
}

// A ticket is an operation's number in its sequence. It stands in for the operation's receiver.
type ticket struct {
	receiver
	sequence *sequence
	number   uint64
}

// issueTicket and returnTickets expect the flow to be locked.
func (f *flow) issueTicket(o *op, key uint64) {
	s := f.sequences[key]
	if s == nil {
		s = &sequence{key: key, barriers: make([]barrier, len(f.stages))}
		put(&f.sequences, key, s)
	}
	o.receiver = &ticket{o.receiver, s, s.sends}
	if s.live++; o.is(isSend) {
		s.sends++
	}
}

func (f *flow) returnTickets(c *chunk) {
	for _, it := range c.items {
		s := it.op.receiver.(*ticket).sequence
		if s.live--; s.live == 0 {
			delete(f.sequences, s.key)
		}
	}
}

// keyed reports whether each key has its own barrier here. Ordered callbacks keep one order for all.
func (st *step) keyed() bool { return st.flow.keyer != nil && st.next != nil }

// reorder passes a chunk through the step's barrier, with whatever that releases.
func (st *step) reorder(r *router, c *chunk) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if b := &st.barrier; !st.keyed() && b.sends+b.parked == 0 && c.items[0].seq == b.next && c.sendsInRow(0) == c.len() {
		b.next += uint64(c.len())
		r.enter(c)
		return
	}
	var passed queue
	parked := 0
	for i, n := 0, 0; i < len(c.items); i += n {
		it := &c.items[i]
		b, number := &st.barrier, it.seq
		if n = 1; st.keyed() {
			t := it.op.receiver.(*ticket)
			b, number = &t.sequence.barriers[st.pos], t.number
		} else {
			n = max(c.sendsInRow(i), 1)
		}
		parked -= b.parked
		b.admit(c, i, n, number, &passed)
		if parked += b.parked; b.parked > 0 {
			put(&st.parked, b, struct{}{})
		} else if len(st.parked) > 0 {
			delete(st.parked, b)
		}
	}
	if len(st.parked) > 0 {
		st.watch(c.traits)
	}
	c.release()
	st.leaveBarrier(r, parked, &passed)
}

// leaveBarrier counts how many more operations are parked, and sends on those that have passed.
func (st *step) leaveBarrier(r *router, parked int, passed *queue) {
	if parked != 0 {
		upstream := st.flow.stages[st.pos-1] // what they wait for is there, or further up
		upstream.lock(r.now)
		upstream.addBlocked(parked)
		upstream.mu.Unlock()
	}
	for passed.n > 0 {
		r.enter(passed.pop(chunkSize))
	}
}

// sendsInRow counts the Sends from i on that have not failed, and follow each other.
func (c *chunk) sendsInRow(i int) (n int) {
	for _, it := range c.items[i:] {
		if it.err != nil || it.seq != c.items[i].seq+uint64(n) || c.traits&isCall != 0 && it.op.is(isCall) {
			break
		}
		n++
	}
	return n
}

// admit passes or parks n items of c, which are one Call or Sends in a row.
func (b *barrier) admit(c *chunk, i, n int, number uint64, passed *queue) {
	it := &c.items[i]
	switch send := it.op.is(isSend); {
	case number <= b.next || it.err != nil && !send:
		if passed.push(c, i, n); send {
			b.pass(n, passed)
			b.release(passed)
		}
	case !send:
		if b.calls[number] == nil {
			put(&b.calls, number, new(queue))
		}
		b.calls[number].push(c, i, 1)
		b.parked++
	case it.err != nil && b.mayLeaveGap(c.step, number):
		passed.push(c, i, 1)
		at := b.slot(c, number, 1)
		b.ring.items[at].op = gap
		b.sends++
	default:
		b.sends, b.parked = b.sends+n, b.parked+n
		for n > 0 {
			at := b.slot(c, number, n)
			k := copy(b.ring.items[at:], c.items[i:i+n])
			b.ring.values.copy(at, c.values, i, k)
			b.ring.traits |= c.traits
			i, n, number = i+k, n-k, number+uint64(k)
		}
	}
}

// mayLeaveGap bounds the ring: a failed Send that is too far ahead waits like any other, and so keeps its place.
func (b *barrier) mayLeaveGap(st *step, number uint64) bool {
	return !st.stage.exit && number-b.next < uint64(max(st.flow.room, defaultRoom))
}

// pass counts n Sends, and releases the Calls that waited for them.
func (b *barrier) pass(n int, passed *queue) {
	for b.next += uint64(n); n > 0 && len(b.calls) > 0; n-- {
		if calls := b.calls[b.next-uint64(n-1)]; calls != nil {
			for b.parked -= calls.n; calls.n > 0; {
				passed.link(calls.pop(chunkSize))
			}
			delete(b.calls, b.next-uint64(n-1))
		}
	}
}

// release passes the parked Sends whose turn has come.
func (b *barrier) release(passed *queue) {
	for b.sends > 0 {
		ring := b.ring
		at, n := int(b.next&uint64(len(ring.items)-1)), 0
		ring.due = passed.last.due
		for ; at+n < len(ring.items) && ring.items[at+n].op != nil && ring.items[at+n].op != gap; n++ {
			ring.due = min(ring.due, ring.items[at+n].op.target)
		}
		if passed.push(ring, at, n); n == 0 && ring.items[at].op == nil {
			return
		}
		b.parked, n = b.parked-n, max(n, 1)
		ring.clear(at, n)
		b.sends -= n
		b.pass(n, passed)
	}
	if b.ring != nil {
		b.ring.items = b.ring.items[:0] // it is clear already
		b.ring.release()
		b.ring = nil
	}
}

// slot returns the ring's place for a Send of c, and sees that the ring spans n from there.
func (b *barrier) slot(c *chunk, number uint64, n int) int {
	if old, span := b.ring, int(number-b.next)+n; old == nil || span > len(old.items) {
		b.ring = c.newChunk(span)
		b.ring.items = b.ring.items[:cap(b.ring.items)]
		if old != nil {
			for k := range uint64(len(old.items)) {
				from, to := int((b.next+k)&uint64(len(old.items)-1)), int((b.next+k)&uint64(len(b.ring.items)-1))
				b.ring.items[to] = old.items[from]
				b.ring.values.copy(to, old.values, from, 1)
			}
			b.ring.traits = old.traits
			old.release()
		}
	}
	return int(number & uint64(len(b.ring.items)-1))
}

// evict moves out the parked operations for which doomed is true, as far as they can leave.
func (b *barrier) evict(gone *queue, doomed func(*chunk, *item) bool) {
	before := gone.n
	for k := 0; b.ring != nil && k < len(b.ring.items); k++ {
		at := int((b.next + uint64(k)) & uint64(len(b.ring.items)-1))
		if it := &b.ring.items[at]; it.op != nil && it.op != gap && b.mayLeaveGap(b.ring.step, b.next+uint64(k)) && doomed(b.ring, it) {
			gone.push(b.ring, at, 1)
			b.ring.clear(at, 1)
			it.op = gap
		}
	}
	for number, calls := range b.calls {
		if calls.sift(gone, doomed); calls.n == 0 {
			delete(b.calls, number)
		}
	}
	b.parked -= gone.n - before
}

// put sets an entry in a map that is made when first needed.
func put[K comparable, V any](m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[k] = v
}
