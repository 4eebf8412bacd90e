package wagglesql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// A conn is a real connection. Its methods call whichever of the optional
// interfaces its driver has, as database/sql would.
type conn struct {
	inner driver.Conn

	// The pool's mutex guards the rest.
	owner    *handle // nil if it is an orphan
	readyFor *handle // the handle that may use it without a reset
	inUse    bool
	closed   bool
	stmts    map[*ownedStmt]struct{} // the owner's, until they are closed in the driver
	toClose  []*ownedStmt            // those that the owner closed while another handle was using it

	expiries   int64     // DBStats.MaxLifetimeClosed when it was last released
	orphanedAt time.Time // when it lost its owner
	kept       bool      // it is an orphan that waits for a new owner
}

// An ownedStmt is a driver's statement that a handle prepared on its own conn.
type ownedStmt struct {
	inner driver.Stmt
	conn  *conn
}

func (c *conn) reset(ctx context.Context) error {
	if inner, ok := c.inner.(driver.SessionResetter); ok {
		return inner.ResetSession(ctx)
	}
	return nil
}

func (c *conn) valid() bool {
	inner, ok := c.inner.(driver.Validator)
	return !ok || inner.IsValid()
}

// survivesCancel reports whether database/sql would keep the connection after a
// cancelled transaction. It cannot tell for itself, as a handle has both methods.
func (c *conn) survivesCancel() bool {
	_, resets := c.inner.(driver.SessionResetter)
	_, validates := c.inner.(driver.Validator)
	return resets && validates
}

func (c *conn) ping(ctx context.Context) error {
	if inner, ok := c.inner.(driver.Pinger); ok {
		return inner.Ping(ctx)
	}
	return nil
}

func (c *conn) prepare(ctx context.Context, query string) (driver.Stmt, error) {
	if inner, ok := c.inner.(driver.ConnPrepareContext); ok {
		return inner.PrepareContext(ctx, query)
	}
	stmt, err := c.inner.Prepare(query)
	if err == nil && ctx.Err() != nil {
		_ = stmt.Close() // the context's error comes first
		return nil, ctx.Err()
	}
	return stmt, err
}

func (c *conn) begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	switch inner, ok := c.inner.(driver.ConnBeginTx); {
	case ok:
		return inner.BeginTx(ctx, opts)
	case sql.IsolationLevel(opts.Isolation) != sql.LevelDefault:
		return nil, errors.New("sql: driver does not support non-default isolation level")
	case opts.ReadOnly:
		return nil, errors.New("sql: driver does not support read-only transactions")
	}
	tx, err := c.inner.Begin() //nolint:staticcheck // all that this driver has
	if err == nil && ctx.Err() != nil {
		_ = tx.Rollback() // the context's error comes first
		return nil, ctx.Err()
	}
	return tx, err
}

func (c *conn) exec(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch inner := c.inner.(type) {
	case driver.ExecerContext:
		return withArgs(c.inner, nil, args, func(args []driver.NamedValue) (driver.Result, error) { return inner.ExecContext(ctx, query, args) })
	case driver.Execer: //nolint:staticcheck // all that this driver has
		return withValues(ctx, c.inner, nil, args, func(values []driver.Value) (driver.Result, error) { return inner.Exec(query, values) })
	}
	return nil, driver.ErrSkip
}

func (c *conn) query(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch inner := c.inner.(type) {
	case driver.QueryerContext:
		return withArgs(c.inner, nil, args, func(args []driver.NamedValue) (driver.Rows, error) { return inner.QueryContext(ctx, query, args) })
	case driver.Queryer: //nolint:staticcheck // all that this driver has
		return withValues(ctx, c.inner, nil, args, func(values []driver.Value) (driver.Rows, error) { return inner.Query(query, values) })
	}
	return nil, driver.ErrSkip
}

func (c *conn) execPrepared(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if inner, ok := stmt.(driver.StmtExecContext); ok {
		return withArgs(c.inner, stmt, args, func(args []driver.NamedValue) (driver.Result, error) { return inner.ExecContext(ctx, args) })
	}
	return withValues(ctx, c.inner, stmt, args, stmt.Exec) //nolint:staticcheck // all that this driver has
}

func (c *conn) queryPrepared(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if inner, ok := stmt.(driver.StmtQueryContext); ok {
		return withArgs(c.inner, stmt, args, func(args []driver.NamedValue) (driver.Rows, error) { return inner.QueryContext(ctx, args) })
	}
	return withValues(ctx, c.inner, stmt, args, stmt.Query) //nolint:staticcheck // all that this driver has
}
