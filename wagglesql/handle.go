package wagglesql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/waggle/waggle/internal/sqlslot"
)

// A handle is what database/sql takes for a connection. database/sql makes one
// call at a time on a handle and on what came from it.
type handle struct {
	*connector
	own      *conn           // the last that it dialled for itself; see pool.isOwner
	checkout context.Context // the one with which database/sql gave it to its caller
	waited   time.Duration   // in the current call, at the gate and in the pool
	isPooled bool            // it is counted in connector.pooled
	use
}

// A use lasts from a handle's first call until database/sql takes the handle back.
type use struct {
	slot          *sqlslot.Slot
	conn          *conn
	borrowedStmts []*stmt

	finished  int  // statements and transactions; only a sql.Conn has several
	arrived   bool // it is counted in supply.callers
	inTx      bool
	kept      bool // the caller is known to keep the connection between calls
	uncounted bool // it is counted in supply.uncounted
	broken    bool // the connection must be closed
}

var (
	_ driver.ConnBeginTx        = (*handle)(nil)
	_ driver.ConnPrepareContext = (*handle)(nil)
	_ driver.ExecerContext      = (*handle)(nil)
	_ driver.QueryerContext     = (*handle)(nil)
	_ driver.NamedValueChecker  = (*handle)(nil)
	_ driver.Pinger             = (*handle)(nil)
	_ driver.SessionResetter    = (*handle)(nil)
	_ driver.Validator          = (*handle)(nil)
)

// enter readies the handle for a call to the driver. Only the first call of a use
// waits, so a refusal always comes before anything is sent.
func (h *handle) enter(ctx context.Context, class func() string, features string) error {
	switch {
	case h.broken:
		return connDoneError{}
	case h.conn == nil:
		return h.acquire(ctx, class, features)
	}
	h.setUncounted(h.kept || h.finished > 0)
	h.slot.Busy()
	return nil
}

func (h *handle) enterFor(ctx context.Context, query string, args []driver.NamedValue) error {
	var class, features string
	if h.conn == nil {
		class, features = h.classes.Statement(query, args)
	}
	return h.enter(ctx, func() string { return class }, features)
}

// acquire waits for a slot, and then takes a connection.
func (h *handle) acquire(ctx context.Context, class func() string, features string) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	h.readSettings()
	h.supply.update(1)
	h.pool.waiting.Add(1)
	h.arrived = true
	defer func() {
		if h.conn == nil {
			h.leave()
		}
		h.pool.endWait(h.waited)
	}()
	start := time.Now()
	if h.slot, err = sqlslot.Take(ctx, h.supply.gate, class, features); err != nil {
		h.waited = time.Since(start)
		return err
	}
	h.pool.admitted.Add(1)
	if h.waited = h.slot.Waited(); h.waited > 0 {
		h.readSettings()
	}
	if h.conn, err = h.pool.take(ctx, h, h.slot); err != nil {
		return err
	}
	h.slot.Connected()
	h.slot.CountIdle(h.supply.countIdle) // only now, as a wait in the pool needs no further slot
	return nil
}

// idle says that the caller is back in its own code, with the connection.
func (h *handle) idle() {
	h.setUncounted(true)
	h.slot.Idle()
}

// keep says that the caller will hold the connection through several calls.
func (h *handle) keep() {
	h.kept = true
	h.setUncounted(true)
	h.supply.update(0)
}

func (h *handle) setUncounted(uncounted bool) {
	switch {
	case uncounted && !h.uncounted:
		h.supply.uncounted.Add(1)
	case h.uncounted && !uncounted:
		h.supply.uncounted.Add(-1)
	}
	h.uncounted = uncounted
}

// finish ends a statement or a transaction.
func (h *handle) finish() {
	if !h.inTx {
		h.finished++
		h.slot.Finished()
	}
	h.idle()
}

// end finishes the use. The connection goes back before the slot, so that the
// slot's next holder finds one.
func (h *handle) end(reusable bool) error {
	defer h.leave()
	for _, st := range h.borrowedStmts {
		_ = st.closeBorrowed() // its sql.Stmt is still open
	}
	if !reusable {
		return h.pool.discard(h.conn, h)
	}
	h.pool.release(h.conn, nil)
	return nil
}

// leave undoes acquire, or as much of it as succeeded.
func (h *handle) leave() {
	h.setUncounted(false)
	if h.arrived {
		h.supply.leave()
	}
	if h.slot != nil {
		if h.finished != 1 {
			h.slot.IgnoreLength()
		}
		h.pool.admitted.Add(-1)
		h.slot.Leave()
	}
	h.use = use{}
}

// ResetSession is called when database/sql gives a pooled handle to a caller. If
// the handle's connection is lent, the one that it gets later is reset then.
func (h *handle) ResetSession(ctx context.Context) error {
	h.checkout = ctx
	h.unpool()
	if isHousekeeping(ctx) {
		return nil
	}
	c := h.pool.takeOwn(h)
	if c == nil {
		return nil
	}
	err := c.reset(ctx)
	if errors.Is(err, driver.ErrBadConn) {
		h.conn = c // for Close, which follows
	} else {
		h.pool.release(c, h)
	}
	return err
}

// IsValid is called whenever database/sql takes a handle back, unless a call has
// returned ErrBadConn. If it returns false, or is not called, Close follows.
func (h *handle) IsValid() bool {
	nested := isHousekeeping(h.checkout)
	h.checkout = nil
	pooled := int(h.pooled.Load())
	idle := h.readSettings().Idle
	if h.conn == nil {
		h.conn = h.pool.takeOwn(h)
	}
	if h.conn != nil {
		reusable := !h.broken && h.conn.valid() && !h.pool.overCap()
		if !reusable && h.conn == h.own {
			return false // database/sql closes its statements first
		}
		_ = h.end(reusable) // database/sql ignores this error too
	}
	if !h.pool.isOwner(h) {
		return false
	}
	// When it wakes its own waiters, database/sql may make a handle too many and pool
	// it. That one must not take this one's place among the idle.
	if !nested && idle > max(pooled, int(h.pooled.Load())) {
		h.dropEmptyHandle()
	}
	h.isPooled = true
	h.pooled.Add(1)
	return true
}

func (h *handle) unpool() {
	if h.isPooled {
		h.isPooled = false
		h.pooled.Add(-1)
	}
}

func (h *handle) Close() (err error) {
	sound := h.isPooled
	h.unpool()
	if h.conn != nil {
		err = h.end(false)
	}
	if ownErr := h.pool.disown(h, sound); ownErr != nil {
		return ownErr
	}
	return err
}

// CheckNamedValue leaves the checking to withArgs.
func (h *handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) Ping(ctx context.Context) error {
	if err := h.enterFor(ctx, "ping", nil); err != nil {
		return err
	}
	_, err := h.executed(nil, h.conn.ping(ctx))
	return err
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := h.enterFor(ctx, query, args); err != nil {
		return nil, err
	}
	return h.executed(h.conn.exec(ctx, query, args))
}

// executed takes the outcome of a call that leaves no rows open.
func (h *handle) executed(result driver.Result, err error) (driver.Result, error) {
	// After ErrSkip, database/sql prepares the statement on this same handle.
	if !errors.Is(err, driver.ErrSkip) {
		h.slot.SetError(err)
		h.finish()
	}
	return result, err
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := h.enterFor(ctx, query, args); err != nil {
		return nil, err
	}
	return h.queried(h.conn.query(ctx, query, args))
}

func (h *handle) queried(inner driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		_, err = h.executed(nil, err)
		return nil, err
	}
	h.idle()
	return wrapRows(inner, h), nil
}

// A checkoutContext is a call's context, with the values of the one that took the
// handle from database/sql. They differ for a sql.Conn, and a driver expects the
// latter when it dials or resets.
type checkoutContext struct {
	context.Context
	checkout context.Context
}

func (c checkoutContext) Value(key any) any {
	if c.checkout != nil {
		if value := c.checkout.Value(key); value != nil {
			return value
		}
	}
	return c.Context.Value(key)
}

// A connDoneError answers a sql.Conn that database/sql would already have closed.
// It also matches ErrBadConn, which makes database/sql close it now.
type connDoneError struct{}

func (connDoneError) Error() string   { return sql.ErrConnDone.Error() }
func (connDoneError) Unwrap() []error { return []error{sql.ErrConnDone, driver.ErrBadConn} }
