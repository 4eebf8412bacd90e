package wagglesql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqltest"
	"github.com/waggle/waggle/wagglesql"
)

// A fixture is a gated DB on a recorded fake.
type fixture struct {
	*sql.DB
	*sqltest.Recorder
	t *testing.T
}

func open(t *testing.T, gate *waggle.Gate) fixture {
	recorder := &sqltest.Recorder{Connector: newFake(), Style: sqltest.Native}
	db := wagglesql.OpenDB(gate, recorder)
	t.Cleanup(func() {
		check(t, db.Close())
		want(t, "connections after Close", recorder.Counts().Open, 0)
		want(t, "misuse of the driver", strings.Join(recorder.Violations(), "\n"), "")
	})
	return fixture{db, recorder, t}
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

func (f fixture) sleep(d time.Duration) error {
	_, err := f.ExecContext(f.t.Context(), "sleep d", d)
	return err
}

// together makes n calls at once, and returns how long they took.
func together(t *testing.T, n int, call func() error) time.Duration {
	start := time.Now()
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			if err := call(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	return time.Since(start)
}

// burst runs n statements of a second each, and returns how long they took.
func (f fixture) burst(n int) time.Duration {
	return together(f.t, n, func() error { return f.sleep(time.Second) })
}

func (f fixture) calls(part string) int {
	return len(slices.DeleteFunc(f.Log(), func(line string) bool { return !strings.Contains(line, part) }))
}

func TestSetMaxOpenConnsCanChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		for _, limit := range []int{3, 6, 2, 0} {
			db.SetMaxOpenConns(limit)
			db.SetMaxIdleConns(12)
			if limit == 0 {
				limit = 12
			}
			want(t, "rounds", int(db.burst(12)/time.Second), 12/limit)
			if open := db.Counts().Open; open > limit {
				t.Errorf("%d connections are open under a cap of %d", open, limit)
			}
		}
	})
}

func TestANumberThatTheUserGaveWins(t *testing.T) {
	for _, c := range []struct {
		config        waggle.Config
		maxOpen, want int
	}{
		{waggle.Config{}, 0, 32},
		{waggle.Config{}, 200, 200},
		{waggle.Config{Limit: 200}, 200, 200},
		{waggle.Config{Limit: 200}, 0, 200},
		{waggle.Config{Limit: 200}, 50, 50},
		{waggle.Config{Limit: 5}, 200, 5},
		{waggle.Config{Level: 64}, 0, 64},
		{waggle.Config{MinLevel: 64}, 0, 64},
		{waggle.Config{Shadow: true}, 0, 250},
		{waggle.Config{Shadow: true}, 50, 50},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := waggle.NewGate(c.config)
			db := open(t, gate)
			db.SetMaxOpenConns(c.maxOpen)
			for range 250 {
				go func() { _ = db.sleep(time.Second) }() // the last may wait too long
			}
			time.Sleep(time.Second / 2)
			want(t, fmt.Sprintf("running with %+v", c), gate.Stats().Running, c.want)
			want(t, fmt.Sprintf("connections with %+v", c), db.Counts().Open, c.want)
			time.Sleep(time.Hour)
		})
	}
}

// slowDial is a connector that takes a while.
type slowDial struct{ driver.Connector }

func (s slowDial) Connect(ctx context.Context) (driver.Conn, error) {
	time.Sleep(10 * time.Millisecond)
	return s.Connector.Connect(ctx)
}

func TestABurstWaitsForTheDialsInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.Connector = slowDial{db.Connector}
		go db.burst(100)
		time.Sleep(time.Second / 2)
		want(t, "dials", db.Counts().Dials, 32)
		time.Sleep(time.Minute)
	})
}

func TestACapCanBeSavedAndRestored(t *testing.T) {
	for _, maxOpen := range []int{0, 10} {
		synctest.Test(t, func(t *testing.T) {
			db := open(t, newGate())
			db.SetMaxOpenConns(maxOpen)
			want(t, "at first", db.burst(10), time.Second)
			saved := db.Stats().MaxOpenConnections
			db.SetMaxOpenConns(1)
			want(t, "under a cap of 1", db.burst(10), 10*time.Second)
			db.SetMaxOpenConns(saved)
			want(t, "restored", db.burst(10), time.Second)
		})
	}
}

func TestStatsAreThoseOfAPlainDB(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain := fixture{DB: sql.OpenDB(newFake()), t: t}
		defer plain.Close()
		var during, after []sql.DBStats
		for _, db := range []fixture{plain, open(t, newGate())} {
			db.SetMaxOpenConns(2)
			check(t, db.sleep(0))
			go db.burst(6)
			time.Sleep(time.Second / 2)
			s := wagglesql.Stats(db.DB)
			s.WaitCount = 0 // ours are counted when they end
			time.Sleep(time.Minute)
			during, after = append(during, s), append(after, wagglesql.Stats(db.DB))
		}
		want(t, "during a burst", during[1], during[0])
		want(t, "after it", after[1], after[0])
		want(t, "the time waited", after[1].WaitDuration, 6*time.Second)
	})
}

func TestThoseWhoWaitedBeforeTheCapMovedGoToTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db := open(t, gate)
		conn, err := db.Conn(t.Context())
		check(t, err)
		db.SetMaxOpenConns(1)
		waiters := make(chan error)
		for range 3 {
			go func() { waiters <- db.sleep(time.Second) }()
		}
		synctest.Wait()
		want(t, "waiting in database/sql", db.Stats().WaitCount, 3)
		go func() { waiters <- errors.Join(conn.PingContext(t.Context()), conn.Close()) }()
		synctest.Wait()
		if s := gate.Stats(); s.Arrived != 4 {
			t.Errorf("%d of 4 came to the gate", s.Arrived)
		}
		check(t, errors.Join(<-waiters, <-waiters, <-waiters, <-waiters))
		want(t, "dials", db.Counts().Dials, 1)
	})
}

func TestCallersBeyondTheCapGoInTheGatesOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.SetMaxOpenConns(1)
		go db.burst(1)
		served := make(chan int)
		for _, urgency := range []int{5, 2, 7, 1, 8, 3, 6, 4} {
			synctest.Wait()
			go func() {
				ctx := waggle.With(t.Context(), waggle.Work{Within: time.Duration(urgency) * time.Hour, Length: time.Second})
				if _, err := db.ExecContext(ctx, "sleep d", time.Second); err != nil {
					t.Error(err)
				}
				served <- urgency
			}()
		}
		for i := range 8 {
			want(t, "the next served", <-served, i+1)
		}
	})
}

func TestPoolsThatShareAGateKeepTheirCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		small, large := open(t, gate), open(t, gate)
		small.SetMaxOpenConns(1)
		large.SetMaxOpenConns(4)
		want(t, "4 in the pool of 4", large.burst(4), time.Second)
		want(t, "4 in the pool of 1", small.burst(4), 4*time.Second)
		want(t, "its connections", small.Counts().Dials, 1)
		want(t, "a long queue that moves", together(t, 4, func() error { return small.sleep(20 * time.Second) }), 80*time.Second)

		tx, err := small.BeginTx(t.Context(), nil)
		check(t, err)
		if err := small.sleep(0); !errors.Is(err, waggle.ErrStalled) {
			t.Errorf("a second query at the cap got %v", err)
		}
		check(t, tx.Commit())
	})
}

func TestIdleSettingsReachTheConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.burst(100)
		if n := db.Counts().Open; n > 32 {
			t.Errorf("%d connections are kept by default, want at most 32", n)
		}
		db.SetMaxIdleConns(5)
		db.burst(10)
		want(t, "kept after SetMaxIdleConns(5)", db.Counts().Open, 5)
		db.SetConnMaxIdleTime(time.Minute)
		time.Sleep(2 * time.Minute)
		want(t, "kept past SetConnMaxIdleTime", db.Counts().Open, 0)
	})
}

func TestTheDefaultPoolKeepsItsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		for range 5 {
			db.burst(20)
		}
		want(t, "dials", db.Counts().Dials, 20)
	})
}

// PostgreSQL allows 100 connections by default.
func TestABurstOfHoldersStaysWithinTwiceTheDefaultSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		var arrivals atomic.Int64
		together(t, 300, func() error {
			time.Sleep(time.Duration(arrivals.Add(1))) // so that they are not all between two calls at once
			tx, err := db.BeginTx(t.Context(), nil)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(t.Context(), "sleep d", time.Second)
			return errors.Join(err, tx.Commit())
		})
		want(t, "connections open at once", db.Counts().Peak, 64)
	})
}

// load sends statements of about 100 ms to a pool of 10 for a while, at that share of its capacity.
func (f fixture) load(share float64, d time.Duration) {
	random := rand.New(rand.NewPCG(1, 0))
	var callers sync.WaitGroup
	for start := time.Now(); time.Since(start) < d; {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(10*time.Millisecond) / share))
		length := time.Duration(50+random.IntN(100)) * time.Millisecond
		callers.Go(func() {
			if err := f.sleep(length); err != nil {
				f.t.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestConnectionsExpireUnderLoad(t *testing.T) {
	const lifetime = 20 * time.Second
	for _, c := range []struct {
		idle  int
		share float64
		late  time.Duration // a second, and the longest wait
	}{{10, 0.8, 2 * time.Second}, {10, 1.02, 5 * time.Second}, {2, 1.02, 5 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			db := open(t, newGate())
			db.SetMaxOpenConns(10)
			db.SetMaxIdleConns(c.idle)
			db.SetConnMaxLifetime(lifetime)
			db.load(c.share, 3*lifetime)
			n := db.Counts()
			if t.Logf("%+v: %+v", c, n); n.Oldest > lifetime+c.late || n.Peak > 10 {
				t.Error("a connection was used past its lifetime, or above the cap")
			}
			// A caller whose own connection is lent may dial a stopgap when another expires.
			if c.idle == 10 && n.Dials > 2*3*10 {
				t.Error("an expiry cost more than two dials")
			}
		})
	}
}

// database/sql passes a connection to a waiter before it applies SetMaxIdleConns.
func TestABacklogDoesNotDialForEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.SetMaxOpenConns(5)
		db.SetMaxIdleConns(0)
		together(t, 400, func() error { return db.sleep(10 * time.Millisecond) })
		want(t, "dials", db.Counts().Dials, 5)
		want(t, "connections kept", db.Counts().Open, 0)
	})
}

func TestStatementsOfOneTextAreNotShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.SetMaxOpenConns(2)
		together(t, 20, func() error {
			conn, err := db.Conn(t.Context())
			if err != nil {
				return err
			}
			st, err := conn.PrepareContext(t.Context(), "sleep d")
			if err != nil {
				return err
			}
			_, err = st.ExecContext(t.Context(), time.Second)
			return errors.Join(err, st.Close(), conn.Close()) //nolint:sqlclosecheck // its error counts
		})
		want(t, "prepares", db.calls("Prepare"), 20)
		want(t, "closes", db.calls("Stmt.Close"), 20)
	})
}

func TestTheDefaultSizeLeavesRoomForSecondQueries(t *testing.T) {
	const n, length = 60, 2 * time.Millisecond
	for name, c := range map[string]struct {
		call func(fixture) error
		want time.Duration
	}{
		"in transactions on one lock": {func(db fixture) error {
			tx, err := db.BeginTx(db.t.Context(), nil)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(db.t.Context(), "lock")
			return errors.Join(err, db.sleep(length), tx.Commit())
		}, n * length},
		"in open rows": {func(db fixture) error {
			rows, err := db.QueryContext(db.t.Context(), "select n", 1)
			if err != nil {
				return err
			}
			return errors.Join(db.sleep(length), rows.Err(), rows.Close()) //nolint:sqlclosecheck // its error counts
		}, 4 * length},
		"beside a Conn": {func(db fixture) error {
			conn, err := db.Conn(db.t.Context())
			if err != nil {
				return err
			}
			return errors.Join(conn.PingContext(db.t.Context()), db.sleep(length), conn.Close())
		}, 4 * length},
	} {
		synctest.Test(t, func(t *testing.T) {
			db := open(t, newGate())
			if took := together(t, n, func() error { return c.call(db) }); took > c.want*3/2 {
				t.Errorf("%s: took %v, want %v", name, took, c.want)
			}
			// Near twice the default size, each further caller may cost a stall for each of its connections.
			if took, most := together(t, 100, func() error { return c.call(db) }), 2*c.want+(100-n)*2*50*time.Millisecond; took > most {
				t.Errorf("%s: 100 took %v, want at most %v", name, took, most)
			}
		})
	}
}

func TestASecondQueryPassesStatementsThatWaitForItsLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		_, err = tx.ExecContext(t.Context(), "lock")
		check(t, err)
		go together(t, 40, func() error {
			_, err := db.ExecContext(t.Context(), "lock")
			return err
		})
		synctest.Wait()
		check(t, errors.Join(db.sleep(0), tx.Commit()))
		time.Sleep(time.Minute)
	})
}

func TestACancelledTransactionEndsItsConnAsTheDriverDecides(t *testing.T) {
	for style, want := range map[sqltest.Style]error{sqltest.Native: sql.ErrConnDone, sqltest.Validating: nil} {
		synctest.Test(t, func(t *testing.T) {
			db := open(t, newGate())
			db.Style = style
			conn, err := db.Conn(t.Context())
			check(t, err)
			defer conn.Close()
			ctx, cancel := context.WithCancel(t.Context())
			_, err = conn.BeginTx(ctx, nil)
			check(t, err)
			cancel()
			synctest.Wait()
			if err := conn.PingContext(t.Context()); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", style, err, want)
			}
		})
	}
}

func TestAPoolOfDeadConnectionsFailsNoQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.Style = sqltest.Minimal
		db.SetMaxOpenConns(10)
		db.SetMaxIdleConns(10)
		db.burst(10)
		for i := range 10 {
			db.Break(i, sqltest.FailCalls)
		}
		check(t, db.sleep(0))
	})
}

func TestASecondQueryAtTheCapFailsAfter30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newGate())
		db.SetMaxOpenConns(1)
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		start := time.Now()
		if err := db.PingContext(t.Context()); !errors.Is(err, waggle.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
		want(t, "the wait", time.Since(start), 30*time.Second)
		want(t, "pings sent", db.calls("Ping"), 0)
		check(t, tx.Commit())
	})
}

func TestAnUnusedConnHoldsNeitherASlotNorAConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db := open(t, gate)
		db.SetMaxOpenConns(1)
		first := sqltest.WithCaller(t.Context(), 1)
		conn, err := db.Conn(first)
		check(t, err)
		want(t, "slots in use", gate.Stats().Running, 0)
		check(t, db.PingContext(sqltest.WithCaller(t.Context(), 2)))
		check(t, errors.Join(conn.PingContext(t.Context()), conn.Close()))
		want(t, "resets with the values given to Conn", db.calls("ResetSession for 1"), 1)
	})
}

func TestCloseLetsWorkInProgressFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		db := open(t, gate)
		db.SetMaxOpenConns(1)
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		waiter := make(chan error)
		go func() { waiter <- db.PingContext(t.Context()) }()
		synctest.Wait()
		check(t, db.Close())
		if err := <-waiter; err == nil || err.Error() != "sql: database is closed" {
			t.Errorf("a waiter got %v", err)
		}
		check(t, tx.Commit())
		want(t, "slots in use", gate.Stats().Running, 0)
	})
}

func TestAFailedDialHoldsNothing(t *testing.T) {
	gate := newGate()
	db := open(t, gate)
	db.SetMaxOpenConns(1)
	for range 3 {
		db.FailNextDial()
		if _, err := db.Conn(t.Context()); err == nil {
			t.Error("want the driver's error")
		}
	}
	check(t, db.PingContext(t.Context()))
	want(t, "slots in use", gate.Stats().Running, 0)
}

type closingFake struct {
	*fake
	closed bool
}

func (f *closingFake) Close() error {
	f.closed = true
	return nil
}

func TestCloseClosesTheConnector(t *testing.T) {
	source := &closingFake{fake: newFake()}
	check(t, wagglesql.OpenDB(newGate(), source).Close())
	want(t, "closed", source.closed, true)
}

// An in-memory SQLite database lasts only as long as its one connection.
func TestACapOfOneKeepsItsConnection(t *testing.T) {
	for range 200 {
		db := open(t, newGate())
		db.SetMaxOpenConns(1)
		var callers atomic.Int64
		together(t, 16, func() error {
			// Some give up while they wait, in database/sql or in the gate.
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if callers.Add(1)%2 == 0 {
				go cancel()
			}
			for range 3 {
				if err := db.PingContext(ctx); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
		want(t, "dials", db.Counts().Dials, 1)
	}
}
