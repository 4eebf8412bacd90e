package wagglenats

import (
	"fmt"
	"time"
)

// A route leads to one partition's owner, or to any host of a shared stage.
type route[I, O any] struct {
	backlog          backlog[I, O]
	inFlight         int
	token            uint64        // of the ownership that has those in flight
	refused          uint64        // the token of the last ownership that refused one
	unreachableSince time.Duration // zero while a host is in reach
	draining         bool          // the node is closing, so hosts that are closing accept its operations
}

// ownerWindow is how many operations a caller keeps at a partition: two full cohorts.
const ownerWindow = 2048

// submit sends a new call, or else queues it.
func (c *caller[I, O]) submit(k *call[I, O]) {
	r := k.route
	switch {
	case c.inOrder:
		r.backlog.join(k, queueKey{})
	case k.op.IsNested:
		r.backlog.join(k, queueKey{urgent: true})
	default:
		r.backlog.join(k, queueKey{tenant: k.op.Work.Tenant})
	}
	if r.backlog.size == 0 {
		if p, token, hasRoom := c.destination(r, k); p != nil && hasRoom {
			c.send(k, p, token)
			return
		}
	}
	r.backlog.push(k)
	c.dispatch(r)
}

// dispatch sends as much of a route's backlog as there is room for. Nested work
// needs no room, as the operations that fill it may be waiting for that work.
func (c *caller[I, O]) dispatch(r *route[I, O]) {
	for r.backlog.size > 0 {
		k := r.backlog.first()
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
		r.backlog.remove(k)
		c.send(k, p, token)
	}
	r.unreachableSince = 0
}

// destination returns the host for a call, if one is in reach, and whether it may go now.
func (c *caller[I, O]) destination(r *route[I, O], k *call[I, O]) (_ *peer[I, O], token uint64, hasRoom bool) {
	if c.table.Partitions != c.partitions {
		return nil, 0, false
	}
	// An ordered route first waits for its calls in flight. They may yet be refused, and later ones would pass them.
	if !r.draining && (r.inFlight == 0 || !c.inOrder) && c.node.leaving.Err() != nil {
		r.draining, r.refused = true, 0
	}
	if c.partitions == 0 {
		p, load := c.leastLoaded(k)
		return p, 0, load < 1 || r.backlog.nested > 0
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
	return p, token, r.inFlight < ownerWindow || r.backlog.nested > 0
}

// leastLoaded returns the host that has the smallest part of its window filled.
func (c *caller[I, O]) leastLoaded(k *call[I, O]) (best *peer[I, O], least float64) {
	members := c.table.Members
	for i := range members {
		m := &members[(uint64(i)+k.header.id)%uint64(len(members))] // so that ties are spread
		p := c.peers[m.Node]
		if p == nil || p.link == nil || p.refusesAll {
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

// failIfUnreachable fails a backlog that has had no host for too long.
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
	for r.backlog.size > 0 {
		k := r.backlog.first()
		r.backlog.remove(k)
		c.finish(k, err)
	}
	r.unreachableSince = 0
}
