package proxy

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

const sweepEvery = time.Second

// A pool keeps the idle HTTP/1 connections to one upstream.
type pool struct {
	dial func(context.Context) (net.Conn, error)

	mu      sync.Mutex
	idle    []*conn     // the longest idle first
	sweeper *time.Timer // set while any may be idle
	closed  bool
}

// take returns the connection that was used last, or nil.
func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		c.Close()
		return
	}
	c.idle = 0
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(sweepEvery, p.sweep)
	}
}

// sweep closes what has been idle too long, so that put need read no clock, and
// what the upstream has closed, which may be waiting for that.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		usable := false
		if c.idle += sweepEvery; c.idle <= idleTimeout {
			_ = c.raw.Control(func(fd uintptr) { usable = isQuiet(fd) }) // if that fails, it is not
		}
		if !usable {
			c.Close()
		}
		return !usable
	})
	if len(p.idle) == 0 {
		p.sweeper = nil
	} else {
		p.sweeper.Reset(sweepEvery)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.Close()
	}
	p.idle, p.closed = nil, true
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
}
