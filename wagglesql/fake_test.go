package wagglesql_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/sqltest"
)

// A fake is a database of one table, which understands these statements:
//
//	insert n s   adds a row
//	select n     returns each s that has that n
//	sleep d      takes that long
//	lock         takes the one lock, until the transaction or statement ends
//
// Transactions are not isolated, and undo nothing.
type fake struct {
	prepareOnly bool // arguments need a prepared statement, as with MySQL
	lock        chan struct{}

	mu    sync.Mutex
	table map[int64][]driver.Value
}

func newFake() *fake { return &fake{lock: make(chan struct{}, 1), table: map[int64][]driver.Value{}} }

func (f *fake) Connect(context.Context) (driver.Conn, error) { return &fakeConn{db: f}, nil }
func (f *fake) Open(string) (driver.Conn, error)             { return &fakeConn{db: f}, nil }
func (f *fake) Driver() driver.Driver                        { return f }

type fakeConn struct {
	driver.Conn  // for the methods without contexts, which nothing calls
	db           *fake
	inTx, locked bool
}

func (c *fakeConn) Close() error                       { return c.Rollback() }
func (c *fakeConn) Ping(context.Context) error         { return nil }
func (c *fakeConn) ResetSession(context.Context) error { return nil }
func (c *fakeConn) Commit() error                      { return c.Rollback() }

func (c *fakeConn) Rollback() error {
	if c.locked {
		<-c.db.lock
	}
	c.inTx, c.locked = false, false
	return nil
}

func (c *fakeConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) {
	c.inTx = true
	return c, nil
}

func (c *fakeConn) CheckNamedValue(arg *driver.NamedValue) error {
	if _, ok := arg.Value.(sqltest.Option); ok {
		return driver.ErrRemoveArgument
	}
	return driver.ErrSkip
}

func (c *fakeConn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	words := strings.Fields(query)
	if words[0] == "nonsense" {
		return nil, errors.New("syntax error")
	}
	return &fakeStmt{conn: c, words: words}, nil
}

func (c *fakeConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	_, err := c.QueryContext(ctx, query, args)
	return driver.RowsAffected(len(args)), err
}

func (c *fakeConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.db.prepareOnly && len(args) > 0 {
		return nil, driver.ErrSkip
	}
	st, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return st.(*fakeStmt).QueryContext(ctx, args)
}

type fakeStmt struct {
	driver.Stmt // for the methods without contexts, which nothing calls
	conn        *fakeConn
	words       []string
}

func (s *fakeStmt) Close() error  { return nil }
func (s *fakeStmt) NumInput() int { return len(s.words) - 1 }

func (s *fakeStmt) ColumnConverter(i int) driver.ValueConverter {
	if i == 0 {
		return driver.DefaultParameterConverter
	}
	return driver.Null{Converter: driver.String}
}

func (s *fakeStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	_, err := s.QueryContext(ctx, args)
	return driver.RowsAffected(len(args)), err
}

func (s *fakeStmt) QueryContext(_ context.Context, args []driver.NamedValue) (driver.Rows, error) {
	c, rows := s.conn, new(fakeRows)
	if len(args) != s.NumInput() {
		return nil, errors.New("wrong number of arguments")
	}
	if s.words[0] == "lock" {
		c.db.lock <- struct{}{}
		if c.locked = true; !c.inTx {
			return rows, c.Rollback()
		}
		return rows, nil
	}
	n, _ := args[0].Value.(int64)
	if s.words[0] == "sleep" {
		time.Sleep(time.Duration(n))
		return rows, nil
	}
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if s.words[0] == "insert" {
		c.db.table[n] = append(c.db.table[n], args[1].Value)
	}
	rows.values = c.db.table[n]
	return rows, nil
}

type fakeRows struct{ values []driver.Value }

func (r *fakeRows) Columns() []string { return []string{"s"} }
func (r *fakeRows) Close() error      { return nil }

func (r *fakeRows) Next(dest []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	dest[0], r.values = r.values[0], r.values[1:]
	return nil
}
