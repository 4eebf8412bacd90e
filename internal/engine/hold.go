package engine

// A hold keeps one key's operations in order while the first waits for its children.
type hold struct {
	owner   *op
	waiting *[]*op // nil until there are any
}

// holdKey makes the rest of the cohort pass over the key of a parent that waits.
func (c *cohort) holdKey(o *op) {
	if !c.lane.stage.serial() || o.join.passed || len(c.ops) == 1 {
		return
	}
	put(&c.heldKeys, o.key, struct{}{})
}

func (c *cohort) keyIsHeld(o *op) bool {
	if len(c.heldKeys) == 0 {
		return false
	}
	_, held := c.heldKeys[o.key]
	return held
}

func (l *lane) keepKey(o *op) {
	if o.place != ownsKey {
		put(&l.holds, o.key, hold{owner: o})
	}
	o.place = keepsKey
}

// queueForKey takes an operation whose key another holds, and reports whether it did.
func (l *lane) queueForKey(o *op) bool {
	h, held := l.holds[o.key]
	if !held || o.place == ownsKey || o.join != nil {
		return false
	}
	o.place = forKey
	if o.is(isNested) && l.rt.failIfEndless(o) {
		o.place = inLane
		l.rt.advance(o)
		return true
	}
	if h.waiting == nil {
		h.waiting = new([]*op)
		l.holds[o.key] = h
	}
	*h.waiting = append(*h.waiting, o)
	l.stage.addBlocked(1, l.rt.now)
	o.detain()
	l.rt.noteWaiting(o)
	return true
}

// freeKey passes on the key that an operation holds, if it holds one.
func (l *lane) freeKey(o *op) {
	owned := o.place == ownsKey
	if o.place = inLane; !owned {
		return
	}
	h := l.holds[o.key]
	if h.waiting == nil || len(*h.waiting) == 0 {
		delete(l.holds, o.key)
		return
	}
	waiting := *h.waiting
	h.owner, waiting[0], *h.waiting = waiting[0], nil, waiting[1:]
	h.owner.place = ownsKey
	l.holds[o.key] = h
	l.stage.addBlocked(-1, l.rt.now)
	l.rt.resubmit(h.owner)
}

func (l *lane) evictKeyWaiters(gone []*op, doomed func(*op) bool) []*op {
	before := len(gone)
	for _, h := range l.holds {
		if h.waiting != nil {
			*h.waiting, gone = sift(*h.waiting, gone, doomed)
		}
	}
	l.stage.addBlocked(before-len(gone), l.rt.now)
	return gone
}
