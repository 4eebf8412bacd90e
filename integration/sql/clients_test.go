package sql_test

// The tests that use this file hold both adapters to the same promises, on a real PostgreSQL.

import (
	"cmp"
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

type rows interface {
	Next() bool
	Scan(...any) error
	Err() error
}

type execFunc func(ctx context.Context, statement string, args ...any) error

// A client is either adapter, with its gate.
type client struct {
	*waggle.Gate
	url   string
	dials atomic.Int64
	exec  execFunc
	query func(ctx context.Context, statement string) (_ rows, closeRows func(), _ error)
	begin func(ctx context.Context) (_ execFunc, commit func() error, _ error)
}

// forBoth runs a test with each adapter. A maxConns of zero sets no cap of the user's.
func forBoth(t *testing.T, config waggle.Config, maxConns int, test func(*testing.T, *client)) {
	for name, open := range map[string]func(*testing.T, *client, int){"wagglesql": openSQL, "wagglepgx": openPGX} {
		t.Run(name, func(t *testing.T) {
			c := &client{Gate: waggle.NewGate(config), url: pgtest.Database(t)}
			open(t, c, maxConns)
			test(t, c)
			eventually(t, "every slot to be free", func() bool { s := c.Stats(); return s.Running+s.Waiting == 0 })
		})
	}
}

func (c *client) countDial(context.Context, *pgx.Conn) error {
	c.dials.Add(1)
	return nil
}

func openSQL(t *testing.T, c *client, maxConns int) {
	config, err := pgx.ParseConfig(c.url)
	check(t, err)
	db := wagglesql.OpenDB(c.Gate, stdlib.GetConnector(*config, stdlib.OptionAfterConnect(c.countDial)))
	t.Cleanup(func() { check(t, db.Close()) })
	db.SetMaxOpenConns(maxConns)
	db.SetMaxIdleConns(cmp.Or(maxConns, 32)) // as pgxpool keeps them all

	execOn := func(exec func(context.Context, string, ...any) (sql.Result, error)) execFunc {
		return func(ctx context.Context, statement string, args ...any) error {
			_, err := exec(ctx, statement, args...)
			return err
		}
	}
	c.exec = execOn(db.ExecContext)
	c.query = func(ctx context.Context, statement string) (rows, func(), error) {
		r, err := db.QueryContext(ctx, statement) //nolint:rowserrcheck // the caller checks
		return r, func() { r.Close() }, err
	}
	c.begin = func(ctx context.Context) (execFunc, func() error, error) {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return nil, nil, err
		}
		return execOn(tx.ExecContext), tx.Commit, nil
	}
}

func openPGX(t *testing.T, c *client, maxConns int) {
	config, err := pgxpool.ParseConfig(c.url)
	check(t, err)
	config.MaxConns, config.AfterConnect = int32(cmp.Or(maxConns, 32)), c.countDial
	pool, err := wagglepgx.NewWithConfig(t.Context(), c.Gate, config)
	check(t, err)
	t.Cleanup(func() {
		if !t.Failed() { // Close would wait for what the test left open
			pool.Close()
		}
	})

	execOn := func(exec func(context.Context, string, ...any) (pgconn.CommandTag, error)) execFunc {
		return func(ctx context.Context, statement string, args ...any) error {
			_, err := exec(ctx, statement, args...)
			return err
		}
	}
	c.exec = execOn(pool.Exec)
	c.query = func(ctx context.Context, statement string) (rows, func(), error) {
		r, err := pool.Query(ctx, statement) //nolint:sqlclosecheck // the caller closes
		return r, r.Close, err
	}
	c.begin = func(ctx context.Context) (execFunc, func() error, error) {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return nil, nil, err
		}
		return execOn(tx.Exec), func() error { return tx.Commit(ctx) }, nil
	}
}

func (c *client) awaitWaiting(t *testing.T, n int) {
	t.Helper()
	eventually(t, "callers to wait", func() bool { return c.Stats().Waiting == n })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls, because a fake clock cannot wait for a real server.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// patient returns a context that ends a test that hangs.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	t.Cleanup(cancel)
	return ctx
}
