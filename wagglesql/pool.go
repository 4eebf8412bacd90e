package wagglesql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlslot"
)

const (
	// orphanTime is how long a connection goes on serving waiters after database/sql
	// has closed its owner. database/sql cannot see those waiters, so it closes handles
	// as surplus that it would have passed to them. Nothing checks an orphan's lifetime,
	// so the time is as short as the interval of database/sql's own checks.
	orphanTime = time.Second
	// longestStall bounds a wait in the pool during which no connection comes back.
	longestStall = 30 * time.Second
)

// errClosed has the text of database/sql's own error, which is not exported.
var errClosed = errors.New("sql: database is closed")

// A pool lends real connections among the handles of one sql.DB. It has no
// settings: a connection closes when its owner does.
type pool struct {
	source driver.Connector
	supply *supply

	waiting      atomic.Int64 // callers that have asked for a connection and have none yet
	admitted     atomic.Int64 // callers that hold a slot
	expiries     atomic.Int64 // the latest DBStats.MaxLifetimeClosed
	waitCount    atomic.Int64
	waitDuration atomic.Int64

	// mu is never held around a call to the driver or to database/sql.
	mu      sync.Mutex
	open    int     // connections that are free, in use, being dialled or being closed
	free    []*conn // those with an owner, the most recently used last
	orphans []*conn // the other free ones
	queue   []chan struct{}
	freed   uint64 // how often a connection has been released or closed
	closed  bool
	woken   time.Time // when callers who waited inside database/sql were last let out
}

// dialIfRoom gives a new handle a connection of its own, unless the pool is full.
func (p *pool) dialIfRoom(ctx context.Context, h *handle) error {
	p.mu.Lock()
	if p.open >= p.supply.size() || len(p.queue) > 0 {
		p.mu.Unlock()
		return nil
	}
	p.open++
	p.mu.Unlock()
	c, err := p.dial(ctx, h)
	if err == nil {
		p.release(c, h)
	}
	return err
}

// dial makes a connection that is already counted in open, and returns it in use.
// It belongs to h unless h has one.
func (p *pool) dial(ctx context.Context, h *handle) (c *conn, _ error) {
	defer func() {
		if c == nil {
			p.uncount()
		}
	}()
	inner, err := p.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c = &conn{inner: inner, inUse: true, expiries: p.expiries.Load(), orphanedAt: time.Now()}
	if !p.isOwner(h) {
		h.own, c.owner = c, h
	}
	return c, nil
}

// isOwner reports whether h has a connection of its own, though it may be lent.
func (p *pool) isOwner(h *handle) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return h.own != nil && h.own.owner == h
}

// takeOwn returns h's own connection if that is free, and otherwise nil.
func (p *pool) takeOwn(h *handle) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.takeOwnLocked(h)
}

func (p *pool) takeOwnLocked(h *handle) *conn {
	c := h.own
	if c == nil || c.inUse {
		return nil
	}
	last := len(p.free) - 1
	for p.free[last] != c {
		last--
	}
	return takeFrom(&p.free, last)
}

func takeFrom(list *[]*conn, i int) *conn {
	c := (*list)[i]
	*list, c.inUse = slices.Delete(*list, i, i+1), true
	return c
}

// take returns a connection that is ready for h, which holds slot.
func (p *pool) take(ctx context.Context, h *handle, slot *sqlslot.Slot) (*conn, error) {
	for {
		// A driver may answer an ended context by giving up a sound connection.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p.mu.Lock()
		c, err := p.reserveLocked(ctx, h, slot)
		ready, stale := c != nil && c.readyFor == h, c != nil && p.isStaleLocked(c)
		p.mu.Unlock()
		switch {
		case err != nil:
			return nil, err
		case c == nil:
			return p.dial(checkoutContext{ctx, h.checkout}, h)
		case !stale && (ready || !errors.Is(c.reset(checkoutContext{ctx, h.checkout}), driver.ErrBadConn)):
			return c, nil
		}
		_ = p.discard(c, nil) // the caller has not used it
	}
}

// reserveLocked takes a free connection, or returns nil having made room for a
// dial. It unlocks the pool while it waits.
//
// The gate admits no more callers than there are connections, so a wait is brief:
// one is being dialled, reset or closed. It is longer only if the cap was lowered,
// or if pools share the gate. Waiters keep the order in which they were admitted.
func (p *pool) reserveLocked(ctx context.Context, h *handle, slot *sqlslot.Slot) (*conn, error) {
	if len(p.queue) == 0 {
		if c, ok, err := p.tryReserveLocked(h); ok {
			return c, err
		}
	}
	turn, start, stall := make(chan struct{}, 1), time.Now(), time.NewTicker(longestStall)
	p.queue = append(p.queue, turn)
	defer func() {
		stall.Stop()
		p.queue = slices.DeleteFunc(p.queue, func(other chan struct{}) bool { return other == turn })
		p.notifyLocked()
		h.waited += time.Since(start)
	}()
	for freed := p.freed; ; {
		p.mu.Unlock()
		slot.Idle()
		ticked := false
		select {
		case <-turn:
		case <-ctx.Done():
		case <-stall.C:
			ticked = true
		}
		slot.Busy()
		err := ctx.Err()
		p.mu.Lock()
		if err != nil {
			return nil, err
		}
		if p.queue[0] == turn {
			if c, ok, err := p.tryReserveLocked(h); ok {
				return c, err
			}
		}
		if ticked && freed == p.freed {
			return nil, fmt.Errorf("%w (every connection is held: %s)", &waggle.OverloadError{Reason: waggle.ErrStalled}, sqlslot.LikelyCause)
		} else if ticked {
			freed = p.freed
		}
	}
}

func (p *pool) tryReserveLocked(h *handle) (_ *conn, ok bool, _ error) {
	if c := p.takeOwnLocked(h); c != nil {
		return c, true, nil
	}
	switch {
	case p.closed:
		return nil, true, errClosed
	case len(p.orphans) > 0:
		c := takeFrom(&p.orphans, 0)
		if c.kept && !p.isStaleLocked(c) && (h.own == nil || h.own.owner != h) {
			h.own, c.owner, c.kept = c, h, false
		}
		return c, true, nil
	case len(p.free) > 0:
		// The oldest is the least likely to be wanted by its owner soon.
		return takeFrom(&p.free, 0), true, nil
	// Above the default size, there is no need to dial if a connection is about to be free.
	case p.open < p.supply.size(), p.supply.bound() == 0 && p.open < int(p.admitted.Load()):
		p.open++
		return nil, true, nil
	}
	return nil, false, nil
}

// isStaleLocked reports whether c is an orphan that must serve nobody else.
func (p *pool) isStaleLocked(c *conn) bool {
	// If database/sql has closed a handle for its age, it may have been c's owner.
	return c.owner == nil && (c.expiries != p.expiries.Load() || !c.kept && time.Since(c.orphanedAt) >= orphanTime)
}

// release makes a connection free. If readyFor is not nil, that handle may use it
// without a reset. Any other must reset it, since drivers set up a session there
// from the caller's context.
func (p *pool) release(c *conn, readyFor *handle) {
	p.mu.Lock()
	for len(c.toClose) > 0 {
		st := c.toClose[0]
		c.toClose = c.toClose[1:]
		delete(c.stmts, st)
		p.mu.Unlock()
		_ = st.inner.Close() // its sql.Stmt has already reported success
		p.mu.Lock()
	}
	if c.owner == nil && !p.needsLocked(c) {
		p.mu.Unlock()
		_ = p.discard(c, nil) // its owner has already reported success
		return
	}
	defer p.mu.Unlock()
	c.inUse, c.readyFor = false, readyFor
	if c.owner == nil {
		p.orphans = append(p.orphans, c)
	} else {
		p.free, c.expiries = append(p.free, c), p.expiries.Load()
	}
	p.freed++
	p.notifyLocked()
}

// discard closes a connection that is in use by the given handle, which may be nil.
func (p *pool) discard(c *conn, by *handle) error {
	defer p.uncount()
	p.mu.Lock()
	stmts := c.toClose
	if by == nil || c.owner != by {
		// database/sql closes statements before their connection, but it does not know of this.
		stmts, c.stmts = slices.Collect(maps.Keys(c.stmts)), nil
	}
	c.owner, c.toClose, c.closed = nil, nil, true
	p.mu.Unlock()
	for _, st := range stmts {
		_ = st.inner.Close() // what matters is that the connection closes
	}
	return c.inner.Close()
}

func (p *pool) uncount() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	p.freed++
	p.notifyLocked()
}

// disown closes the connection of a handle that is closing, or leaves it as an
// orphan if it is lent or callers are waiting. If sound, database/sql was told that it may keep the handle.
func (p *pool) disown(h *handle, sound bool) error {
	p.mu.Lock()
	if h.own == nil || h.own.owner != h {
		p.mu.Unlock()
		return nil
	}
	// When it wakes its own waiters, database/sql may pool an empty handle, and close this
	// one as surplus. A pool's only connection must outlast that: it may be an in-memory database.
	h.own.kept = sound && p.supply.bound() == 1 && p.open == 1 && time.Since(p.woken) < orphanTime
	c := p.takeOwnLocked(h)
	if c != nil && !p.needsLocked(c) {
		p.mu.Unlock()
		return p.discard(c, h)
	}
	defer p.mu.Unlock()
	h.own.owner, h.own.readyFor, h.own.orphanedAt = nil, nil, time.Now()
	if c != nil {
		c.inUse, p.orphans = false, append(p.orphans, c)
	}
	return nil
}

// needsLocked reports whether a connection with no owner should stay open.
func (p *pool) needsLocked(c *conn) bool { return !p.closed && (c.kept || p.waiting.Load() > 0) }

// noteWoken is called before database/sql lets out the callers who wait inside it.
func (p *pool) noteWoken() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.woken = time.Now()
}

// endWait counts out a caller that was counted in waiting.
func (p *pool) endWait(waited time.Duration) {
	if waited > 0 {
		p.waitCount.Add(1)
		p.waitDuration.Add(int64(waited))
	}
	if p.waiting.Add(-1) == 0 {
		_ = p.closeOrphans() // their owners have already reported success
	}
}

func (p *pool) closeOrphans() (err error) {
	p.mu.Lock()
	var orphans []*conn
	p.orphans = slices.DeleteFunc(p.orphans, func(c *conn) bool {
		if c.inUse = !c.kept || p.closed; c.inUse {
			orphans = append(orphans, c)
		}
		return c.inUse
	})
	p.mu.Unlock()
	for _, c := range orphans {
		err = errors.Join(err, p.discard(c, nil))
	}
	return err
}

// close ends lending. The connections that have owners close with them.
func (p *pool) close() error {
	p.mu.Lock()
	p.closed = true
	p.notifyLocked()
	p.mu.Unlock()
	return p.closeOrphans()
}

// notify has the first waiter look again.
func (p *pool) notify() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyLocked()
}

func (p *pool) notifyLocked() {
	if len(p.queue) > 0 {
		select {
		case p.queue[0] <- struct{}{}:
		default:
		}
	}
}

// overCap reports whether more connections are open than a lowered cap allows.
func (p *pool) overCap() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	bound := p.supply.bound()
	return bound > 0 && p.open > bound
}

// count returns the open connections, and those of them that no caller has.
func (p *pool) count() (open, idle int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.free {
		if c.readyFor == nil {
			idle++
		}
	}
	return p.open, idle + len(p.orphans)
}
