package engine

import "math/bits"

// A barrier stands before a step that keeps order, and lets an operation pass
// only after every earlier Send. It must hold back all keys alike, because the
// key of a Send that is still upstream is not yet known.
type barrier struct {
	next   uint64           // the seq of the first Send that has not passed
	sends  []*op            // a ring, by seq, of those that came early
	calls  map[uint64][]*op // by seq
	parked int              // the operations and gaps in both
}

// gap stands for a Send that failed upstream, and went on to its callback.
var gap = new(op)

// pass lets o through if no earlier Send is still to come.
func (b *barrier) pass(o *op) bool {
	if o.seq > b.next {
		return false
	}
	if o.is(isSend) {
		if len(b.calls) > 0 && len(b.calls[b.next]) > 0 {
			return false // those Calls came before it, and are not yet released
		}
		b.next++
	}
	return true
}

// admit reports whether o may go on at once: in its turn, or because it has failed.
func (b *barrier) admit(o *op, s *step) bool {
	switch {
	case b.pass(o):
	case o.err == nil:
		return false
	case o.is(isSend) && !b.mayLeaveGap(o, s):
		return false
	case o.is(isSend):
		*b.slot(o.seq) = gap
		b.parked++
	}
	return true
}

// mayLeaveGap bounds the ring: a failed Send that is too far ahead waits like
// any other, and so keeps its place in the room.
func (b *barrier) mayLeaveGap(o *op, s *step) bool {
	return !s.stage.exit && o.seq-b.next < uint64(max(s.flow.room, defaultRoom))
}

func (b *barrier) park(o *op) {
	b.parked++
	if o.is(isSend) {
		*b.slot(o.seq) = o
		return
	}
	put(&b.calls, o.seq, append(b.calls[o.seq], o))
}

// release returns the next parked operation that may go on, or nil.
func (b *barrier) release() *op {
	for b.parked > 0 {
		if calls := b.calls[b.next]; len(calls) > 0 {
			if b.calls[b.next] = calls[1:]; len(calls) == 1 {
				delete(b.calls, b.next)
			}
			b.parked--
			return calls[0]
		}
		slot := b.slot(b.next)
		o := *slot
		if o == nil {
			return nil
		}
		*slot = nil
		b.next++
		b.parked--
		if o != gap {
			return o
		}
	}
	return nil
}

// slot returns the ring's place for a Send that has not passed.
func (b *barrier) slot(seq uint64) **op {
	if ahead := seq - b.next; ahead >= uint64(len(b.sends)) {
		grown := make([]*op, 1<<bits.Len64(ahead))
		for s := b.next; s < b.next+uint64(len(b.sends)); s++ {
			grown[s&uint64(len(grown)-1)] = b.sends[s&uint64(len(b.sends)-1)]
		}
		b.sends = grown
	}
	return &b.sends[seq&uint64(len(b.sends)-1)]
}

// evict takes out and returns the parked operations for which doomed is true,
// as far as they can leave. They are past the barrier.
func (b *barrier) evict(doomed func(*op) bool) (gone []*op) {
	for i, o := range b.sends {
		if o != nil && o != gap && b.mayLeaveGap(o, o.step()) && doomed(o) {
			b.sends[i], gone = gap, append(gone, o)
		}
	}
	for seq, calls := range b.calls {
		before := len(gone)
		if calls, gone = sift(calls, gone, doomed); len(calls) == 0 {
			delete(b.calls, seq)
		} else {
			b.calls[seq] = calls
		}
		b.parked -= len(gone) - before
	}
	return gone
}

// sift moves the doomed operations from ops to gone.
func sift(ops, gone []*op, doomed func(*op) bool) (kept, allGone []*op) {
	kept = ops[:0]
	for _, o := range ops {
		if doomed(o) {
			gone = append(gone, o)
		} else {
			kept = append(kept, o)
		}
	}
	clear(ops[len(kept):])
	return kept, gone
}
