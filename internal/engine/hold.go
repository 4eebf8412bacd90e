package engine

// A hold keeps one key's operations in order while the first waits for its children.
type hold struct {
	owner   *wait // nil while that is back in the lane
	waiting queue
}

func (l *lane) keepKey(j *wait) {
	if !j.ownsKey {
		put(&l.holds, j.key, new(hold))
	}
	l.holds[j.key].owner, j.ownsKey = j, true
}

// queueForKey makes an item wait if another holds its key, and reports whether it did.
func (l *lane) queueForKey(c *chunk, i int) bool {
	h := l.holds[l.stage.keyOf(&c.items[i])]
	if h != nil {
		h.waiting.push(c, i, 1)
		l.stage.addBlocked(1)
		c.step.watch(c.traits)
	}
	return h != nil
}

// queueForKeys takes out of a cohort the items whose keys are held.
func (l *lane) queueForKeys(c *chunk) {
	held := c.sift(func(it *item) bool { return l.holds[l.stage.keyOf(it)] != nil })
	if held != nil {
		for i := range held.items {
			l.queueForKey(held, i)
		}
		held.release()
	}
}

// freeKey passes a key on to the first that waits for it.
func (l *lane) freeKey(key uint64) {
	h := l.holds[key]
	if h.waiting.n == 0 {
		delete(l.holds, key)
		return
	}
	next := h.waiting.pop(1)
	h.owner, next.state = nil, ownsKey
	l.stage.addBlocked(-1)
	l.add(next, 0, 1)
	next.release()
}
