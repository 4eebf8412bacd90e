package sqltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglesql"
)

// Contend runs random calls from many goroutines through a small pool whose
// connections expire and break. Each call writes or reads a row of its own. It
// fails if a result is wrong, a refused call reached the driver, the driver was
// misused, the cap was passed, or anything is left open. It needs a real clock,
// because database/sql waits on mutexes.
func Contend(t *testing.T, d Database, seed uint64, steps int) {
	t.Helper()
	const goroutines = 12
	random := rand.New(rand.NewPCG(seed, 0))
	maxOpen := 1 + random.IntN(4)
	gate := waggle.NewGate(waggle.Config{Level: random.IntN(3), Room: 5 + 20*random.IntN(2)})
	c := &contention{Database: d, t: t, recorder: &Recorder{Connector: d.Empty(t), Style: d.Style}}
	c.db = wagglesql.OpenDB(gate, c.recorder)
	c.db.SetMaxOpenConns(maxOpen)
	c.db.SetMaxIdleConns(random.IntN(maxOpen + 1))
	c.db.SetConnMaxLifetime(time.Duration(random.IntN(2)) * 100 * time.Millisecond)
	if err := c.replaceShared(t.Context()); err != nil {
		t.Fatal(err)
	}

	var callers sync.WaitGroup
	for i := range uint64(goroutines) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1+i))
			var written []int
			for range steps {
				written = c.step(random, written)
			}
		})
	}
	callers.Wait()

	if waits := wagglesql.Stats(c.db).WaitCount; waits == 0 {
		t.Errorf("seed %d: nobody waited", seed)
	}
	c.shared.done()
	if err := c.db.Close(); err != nil {
		t.Error(err)
	}
	// A cancelled transaction ends on a goroutine of database/sql's.
	for start := time.Now(); c.recorder.Counts().Open+gate.Stats().InProgress > 0 && time.Since(start) < 30*time.Second; {
		time.Sleep(time.Millisecond)
	}
	if n, slots := c.recorder.Counts(), gate.Stats().InProgress; n.Peak > maxOpen || n.Open+n.Stmts+slots != 0 {
		t.Errorf("seed %d: under a cap of %d, the driver ended with %+v, and the gate with %d slots", seed, maxOpen, n, slots)
	}
	for _, violation := range c.recorder.Violations() {
		t.Errorf("seed %d: %s", seed, violation)
	}
}

type contention struct {
	Database
	t        *testing.T
	db       *sql.DB
	recorder *Recorder
	callers  atomic.Int64

	mu     sync.Mutex
	shared *sharedStmt
}

// A sharedStmt is Select, prepared on the DB. Its last user closes it.
type sharedStmt struct {
	*sql.Stmt
	users atomic.Int64
}

func (c *contention) useShared() *sharedStmt {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared.users.Add(1)
	return c.shared
}

func (s *sharedStmt) done() {
	if s != nil && s.users.Add(-1) == 0 {
		_ = s.Close() // it reports nothing of the driver's
	}
}

// step makes one call. The rows that the goroutine has written go in and come out.
func (c *contention) step(random *rand.Rand, written []int) []int {
	caller := int(c.callers.Add(1))
	ctx, cancel := context.WithCancel(WithCaller(c.t.Context(), caller))
	defer cancel()
	pause := func() { time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond) }
	var err error
	switch n := random.IntN(12); {
	case n < 2 || len(written) == 0:
		if _, err = c.db.ExecContext(ctx, c.Insert, caller, fmt.Sprint("row ", caller)); err == nil {
			written = append(written, caller)
		}
	case n < 4:
		row := written[random.IntN(len(written))]
		err = expect(c.db.QueryRowContext(ctx, c.Select, row), row, pause)
	case n < 7:
		row := written[random.IntN(len(written))]
		shared := c.useShared()
		defer shared.done()
		err = expect(shared.QueryRowContext(ctx, row), row, pause)
	case n < 9:
		commit := random.IntN(2) == 0
		if err = c.transact(ctx, caller, commit, pause); err == nil && commit {
			written = append(written, caller)
		}
	case n == 9:
		err = c.onConn(ctx, written[0], pause)
	case n == 10:
		defer time.AfterFunc(max(time.Duration(random.IntN(2000))*time.Microsecond, 1), cancel).Stop()
		if err = c.db.PingContext(ctx); errors.Is(err, context.Canceled) {
			err = nil
		}
	case random.IntN(2) == 0:
		err = c.replaceShared(ctx)
	default:
		c.recorder.Break(random.IntN(4), FailValidation)
	}
	switch {
	case errors.Is(err, waggle.ErrOverloaded) && c.recorder.Served(caller):
		c.t.Errorf("a call that reached the driver got %v", err)
	case errors.Is(err, waggle.ErrOverloaded):
		pause()
	case err != nil:
		c.t.Error(err)
	}
	return written
}

func expect(got *sql.Row, row int, pause func()) error {
	pause()
	var s string
	if err := got.Scan(&s); err != nil || s == fmt.Sprint("row ", row) {
		return err
	}
	return fmt.Errorf("row %d has %q", row, s)
}

// transact writes a row and reads it back. Unless it commits, the transaction is
// left for the caller to cancel.
func (c *contention) transact(ctx context.Context, row int, commit bool, pause func()) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, c.Insert, row, fmt.Sprint("row ", row)); err != nil {
		return err
	}
	if !commit {
		return expect(tx.QueryRowContext(ctx, c.Select, row), row, pause)
	}
	shared := c.useShared()
	defer shared.done()
	read := tx.StmtContext(ctx, shared.Stmt) //nolint:sqlclosecheck // closed with the transaction
	if err := expect(read.QueryRowContext(ctx, row), row, pause); err != nil {
		return err
	}
	return tx.Commit()
}

func (c *contention) onConn(ctx context.Context, row int, pause func()) error {
	conn, err := c.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	pause()
	read, err := conn.PrepareContext(ctx, c.Select)
	if err != nil {
		return err
	}
	defer read.Close()
	return errors.Join(expect(read.QueryRowContext(ctx, row), row, pause), expect(read.QueryRowContext(ctx, row), row, pause))
}

// replaceShared closes the shared statement while connections that have it are lent.
func (c *contention) replaceShared(ctx context.Context) error {
	st, err := c.db.PrepareContext(ctx, c.Select)
	if err != nil {
		return err
	}
	next := &sharedStmt{Stmt: st}
	next.users.Store(1)
	c.mu.Lock()
	old := c.shared
	c.shared = next
	c.mu.Unlock()
	old.done()
	return nil
}
