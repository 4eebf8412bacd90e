package wagglesql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"modernc.org/sqlite"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglesql"
)

// A source is SQLite with counters. Its connections have only the methods that
// every driver must have, so database/sql's fallbacks are what gets tested.
type source struct {
	driver.Connector
	dials, open, prepares, stmts atomic.Int64
	epoch                        atomic.Int64 // connections from an earlier one are dead
	closed                       atomic.Bool
}

type oldConn struct {
	driver.Conn
	source *source
	epoch  int64
}

type oldStmt struct {
	driver.Stmt
	source *source
}

func (s *source) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s.dials.Add(1)
	s.open.Add(1)
	return &oldConn{conn, s, s.epoch.Load()}, nil
}

func (s *source) Close() error {
	s.closed.Store(true)
	return nil
}

func (c *oldConn) Close() error {
	c.source.open.Add(-1)
	return c.Conn.Close()
}

func (c *oldConn) Prepare(query string) (driver.Stmt, error) {
	if c.epoch != c.source.epoch.Load() {
		return nil, driver.ErrBadConn
	}
	stmt, err := c.Conn.Prepare(query)
	if err != nil {
		return nil, err
	}
	c.source.prepares.Add(1)
	c.source.stmts.Add(1)
	return oldStmt{stmt, c.source}, nil
}

func (s oldStmt) Close() error {
	s.source.stmts.Add(-1)
	return s.Stmt.Close()
}

func sqliteFile(t *testing.T) driver.Connector {
	c, err := sqlite.NewConnector("file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(5000)&_pragma=synchronous(off)")
	check(t, err)
	return c
}

func openCounted(t *testing.T, gate *waggle.Gate) (*sql.DB, *source) {
	s := &source{Connector: sqliteFile(t)}
	db := wagglesql.OpenDB(gate, s)
	t.Cleanup(func() {
		check(t, db.Close())
		if open, stmts := s.open.Load(), s.stmts.Load(); open != 0 || stmts != 0 || !s.closed.Load() {
			t.Errorf("after Close: %d connections and %d statements are open; connector closed: %v", open, stmts, s.closed.Load())
		}
	})
	return db, s
}

func newGate() *waggle.Gate { return waggle.NewGate(waggle.Config{}) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func exec(t *testing.T, db *sql.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement, args...)
	check(t, err)
}

// crowd runs n transactions of a second each, and returns how long they took.
func crowd(t *testing.T, db *sql.DB, n int) time.Duration {
	start := time.Now()
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			tx, err := db.BeginTx(t.Context(), nil)
			if err == nil {
				time.Sleep(time.Second)
				err = tx.Commit()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	return time.Since(start)
}

func TestSetMaxOpenConnsCanChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, s := openCounted(t, newGate())
		for _, limit := range []int{3, 6, 2, 0} {
			db.SetMaxOpenConns(limit)
			db.SetMaxIdleConns(12)
			if limit == 0 {
				limit = 12
			}
			want(t, "rounds", int(crowd(t, db, 12)/time.Second), 12/limit)
			if open := int(s.open.Load()); open > limit {
				t.Errorf("%d connections are open under a cap of %d", open, limit)
			}
		}
	})
}

func TestThoseWhoWaitedBeforeTheCapMovedGoToTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db, _ := openCounted(t, gate)
		db.SetMaxOpenConns(1)
		conn, err := db.Conn(t.Context())
		check(t, err)
		waiters := make(chan error)
		for range 3 {
			go func() { waiters <- db.PingContext(t.Context()) }()
		}
		synctest.Wait()
		want(t, "waiting in database/sql", db.Stats().WaitCount, 3)
		check(t, conn.PingContext(t.Context()))
		synctest.Wait()
		if s := gate.Stats(); s.Waiting+int(s.Finished) != 3 {
			t.Errorf("%d wait in the gate and %d are through, of 3", s.Waiting, s.Finished)
		}
		check(t, errors.Join(conn.Close(), <-waiters, <-waiters, <-waiters))
	})
}

func TestPoolsThatShareAGateKeepTheirCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		small, s := openCounted(t, gate)
		large, _ := openCounted(t, gate)
		small.SetMaxOpenConns(1)
		large.SetMaxOpenConns(4)
		want(t, "4 in the pool of 4", crowd(t, large, 4), time.Second)
		want(t, "4 in the pool of 1", crowd(t, small, 4), 4*time.Second)
		want(t, "its connections", s.dials.Load(), 1)
	})
}

func TestIdleSettingsReachTheConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db, s := openCounted(t, gate)
		crowd(t, db, 10)
		want(t, "kept by default", s.open.Load(), 10)
		db.SetMaxIdleConns(3)
		want(t, "kept after SetMaxIdleConns(3)", s.open.Load(), 3)
		want(t, "slots in use", gate.Stats().Running, 0)
		db.SetConnMaxIdleTime(time.Minute)
		time.Sleep(2 * time.Minute)
		want(t, "kept past SetConnMaxIdleTime", s.open.Load(), 0)
	})
}

func TestNoConnectionIsUsedPastItsLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, s := openCounted(t, newGate())
		db.SetMaxOpenConns(1)
		db.SetConnMaxLifetime(time.Minute)
		// With callers always waiting, the connection is never idle for long.
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				for range 200 {
					crowd(t, db, 1)
				}
			})
		}
		callers.Wait()
		if dials := s.dials.Load(); dials < 9 || dials > 13 {
			t.Errorf("%d connections in ten lifetimes", dials)
		}
	})
}

func TestADatabaseInMemorySurvivesBursts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, err := wagglesql.Open(newGate(), "sqlite", ":memory:")
		check(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		exec(t, db, "CREATE TABLE t (n)")
		for range 3 {
			crowd(t, db, 20)
			time.Sleep(24 * time.Hour)
		}
		ctx, cancel := context.WithCancel(t.Context())
		_, err = db.BeginTx(ctx, nil)
		check(t, err)
		cancel()
		exec(t, db, "INSERT INTO t VALUES (1)")
	})
}

func TestACancelledTransactionCostsAnOldDriverItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db, s := openCounted(t, gate)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := db.BeginTx(ctx, nil)
		check(t, err)
		cancel()
		synctest.Wait()
		want(t, "connections", s.open.Load(), 0)
		want(t, "slots in use", gate.Stats().Running, 0)
	})
}

func TestAPoolOfDeadConnectionsFailsNoQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, s := openCounted(t, newGate())
		crowd(t, db, 10)
		s.epoch.Add(1)
		exec(t, db, "SELECT 1")
		want(t, "connections", s.open.Load(), 1)
	})
}

func TestASecondQueryAtTheCapFailsAfter30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, _ := openCounted(t, newGate())
		db.SetMaxOpenConns(1)
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		start := time.Now()
		if err := db.PingContext(t.Context()); !errors.Is(err, waggle.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
		want(t, "the wait", time.Since(start), 30*time.Second)
		check(t, tx.Commit())
	})
}

func TestCloseLetsWorkInProgressFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db, _ := openCounted(t, gate)
		db.SetMaxOpenConns(1)
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		waiter := make(chan error)
		go func() { waiter <- db.PingContext(t.Context()) }()
		synctest.Wait()
		check(t, db.Close())
		check(t, tx.Commit())
		if err := <-waiter; err == nil || err.Error() != "sql: database is closed" {
			t.Errorf("a waiter got %v", err)
		}
		want(t, "slots in use", gate.Stats().Running, 0)
	})
}

func TestAFailedDialHoldsNothing(t *testing.T) {
	gate := newGate()
	db, err := wagglesql.Open(gate, "sqlite", filepath.Join(t.TempDir(), "missing", "test.db"))
	check(t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	for range 3 {
		if _, ok := errors.AsType[*sqlite.Error](db.PingContext(t.Context())); !ok {
			t.Error("want the driver's error")
		}
	}
	want(t, "slots in use", gate.Stats().Running, 0)
}
