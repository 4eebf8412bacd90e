package sqltest

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"runtime"
	"time"
)

// A conn is a recorded connection in the Minimal style. The other styles embed it.
type conn struct {
	recorder *Recorder
	inner    driver.Conn
	id       int
	born     time.Time

	// The recorder's mutex guards the rest.
	caller       int // for whom it was last dialled or reset
	fault        Fault
	busy, closed bool
	stmts        int
	held         int // open transactions and rows
}

// do logs a call and makes it.
func (c *conn) do(what string, call func() error) error {
	c.update(func() {
		c.recorder.log = append(c.recorder.log, fmt.Sprintf("conn %d: %s", c.id, what))
		c.forbid(c.busy, what, "during another call")
		c.forbid(c.closed, what, "after Close")
		c.busy = true
	})
	defer c.update(func() { c.busy = false })
	runtime.Gosched() // so that a concurrent call is likely to be seen
	return call()
}

// send is do for a call that would go to the server on a caller's behalf.
func (c *conn) send(ctx context.Context, what string, call func(context.Context) error) error {
	caller, r := callerOf(ctx), c.recorder
	c.update(func() {
		r.oldest = max(r.oldest, time.Since(c.born))
		if caller == 0 {
			return
		}
		c.forbid(c.caller != 0 && c.caller != caller, what, "without a reset for its caller")
		c.forbid(r.served[caller] != nil && r.served[caller] != c && r.served[caller].fault == 0, what, "though its caller began elsewhere")
		if r.served == nil {
			r.served = map[int]*conn{}
		}
		r.served[caller] = c
	})
	return c.do(fmt.Sprint(what, " for ", caller), func() error {
		if c.has(FailCalls) {
			return driver.ErrBadConn
		}
		return call(context.WithoutCancel(ctx))
	})
}

func (c *conn) update(f func()) {
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	f()
}

func (c *conn) forbid(broken bool, what, why string) {
	if broken {
		c.recorder.violations = append(c.recorder.violations, fmt.Sprintf("conn %d: %s %s", c.id, what, why))
	}
}

func (c *conn) has(fault Fault) (has bool) {
	c.update(func() { has = c.fault == fault || c.fault == FailCalls })
	return has
}

func (c *conn) Close() error {
	defer c.update(func() {
		c.closed = true
		c.recorder.open--
	})
	return c.do("Close", c.inner.Close)
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	st, err := c.prepare(context.Background(), query)
	if err != nil {
		return nil, err
	}
	return st, nil
}

func (c *conn) prepare(ctx context.Context, query string) (*stmt, error) {
	st := &stmt{conn: c, query: query}
	return st, c.send(ctx, "Prepare "+query, func(ctx context.Context) (err error) {
		if st.inner, err = c.inner.(driver.ConnPrepareContext).PrepareContext(ctx, query); err == nil {
			c.update(func() { c.stmts++ })
		}
		return err
	})
}

func (c *conn) Begin() (driver.Tx, error) { return c.begin(context.Background(), driver.TxOptions{}) }

func (c *conn) begin(ctx context.Context, opts driver.TxOptions) (result driver.Tx, _ error) {
	err := c.send(ctx, fmt.Sprint("Begin ", opts), func(ctx context.Context) error {
		inner, err := c.inner.(driver.ConnBeginTx).BeginTx(ctx, opts)
		if err == nil {
			result = tx{c, inner}
			c.update(func() { c.held++ })
		}
		return err
	})
	return result, err
}

func (c *conn) exec(ctx context.Context, what string, args []driver.NamedValue, f func(context.Context) (driver.Result, error)) (result driver.Result, _ error) {
	err := c.send(ctx, fmt.Sprintf("%s %#v", what, args), func(ctx context.Context) (err error) {
		result, err = f(ctx)
		return err
	})
	return result, err
}

func (c *conn) query(ctx context.Context, what string, args []driver.NamedValue, f func(context.Context) (driver.Rows, error)) (result driver.Rows, _ error) {
	err := c.send(ctx, fmt.Sprintf("%s %#v", what, args), func(ctx context.Context) error {
		inner, err := f(ctx)
		if err == nil {
			result = rows{inner, c}
			c.update(func() { c.held++ })
		}
		return err
	})
	return result, err
}

type legacyConn struct{ *conn }

func (c legacyConn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return contextConn(c).ExecContext(context.Background(), query, named(args))
}

func (c legacyConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return contextConn(c).QueryContext(context.Background(), query, named(args))
}

func named(values []driver.Value) (args []driver.NamedValue) {
	for i, value := range values {
		args = append(args, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	return args
}

type contextConn struct{ *conn }

func (c contextConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	st, err := c.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	if columns, ok := st.inner.(driver.ColumnConverter); ok { //nolint:staticcheck // drivers still have it
		return convertingStmt{contextStmt{st}, columns}, nil
	}
	return contextStmt{st}, nil
}

func (c contextConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return c.begin(ctx, opts)
}

func (c contextConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, "Exec "+query, args, func(ctx context.Context) (driver.Result, error) {
		return c.inner.(driver.ExecerContext).ExecContext(ctx, query, args)
	})
}

func (c contextConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, "Query "+query, args, func(ctx context.Context) (driver.Rows, error) {
		return c.inner.(driver.QueryerContext).QueryContext(ctx, query, args)
	})
}

func (c contextConn) Ping(ctx context.Context) error {
	return c.send(ctx, "Ping", c.inner.(driver.Pinger).Ping)
}

func (c contextConn) CheckNamedValue(arg *driver.NamedValue) error { return c.check(arg, c.inner) }

// check gives arg to the first of the driver's objects that checks arguments.
func (c *conn) check(arg *driver.NamedValue, checkers ...io.Closer) error {
	return c.do(fmt.Sprintf("CheckNamedValue %#v", *arg), func() error {
		for _, checker := range checkers {
			if checker, ok := checker.(driver.NamedValueChecker); ok {
				return checker.CheckNamedValue(arg)
			}
		}
		return driver.ErrSkip
	})
}

func (c contextConn) ResetSession(ctx context.Context) error {
	c.update(func() {
		c.caller = callerOf(ctx)
		c.forbid(c.held > 0, "ResetSession", "with a transaction or rows open")
	})
	return c.do(fmt.Sprint("ResetSession for ", callerOf(ctx)), func() error {
		if c.has(FailReset) {
			return driver.ErrBadConn
		}
		return c.inner.(driver.SessionResetter).ResetSession(context.WithoutCancel(ctx))
	})
}

type validatingConn struct{ contextConn }

func (c validatingConn) IsValid() bool {
	return nil == c.do("IsValid", func() error {
		if inner, ok := c.inner.(driver.Validator); c.has(FailValidation) || ok && !inner.IsValid() {
			return driver.ErrBadConn
		}
		return nil
	})
}

type tx struct {
	conn  *conn
	inner driver.Tx
}

func (t tx) Commit() error   { return t.conn.end("Commit", t.inner.Commit) }
func (t tx) Rollback() error { return t.conn.end("Rollback", t.inner.Rollback) }

func (c *conn) end(what string, call func() error) error {
	defer c.update(func() { c.held-- })
	return c.do(what, call)
}

type rows struct {
	driver.Rows
	conn *conn
}

func (r rows) Close() error { return r.conn.end("Rows.Close", r.Rows.Close) }

func (r rows) Next(dest []driver.Value) error {
	return r.conn.do("Rows.Next", func() error { return r.Rows.Next(dest) })
}

type stmt struct {
	conn   *conn
	inner  driver.Stmt
	query  string
	closed bool
}

// describe names a call for the log, and checks that the statement is open.
func (s *stmt) describe(what string) string {
	s.conn.update(func() { s.conn.forbid(s.closed, what, "on a closed statement") })
	return what + " " + s.query
}

func (s *stmt) Close() error {
	defer s.conn.update(func() {
		s.closed = true
		s.conn.stmts--
	})
	return s.conn.do(s.describe("Stmt.Close"), s.inner.Close)
}

func (s *stmt) NumInput() int { return s.inner.NumInput() }

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return contextStmt{s}.ExecContext(context.Background(), named(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return contextStmt{s}.QueryContext(context.Background(), named(args))
}

type contextStmt struct{ *stmt }

func (s contextStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.describe("Stmt.Exec"), args, func(ctx context.Context) (driver.Result, error) {
		return s.inner.(driver.StmtExecContext).ExecContext(ctx, args)
	})
}

func (s contextStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, s.describe("Stmt.Query"), args, func(ctx context.Context) (driver.Rows, error) {
		return s.inner.(driver.StmtQueryContext).QueryContext(ctx, args)
	})
}

func (s contextStmt) CheckNamedValue(arg *driver.NamedValue) error {
	return s.conn.check(arg, s.inner, s.conn.inner)
}

type convertingStmt struct {
	contextStmt
	columns driver.ColumnConverter //nolint:staticcheck // drivers still have it
}

func (s convertingStmt) ColumnConverter(i int) driver.ValueConverter {
	return s.columns.ColumnConverter(i)
}
