package wagglepgx_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglepgx"
)

// dbtx is the widest interface that sqlc generates for pgx.
type dbtx interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

var _ = []dbtx{(*wagglepgx.Pool)(nil), (*wagglepgx.Conn)(nil)}

type fixture struct {
	*wagglepgx.Pool
	t    *testing.T
	gate *waggle.Gate
}

func open(t *testing.T, config waggle.Config) (context.Context, fixture) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	t.Cleanup(cancel)
	gate := waggle.NewGate(config)
	pool, err := wagglepgx.New(ctx, gate, pgtest.Database(t))
	check(t, err)
	f := fixture{pool, t, gate}
	t.Cleanup(func() {
		if f.held("at the end", 0); !t.Failed() {
			pool.Close()
		}
	})
	_, err = pool.Exec(ctx, "CREATE TABLE t (n int PRIMARY KEY)")
	check(t, err)
	return ctx, f
}

func (f fixture) held(when string, n int) {
	f.t.Helper()
	if got := f.gate.Stats().Running; got != n {
		f.t.Errorf("%s, %d slots are held, want %d", when, got, n)
	}
}

func (f fixture) stored(want ...int) {
	f.t.Helper()
	rows, _ := f.Query(f.t.Context(), "SELECT n FROM t ORDER BY n")
	if got, err := pgx.CollectRows(rows, pgx.RowTo[int]); err != nil || !slices.Equal(got, want) {
		f.t.Errorf("the table has %v (%v), want %v", got, err, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if got == nil || want != nil && !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

type panicky struct{}

func (panicky) Scan(any) error { panic("in Scan") }

func TestRowsHoldASlotUntilTheyEnd(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	for name, end := range map[string]func(pgx.Rows){
		"Close":         pgx.Rows.Close,
		"the last row":  func(r pgx.Rows) { r.Next() },
		"a failed Scan": func(r pgx.Rows) { wantError(t, r.Scan(new(bool)), nil) },
	} {
		rows, err := f.Query(ctx, "SELECT 1")
		check(t, err)
		rows.Next()
		f.held("before "+name, 1)
		end(rows)
		f.held("after "+name, 0)
		if rows.Close(); rows.Next() {
			t.Error("closed rows went on")
		}
	}

	row := f.QueryRow(ctx, "SELECT n FROM t")
	f.held("before Scan", 1)
	wantError(t, row.Scan(new(int)), pgx.ErrNoRows)
	f.held("after Scan", 0)

	defer func() {
		if recover() == nil {
			t.Error("the panic was lost")
		}
	}()
	_ = f.QueryRow(ctx, "SELECT 1").Scan(panicky{})
}

func TestATransactionHoldsASlotUntilItEnds(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	tx, err := f.Begin(ctx)
	check(t, err)
	_, err = tx.Prepare(ctx, "add", "INSERT INTO t VALUES ($1)")
	check(t, err)
	for n := range 2 {
		err = pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			_, err := savepoint.Exec(ctx, "add", 7)
			return err
		})
		if (err != nil) != (n == 1) {
			t.Errorf("insert %d: %v", n, err)
		}
	}
	f.held("after savepoints", 1)
	check(t, tx.Commit(ctx))
	f.held("after Commit", 0)
	wantError(t, tx.Rollback(ctx), pgx.ErrTxClosed)
	wantError(t, tx.QueryRow(ctx, "SELECT 1").Scan(new(int)), pgx.ErrTxClosed)
	f.stored(7)
}

func TestABatchHoldsASlotUntilItOrItsTransactionEnds(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	var batch pgx.Batch
	batch.Queue("INSERT INTO t VALUES (1)")
	batch.Queue("SELECT n FROM t")
	batch.Queue("SELECT 2")
	results := f.SendBatch(ctx, &batch)
	_, err := results.Exec()
	check(t, err)
	rows, _ := results.Query()
	_, err = pgx.CollectOneRow(rows, pgx.RowTo[int])
	check(t, errors.Join(err, results.QueryRow().Scan(new(int))))
	f.held("before Close", 1)
	check(t, errors.Join(results.Close(), results.Close()))
	f.held("after Close", 0)
	if results.Tx() != nil {
		t.Error("a plain batch has a transaction")
	}
	if name := f.gate.Stats().Classes[0].Name; name != "batch of 4: insert into t values (?)" {
		t.Errorf("its class is %q", name)
	}

	batch = pgx.Batch{}
	batch.BeginTx(pgx.TxOptions{})
	batch.Queue("INSERT INTO t VALUES (2)")
	results = f.SendBatch(ctx, &batch)
	check(t, results.Close())
	f.held("in the batch's transaction", 1)
	check(t, results.Tx().Commit(ctx))
	f.stored(1, 2)
}

func TestAConnHoldsASlotUntilReleasedOrHijacked(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	check(t, f.AcquireFunc(ctx, func(conn *wagglepgx.Conn) error {
		err := pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return nil })
		f.held("after a Conn's transaction", 1)
		return errors.Join(err, conn.Ping(ctx))
	}))
	conn, err := f.Acquire(ctx)
	check(t, err)
	mine := conn.Hijack()
	f.held("after Hijack", 0)
	conn.Release()
	check(t, errors.Join(mine.Ping(ctx), mine.Close(ctx)))
}

func TestCallbacksMayQuery(t *testing.T) {
	ctx, f := open(t, waggle.Config{Level: 1})
	ctx = waggle.With(ctx, waggle.Work{Length: time.Millisecond}) // so that nothing overtakes
	_, err := f.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromSlice(2, func(i int) ([]any, error) {
		return []any{i}, f.Ping(ctx)
	}))
	check(t, err)
	var batch pgx.Batch
	batch.Queue("SELECT 1").Exec(func(pgconn.CommandTag) error { return f.Ping(ctx) })
	check(t, f.SendBatch(ctx, &batch).Close())
	f.stored(0, 1)
}

func TestEveryMethodReportsWhyItGotNoSlot(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	rows, queryErr := f.Query(ctx, "SELECT 1")
	rows.Close()
	_, execErr := f.Exec(ctx, "SELECT 1")
	_, beginErr := f.Begin(ctx)
	_, acquireErr := f.Acquire(ctx)
	_, copyErr := f.CopyFrom(ctx, pgx.Identifier{"t"}, nil, pgx.CopyFromRows(nil))
	for _, err := range []error{
		queryErr, rows.Err(), execErr, beginErr, acquireErr, copyErr,
		f.Ping(ctx), f.QueryRow(ctx, "SELECT 1").Scan(), f.SendBatch(ctx, new(pgx.Batch)).Close(),
	} {
		wantError(t, err, context.Canceled)
	}
	f.Close()
	wantError(t, f.Ping(t.Context()), nil)
}

func TestNewLeavesTheSizeToTheGateUnlessItIsSet(t *testing.T) {
	for _, c := range []struct {
		config waggle.Config
		suffix string
		want   int
	}{
		{waggle.Config{}, "", max(32, runtime.NumCPU())},
		{waggle.Config{}, "&pool_max_conns=4", 4},
		{waggle.Config{}, "&pool_max_conns=200", 200},
		{waggle.Config{Limit: 2000}, "", 2000},
		{waggle.Config{MinLevel: 1000}, "", 1000},
	} {
		gate := waggle.NewGate(c.config)
		pool, err := wagglepgx.New(t.Context(), gate, pgtest.Shared(t).URL()+c.suffix)
		check(t, err)
		if size, s := int(pool.Config().MaxConns), gate.Stats(); size != c.want || s.Limit != c.want || s.Level != c.want {
			t.Errorf("%+v: the size is %d, and the gate's limit %d and level %d", c, size, s.Limit, s.Level)
		}
		if pool.Config().ConnConfig.Tracer != nil {
			t.Error("Config has a tracer that the user did not set")
		}
		pool.Close()
	}
}

func TestStatsCountWaitsInTheGate(t *testing.T) {
	ctx, f := open(t, waggle.Config{Limit: 1, Room: 1})
	before := f.Stats()
	conn, err := f.Acquire(ctx)
	check(t, err)
	waiter := make(chan error)
	go func() { waiter <- f.Ping(ctx) }()
	for f.gate.Stats().Waiting == 0 {
		time.Sleep(time.Millisecond)
	}
	wantError(t, f.Ping(ctx), waggle.ErrRoomFull)
	const wait = 20 * time.Millisecond
	time.Sleep(wait)
	conn.Release()
	check(t, <-waiter)
	after := f.Stats()
	if after.EmptyAcquireCount() != before.EmptyAcquireCount()+1 || after.CanceledAcquireCount() != 1 {
		t.Errorf("%d waits and %d failures", after.EmptyAcquireCount()-before.EmptyAcquireCount(), after.CanceledAcquireCount())
	}
	if after.EmptyAcquireWaitTime()-before.EmptyAcquireWaitTime() < wait || after.AcquireDuration()-before.AcquireDuration() < wait {
		t.Errorf("a wait of %v is not in the totals", wait)
	}
}

func TestARefusalInsideWorkThatWasSentIsNotARefusalOfThatWork(t *testing.T) {
	ctx, f := open(t, waggle.Config{})
	refusal := &waggle.OverloadError{Reason: waggle.ErrRoomFull}
	var batch pgx.Batch
	batch.Queue("INSERT INTO t VALUES (1)").Exec(func(pgconn.CommandTag) error { return refusal })
	_, copyErr := f.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromSlice(1, func(int) ([]any, error) { return nil, refusal }))
	for name, err := range map[string]error{
		"SendBatch":   f.SendBatch(ctx, &batch).Close(),
		"CopyFrom":    copyErr,
		"AcquireFunc": f.AcquireFunc(ctx, func(*wagglepgx.Conn) error { return refusal }),
	} {
		if err == nil || errors.Is(err, waggle.ErrOverloaded) {
			t.Errorf("%s returned %v", name, err)
		}
	}
	f.stored(1)
}

func TestUseAroundTheGateIsCountedAndLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	ctx := t.Context()
	config, err := pgxpool.ParseConfig(pgtest.Shared(t).URL())
	check(t, err)
	traced := make(chan string, 100)
	config.ConnConfig.Tracer = &tracelog.TraceLog{
		LogLevel: tracelog.LogLevelDebug,
		Logger:   tracelog.LoggerFunc(func(_ context.Context, _ tracelog.LogLevel, event string, _ map[string]any) { traced <- event }),
	}
	pool, err := wagglepgx.NewWithConfig(ctx, waggle.NewGate(waggle.Config{}), config)
	check(t, err)
	defer pool.Close()

	_, err = pool.Exec(ctx, "SELECT 1")
	check(t, errors.Join(err, pool.Unwrap().Ping(ctx), pool.Unwrap().Ping(ctx)))
	if n, logged := pool.Bypassed(), strings.Count(log.String(), "around its gate"); n != 2 || logged != 1 {
		t.Errorf("%d uses were counted and %d logged, want 2 and 1", n, logged)
	}
	seen := map[string]bool{}
	for len(traced) > 0 {
		seen[<-traced] = true
	}
	if !seen["Query"] || !seen["Acquire"] {
		t.Errorf("the user's tracer saw only %v", seen)
	}
}
