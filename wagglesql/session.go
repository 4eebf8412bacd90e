package wagglesql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// A session is a real connection. Its methods call whichever of the optional
// interfaces its driver has, as database/sql would.
type session struct {
	conn driver.Conn
	born time.Time

	prepared map[*statement]driver.Stmt // those that no handle is using
	swept    uint64                     // statements.retired when prepared was last swept
}

// reset reports whether a session that has been used before can be used again.
func (s *session) reset(ctx context.Context) bool {
	c, ok := s.conn.(driver.SessionResetter)
	return !ok || !errors.Is(c.ResetSession(ctx), driver.ErrBadConn)
}

func (s *session) valid() bool {
	c, ok := s.conn.(driver.Validator)
	return !ok || c.IsValid()
}

// survivesCancel reports whether the session may be kept after a cancelled transaction.
func (s *session) survivesCancel() bool {
	_, resets := s.conn.(driver.SessionResetter)
	_, validates := s.conn.(driver.Validator)
	return resets && validates
}

func (s *session) close() error {
	for _, stmt := range s.prepared {
		_ = stmt.Close() // what matters is that the connection closes
	}
	return s.conn.Close()
}

func (s *session) ping(ctx context.Context) error {
	if c, ok := s.conn.(driver.Pinger); ok {
		return c.Ping(ctx)
	}
	return nil
}

func (s *session) prepare(ctx context.Context, query string) (driver.Stmt, error) {
	if c, ok := s.conn.(driver.ConnPrepareContext); ok {
		return c.PrepareContext(ctx, query)
	}
	return s.conn.Prepare(query)
}

func (s *session) begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	switch c, ok := s.conn.(driver.ConnBeginTx); {
	case ok:
		return c.BeginTx(ctx, opts)
	case sql.IsolationLevel(opts.Isolation) != sql.LevelDefault:
		return nil, errors.New("sql: driver does not support non-default isolation level")
	case opts.ReadOnly:
		return nil, errors.New("sql: driver does not support read-only transactions")
	}
	return s.conn.Begin() //nolint:staticcheck // all that this driver has
}

func (s *session) exec(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch c := s.conn.(type) {
	case driver.ExecerContext:
		return withArgs(s.conn, nil, args, func(args []driver.NamedValue) (driver.Result, error) { return c.ExecContext(ctx, query, args) })
	case driver.Execer: //nolint:staticcheck // all that this driver has
		return withValues(ctx, s.conn, nil, args, func(values []driver.Value) (driver.Result, error) { return c.Exec(query, values) })
	}
	return nil, driver.ErrSkip
}

func (s *session) query(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch c := s.conn.(type) {
	case driver.QueryerContext:
		return withArgs(s.conn, nil, args, func(args []driver.NamedValue) (driver.Rows, error) { return c.QueryContext(ctx, query, args) })
	case driver.Queryer: //nolint:staticcheck // all that this driver has
		return withValues(ctx, s.conn, nil, args, func(values []driver.Value) (driver.Rows, error) { return c.Query(query, values) })
	}
	return nil, driver.ErrSkip
}

func (s *session) execPrepared(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if c, ok := stmt.(driver.StmtExecContext); ok {
		return withArgs(s.conn, stmt, args, func(args []driver.NamedValue) (driver.Result, error) { return c.ExecContext(ctx, args) })
	}
	return withValues(ctx, s.conn, stmt, args, stmt.Exec) //nolint:staticcheck // all that this driver has
}

func (s *session) queryPrepared(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if c, ok := stmt.(driver.StmtQueryContext); ok {
		return withArgs(s.conn, stmt, args, func(args []driver.NamedValue) (driver.Rows, error) { return c.QueryContext(ctx, args) })
	}
	return withValues(ctx, s.conn, stmt, args, stmt.Query) //nolint:staticcheck // all that this driver has
}
