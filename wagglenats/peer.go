package wagglenats

import (
	"context"
	"errors"
	"time"
)

// A peer is a caller's end of its link to one host. It is guarded by the caller's lock.
type peer[I, O any] struct {
	caller *caller[I, O]
	node   string
	link   *link // nil until the host has answered
	calls  map[uint64]*call[I, O]

	// These last until the next refresh, so that refused calls are not sent straight back.
	hasRefused bool
	refusesAll bool // even those that a closing host accepts
}

// watch follows the stage's table, from the caller's first use on.
func (c *caller[I, O]) watch() {
	n := c.node
	c.view.listen()
	n.spawn(func() {
		for pause := n.newBackoff(); ; {
			ctx, cancel := context.WithTimeout(n.running, n.tick())
			_, _, err := c.view.fetch(ctx)
			if cancel(); err == nil || !pause.wait(n.running) {
				return
			}
		}
	})
	n.spawn(func() {
		for sleep(n.running, n.tick()) {
			c.refresh()
		}
	})
}

// refresh acts on the latest table, and on the time that has passed.
func (c *caller[I, O]) refresh() {
	c.mu.Lock()
	defer c.unlock()
	now := c.node.now()
	if t := c.view.get(); t != c.table {
		c.table, c.tableSeen, c.dialAfter = t, now, 0
	}
	mayDial := !c.abandoned && now >= c.dialAfter
	for _, m := range c.table.Members {
		if p := c.peers[m.Node]; p != nil {
			p.hasRefused, p.refusesAll = false, false
		} else if mayDial {
			c.dialAfter = now + min(now-c.tableSeen, c.node.config.Lease/2) // so it backs off while the table stands still
			p = &peer[I, O]{caller: c, node: m.Node, calls: map[uint64]*call[I, O]{}}
			c.peers[m.Node] = p
			c.lastID++
			number := c.lastID
			c.node.spawn(func() { p.dial(number) })
		}
	}
	c.dispatchAll()
}

func (c *caller[I, O]) dispatchAll() {
	for i := range c.routes {
		c.dispatch(&c.routes[i])
		c.failIfUnreachable(&c.routes[i])
	}
}

// dial opens the link. No operation is sent before the host has answered, so
// none can reach a host that has forgotten the link and would run it again.
func (p *peer[I, O]) dial(number uint64) {
	c, n := p.caller, p.caller.node
	l, err := newLink(n, p)
	if err != nil {
		p.closed(0)
		return
	}
	ctx, cancel := context.WithTimeout(n.running, 3*n.tick())
	defer cancel()
	request := marshal(&handshake{Node: n.id, Caller: c.id, Number: number, Inbox: l.inbox, Lease: n.config.Lease})
	answer, err := n.conn.RequestWithContext(ctx, n.subject("host", c.name, p.node), request)
	if err != nil {
		l.drop()
		p.closed(0)
		return
	}
	c.mu.Lock()
	defer c.unlock()
	p.link = l
	l.start(string(answer.Data), n.config.Lease)
	c.dispatchAll()
}

// read implements [linkReader].
func (p *peer[I, O]) read(records [][]byte, _ time.Duration) {
	c := p.caller
	c.mu.Lock()
	defer c.unlock()
	c.finished = make([]*call[I, O], 0, len(records))
	var hdr header
	for _, record := range records {
		body := hdr.parse(record)
		k := p.calls[hdr.id]
		if k == nil {
			continue // the link has closed meanwhile
		}
		switch c.detach(k); hdr.kind {
		case done, failed:
			k.answerKind, k.answer = hdr.kind, body
			c.finish(k, nil)
		case refused:
			k.route.refused, p.hasRefused = k.header.token, true
			p.refusesAll = p.refusesAll || p.node == c.node.id || k.header.flags&isReentrant != 0
			c.retry(k)
		default:
			c.finish(k, unknown(errors.New("wagglenats: the host's answer is malformed")))
		}
		c.dispatch(k.route)
	}
}

// closed sends again the calls that the host cannot have read.
func (p *peer[I, O]) closed(maxRead uint64) {
	c := p.caller
	c.mu.Lock()
	defer c.unlock()
	delete(c.peers, p.node)
	for _, k := range p.calls {
		if c.detach(k); k.end <= maxRead {
			c.finish(k, unknown(ErrNodeLost))
		} else {
			c.retry(k)
		}
	}
	c.dispatchAll()
}
