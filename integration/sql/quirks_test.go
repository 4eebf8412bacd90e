package sql_test

import (
	"context"
	"database/sql/driver"
	"io"
)

// quirky is SQLite behind the optional interfaces that neither it nor pgx has,
// but other drivers do.
type quirky struct{ driver.Connector }

type (
	quirkyConn struct{ driver.Conn }
	quirkyStmt struct{ driver.Stmt }
	twoSets    struct {
		driver.Rows
		second bool
	}

	// An option is an argument for the driver, not for the statement.
	option struct{}
)

func (q quirky) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := q.Connector.Connect(ctx)
	return quirkyConn{conn}, err
}

func (quirkyConn) CheckNamedValue(arg *driver.NamedValue) error {
	if arg.Value == (option{}) {
		return driver.ErrRemoveArgument
	}
	return driver.ErrSkip
}

// Exec and Query leave statements with arguments to Prepare, as MySQL's driver does.

func (c quirkyConn) Exec(query string, args []driver.Value) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return c.Conn.(driver.ExecerContext).ExecContext(context.Background(), query, nil)
}

func (c quirkyConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	rows, err := c.Conn.(driver.QueryerContext).QueryContext(context.Background(), query, nil)
	return &twoSets{Rows: rows}, err
}

func (c quirkyConn) Prepare(query string) (driver.Stmt, error) {
	stmt, err := c.Conn.Prepare(query)
	return quirkyStmt{stmt}, err
}

func (quirkyStmt) NumInput() int { return 2 }

func (quirkyStmt) ColumnConverter(i int) driver.ValueConverter {
	return []driver.ValueConverter{driver.Int32, driver.NotNull{Converter: driver.String}}[i]
}

func (r *twoSets) HasNextResultSet() bool { return !r.second }

func (r *twoSets) NextResultSet() error {
	if r.second {
		return io.EOF
	}
	r.second = true
	return nil
}
