package wagglenats

import (
	"container/heap"
	"fmt"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
)

// A route is the way to one partition's owner, or to any host of a shared stage.
type route[I, O any] struct {
	backlog          backlog[I, O]
	nested           int // of the backlog
	inFlight         int
	token            uint64        // of the tenure that has those in flight
	refused          uint64        // the token of the last tenure that refused one
	unreachableSince time.Duration // since when no host is in reach, or zero
	draining         bool          // the node is closing, so hosts that are closing take its operations
}

// ownerWindow is how many operations a caller keeps at a partition: two full cohorts.
const ownerWindow = 2048

// offer sends a new call, or else queues it.
func (c *caller[I, O]) submit(k *call[I, O]) {
	r := k.route
	if len(r.backlog) == 0 {
		if p, token, hasRoom := c.destination(r, k); p != nil && hasRoom {
			c.send(k, p, token)
			return
		}
	}
	c.enqueue(k)
	c.dispatch(r)
}

func (c *caller[I, O]) enqueue(k *call[I, O]) {
	r := k.route
	if k.trip.IsNested {
		r.nested++
	} else if !c.inOrder && k.target == 0 {
		k.target = c.targetOf(k)
	}
	heap.Push(&r.backlog, k)
}

// targetOf ranks a call that must wait. Nested ones keep zero, and so go first.
func (c *caller[I, O]) targetOf(k *call[I, O]) time.Duration {
	target, ok := waggle.Target(k.trip.Context)
	if !ok {
		target = time.Now().Add(policy.MinAllowance)
	}
	if deadline, ok := k.trip.Context.Deadline(); ok && deadline.Before(target) {
		target = deadline
	}
	return max(c.node.at(target), 1)
}

func (r *route[I, O]) remove(k *call[I, O]) {
	if heap.Remove(&r.backlog, k.index); k.trip.IsNested {
		r.nested--
	}
}

// pump sends as much of a route's backlog as there is room for. Nested work
// needs no room, as those that fill it may be waiting for it.
func (c *caller[I, O]) dispatch(r *route[I, O]) {
	for len(r.backlog) > 0 {
		k := r.backlog[0]
		p, token, hasRoom := c.destination(r, k)
		if p == nil {
			if r.unreachableSince == 0 {
				r.unreachableSince = c.node.now()
			}
			return
		}
		if r.unreachableSince = 0; !hasRoom {
			return
		}
		r.remove(k)
		c.send(k, p, token)
	}
	r.unreachableSince = 0
}

// destination returns the host for a call, if one is in reach, and whether it may go now.
func (c *caller[I, O]) destination(r *route[I, O], k *call[I, O]) (_ *peer[I, O], token uint64, hasRoom bool) {
	if c.table.Partitions != c.partitions {
		return nil, 0, false
	}
	// Not while some that may yet be refused are in flight, or later ones would pass them.
	if !r.draining && (r.inFlight == 0 || !c.inOrder) && c.node.leaving.Err() != nil {
		r.draining, r.refused = true, 0
	}
	if c.partitions == 0 {
		p, load := c.leastLoaded(k)
		return p, 0, load < 1 || r.nested > 0
	}
	owner, token := c.table.owner(k.header.partition)
	p := c.peers[owner]
	switch {
	case p == nil || p.link == nil:
		return nil, 0, false
	case token == r.refused && (c.node.now()-c.tableSeen > c.node.config.Lease || c.table.allLeave()):
		return nil, 0, false // no other owner is coming: JetStream is down, or there is none
	case token == r.refused:
		return p, 0, false
	case r.inFlight > 0 && token != r.token:
		return p, 0, false // the last owner may yet refuse some, which must go first
	}
	return p, token, r.inFlight < ownerWindow || r.nested > 0
}

// leastLoaded returns the host that has the smallest part of its window filled.
func (c *caller[I, O]) leastLoaded(k *call[I, O]) (best *peer[I, O], least float64) {
	members := c.table.Members
	for i := range members {
		m := &members[(uint64(i)+k.header.id)%uint64(len(members))] // so that ties go round
		p := c.peers[m.Node]
		if p == nil || p.link == nil {
			continue
		}
		leaving := m.Leaving || p.hasRefused
		accepted := m.Node == c.node.id || k.header.flags&isReentrant != 0 || k.route.draining && !p.hasRefused
		if leaving && !accepted {
			continue
		}
		load := float64(len(p.calls)) / float64(m.Window)
		if leaving {
			load = max(load, 0.99) // a last resort
		}
		if best == nil || load < least {
			best, least = p, load
		}
	}
	return best, least
}

// giveUpIfStranded fails a backlog that has had no host for too long.
func (c *caller[I, O]) failIfUnreachable(r *route[I, O]) {
	wait := c.node.config.MaxWait
	switch t := c.table; {
	case r.unreachableSince == 0 || c.node.now()-r.unreachableSince < wait:
	case len(t.Members) > 0 && t.Partitions != c.partitions:
		c.failBacklog(r, fmt.Errorf("%w as it is declared here, %s: they have it %s", ErrNoNode, shape(c.partitions), shape(t.Partitions)))
	default:
		c.failBacklog(r, fmt.Errorf("%w, after %v", ErrNoNode, wait))
	}
}

func shape(partitions int) string {
	switch partitions {
	case 0:
		return "shared"
	case 1:
		return "exclusive"
	}
	return fmt.Sprintf("in %d partitions", partitions)
}

func (c *caller[I, O]) failBacklog(r *route[I, O], err error) {
	for _, k := range r.backlog {
		c.finish(k, err)
	}
	r.backlog, r.nested, r.unreachableSince = nil, 0, 0
}

// A backlog is a heap of calls, by target and then by arrival.
type backlog[I, O any] []*call[I, O]

func (b backlog[I, O]) Len() int { return len(b) }

func (b backlog[I, O]) Less(i, j int) bool {
	x, y := b[i], b[j]
	return x.target < y.target || x.target == y.target && x.header.id < y.header.id
}

func (b backlog[I, O]) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].index, b[j].index = i, j
}

func (b *backlog[I, O]) Push(v any) {
	k := v.(*call[I, O])
	k.index, *b = len(*b), append(*b, k)
}

func (b *backlog[I, O]) Pop() any {
	n := len(*b) - 1
	k := (*b)[n]
	(*b)[n], *b = nil, (*b)[:n]
	return k
}
