package order

import (
	"math/bits"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A tree keeps waiting tenants in order of service, so that a choice among a
// thousand looks at only a few. It is a treap, in which each tenant also has a
// bound on the urgency in its whole subtree. It is brought up to date only when it is read.
type tree[T any] struct {
	root    *tenant[T]
	changed []*tenant[T]
	inserts uint64 // how many times a tenant was put in
}

// A node is a tenant's place in the tree.
type node[T any] struct {
	left, right *tenant[T]
	at          rank // its service when it was put in; seq is zero while it is out
	changed     bool
	own, all    bound
}

// priority scatters the tenants over the treap's levels.
func (l *node[T]) priority() uint64 { return l.at.seq * 0x9e3779b97f4a7c15 }

// A bound says how urgent some waiting jobs can be, now or later. It stays
// true as time passes, since a job that turns late only falls back.
type bound struct {
	onTime rank   // no job that was on time goes before this
	late   rank   // nor any late one before this, counted from now
	bands  uint32 // that they are in
}

const allBands = ^uint32(0)

func earlier(r, s rank) rank {
	if s.before(r) {
		return s
	}
	return r
}

func (o *bound) add(p *bound) {
	o.onTime, o.late, o.bands = earlier(o.onTime, p.onTime), earlier(o.late, p.late), o.bands|p.bands
}

func (o *bound) earliest(now time.Duration) rank {
	if o.late.key == policy.Never {
		return o.onTime
	}
	return earlier(o.onTime, rank{now + o.late.key, o.late.seq})
}

func (t *tenant[T]) bound(now time.Duration) bound {
	o := bound{onTime: rank{key: policy.Never}, late: rank{key: policy.Never}}
	for _, g := range t.groups {
		for set := g.occupied; set != 0; set &= set - 1 {
			b := policy.Band(bits.TrailingZeros32(set))
			q := &g.queues[b]
			if len(q.first.entries) > 0 {
				top := q.first.entries[0].rank
				o.onTime = earlier(o.onTime, rank{min(top.key, g.weighted(top.key, now)), top.seq})
			}
			if len(q.late.entries) > 0 {
				top := q.late.entries[0].rank
				if top.key = g.weighted(top.key, 0); b == policy.Unmeasured {
					top = rank{} // its length may yet turn out to be anything
				}
				o.late = earlier(o.late, top)
			}
		}
		if o.bands |= g.occupied; g.occupied&(1<<policy.Unmeasured) != 0 {
			o.bands = allBands
		}
	}
	return o
}

// touch notes a change to t's service or to its waiting jobs.
func (r *tree[T]) touch(t *tenant[T]) {
	if t.at.seq != 0 {
		r.mark(t)
	}
}

// mark has t put in, moved or taken out, whichever it needs, before the next reading.
func (r *tree[T]) mark(t *tenant[T]) {
	if !t.changed {
		t.changed, r.changed = true, append(r.changed, t)
	}
}

func (r *tree[T]) update(now time.Duration) {
	for i, t := range r.changed {
		if r.changed[i], t.changed = nil, false; t.at.seq != 0 {
			r.root = r.root.without(t)
			t.node = node[T]{}
		}
		if t.waiting > 0 {
			r.inserts++
			t.at, t.own = rank{t.served, r.inserts}, t.bound(now)
			r.root = r.root.with(t)
		}
	}
	r.changed = r.changed[:0]
}

// leastAbove returns the least service of any tenant that has had more than some, or Never.
func (r *tree[T]) leastAbove(some time.Duration) time.Duration {
	least := policy.Never
	for t := r.root; t != nil; {
		if t.at.key > some {
			least, t = t.at.key, t.left
		} else {
			t = t.right
		}
	}
	return least
}

// rebound renews t's bound for its subtree, and returns t.
func (t *tenant[T]) rebound() *tenant[T] {
	if t.all = t.own; t.left != nil {
		t.all.add(&t.left.all)
	}
	if t.right != nil {
		t.all.add(&t.right.all)
	}
	return t
}

func (t *tenant[T]) with(u *tenant[T]) *tenant[T] {
	switch {
	case t == nil || u.priority() > t.priority():
		u.left, u.right = t.split(u.at)
		return u.rebound()
	case u.at.before(t.at):
		t.left = t.left.with(u)
	default:
		t.right = t.right.with(u)
	}
	t.all.add(&u.own)
	return t
}

func (t *tenant[T]) without(u *tenant[T]) *tenant[T] {
	switch {
	case t == u:
		return t.left.joined(t.right)
	case u.at.before(t.at):
		t.left = t.left.without(u)
	default:
		t.right = t.right.without(u)
	}
	return t.rebound()
}

func (t *tenant[T]) split(at rank) (before, after *tenant[T]) {
	switch {
	case t == nil:
		return nil, nil
	case t.at.before(at):
		t.right, after = t.right.split(at)
		return t.rebound(), after
	}
	before, t.left = t.left.split(at)
	return before, t.rebound()
}

func (t *tenant[T]) joined(after *tenant[T]) *tenant[T] {
	switch {
	case t == nil:
		return after
	case after == nil:
		return t
	case t.priority() > after.priority():
		t.right = t.right.joined(after)
		return t.rebound()
	}
	after.left = t.joined(after.left)
	return after.rebound()
}
