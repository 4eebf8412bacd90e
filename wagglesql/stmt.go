package wagglesql

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
)

// A stmt is a statement as prepared on one handle. On the handle's own connection
// it lasts until database/sql closes it. On a borrowed one it is prepared for that
// use, and closed before the connection goes back. It is never shared.
type stmt struct {
	handle   *handle
	text     string
	owned    *ownedStmt
	borrowed driver.Stmt // not nil while the stmt is in handle.borrowedStmts
}

var _ interface {
	driver.StmtExecContext
	driver.StmtQueryContext
} = (*stmt)(nil)

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	st := &stmt{handle: h, text: query}
	if _, err := st.enter(ctx, nil); err != nil {
		return nil, err
	}
	h.idle()
	return st, nil
}

// enter readies the handle for a call, and returns the driver's statement on the
// connection that it is using.
func (st *stmt) enter(ctx context.Context, args []driver.NamedValue) (driver.Stmt, error) {
	h := st.handle
	switch err := h.enterFor(ctx, st.text, args); {
	case err != nil:
		return nil, err
	case st.owned != nil && st.owned.conn == h.conn:
		return st.owned.inner, nil
	case st.borrowed != nil:
		return st.borrowed, nil
	}
	inner, err := h.conn.prepare(ctx, st.text)
	switch {
	case err != nil:
		h.slot.SetError(err)
		h.idle()
		return nil, err
	case h.conn == h.own:
		st.owned = h.pool.addStmt(h.conn, inner)
	default:
		st.borrowed, h.borrowedStmts = inner, append(h.borrowedStmts, st)
	}
	return inner, nil
}

func (st *stmt) Close() (err error) {
	h := st.handle
	if st.owned != nil {
		err = h.pool.closeStmt(h, st.owned)
	}
	if st.borrowed != nil {
		h.borrowedStmts = slices.DeleteFunc(h.borrowedStmts, func(other *stmt) bool { return other == st })
		err = st.closeBorrowed()
	}
	return err
}

func (st *stmt) closeBorrowed() error {
	inner := st.borrowed
	st.borrowed = nil
	return inner.Close()
}

// NumInput leaves the counting to withArgs.
func (st *stmt) NumInput() int { return -1 }

func (st *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	inner, err := st.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	return st.handle.executed(st.handle.conn.execPrepared(ctx, inner, args))
}

func (st *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	inner, err := st.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	return st.handle.queried(st.handle.conn.queryPrepared(ctx, inner, args))
}

// database/sql never calls Exec or Query where there are forms with a context.

func (st *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (st *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

// addStmt records a statement that c's owner has prepared.
func (p *pool) addStmt(c *conn, inner driver.Stmt) *ownedStmt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.stmts == nil {
		c.stmts = map[*ownedStmt]struct{}{}
	}
	st := &ownedStmt{inner, c}
	c.stmts[st] = struct{}{}
	return st
}

// closeStmt closes a statement of h's. If its connection is lent, that happens
// when the borrower is done.
func (p *pool) closeStmt(h *handle, st *ownedStmt) error {
	c := st.conn
	p.mu.Lock()
	switch _, open := c.stmts[st]; {
	case !open:
		p.mu.Unlock()
		return nil
	case c.closed || c == h.conn: // no other handle can be using c
	case c.owner == h && p.takeOwnLocked(h) != nil:
		defer p.release(c, c.readyFor)
	default:
		c.toClose = append(c.toClose, st)
		p.mu.Unlock()
		return nil
	}
	delete(c.stmts, st)
	p.mu.Unlock()
	return st.inner.Close()
}
