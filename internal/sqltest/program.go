package sqltest

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglesql"
)

// A Database is what the programs run against.
type Database struct {
	// Empty returns a connector to a database with an empty table t of an integer n and a text s.
	Empty func(*testing.T) driver.Connector
	Style Style

	Insert string // takes n and s
	Select string // takes a number, and returns in order the s of each row whose n is that

	// FakeClock says that the test runs under synctest, so a program may sleep.
	FakeClock bool
}

// Compare runs one random program with and without a gate. It fails unless the
// results, the pool's statistics and the calls to the driver are all the same.
func Compare(t *testing.T, d Database, seed uint64, steps int) {
	t.Helper()
	gate := waggle.NewGate(waggle.Config{})
	plain := run(t, d, seed, steps, sql.OpenDB)
	gated := run(t, d, seed, steps, func(c driver.Connector) *sql.DB { return wagglesql.OpenDB(gate, c) })
	for i := range plain {
		if i == len(gated) || plain[i] != gated[i] {
			t.Fatalf("seed %d: after\n%s\n\na plain DB goes on\n%s\n\nand a gated one\n%s", seed,
				excerpt(plain, i-15, i), excerpt(plain, i, i+5), excerpt(gated, i, i+5))
		}
	}
	if s := gate.Stats(); len(gated) != len(plain) || s.InProgress != 0 || s.Admitted == 0 {
		t.Fatalf("seed %d: %d lines against %d; %d slots taken and %d kept", seed, len(gated), len(plain), s.Admitted, s.InProgress)
	}
}

func excerpt(lines []string, from, to int) string {
	return strings.Join(lines[max(from, 0):min(to, len(lines))], "\n")
}

// A program makes random calls from one goroutine. It keeps several connections
// in use, but never asks for one at the cap, where it would wait for itself.
type program struct {
	Database
	*rand.Rand
	t        *testing.T
	db       *sql.DB
	recorder *Recorder
	callers  int

	stmts   []*statement // prepared on db
	holders []*holder
}

type statement struct {
	*sql.Stmt
	text string
}

// A querier is a DB, a Conn or a Tx.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A holder has a connection: through rows, a Tx, a Conn, or a Tx on a Conn.
type holder struct {
	ctx    context.Context
	cancel context.CancelFunc
	rows   *sql.Rows
	tx     *sql.Tx
	conn   *sql.Conn
	unused bool // a Conn before its first call
}

func run(t *testing.T, d Database, seed uint64, steps int, open func(driver.Connector) *sql.DB) []string {
	recorder := &Recorder{Connector: d.Empty(t), Style: d.Style}
	p := &program{Database: d, Rand: rand.New(rand.NewPCG(seed, 0)), t: t, db: open(recorder), recorder: recorder}
	p.db.SetMaxIdleConns(2) // the defaults differ
	for range steps {
		p.step()
		if p.FakeClock {
			synctest.Wait()
		}
		stats := wagglesql.Stats(p.db)
		stats.WaitCount, stats.WaitDuration = 0, 0 // a gate may make a caller wait below the cap
		stats.MaxLifetimeClosed = 0                // it leaves out a connection that was also above a lowered cap
		p.note(stats)
	}
	if p.IntN(2) == 0 {
		p.note(p.db.Close()) // those who hold connections may finish
	}
	for len(p.holders) > 0 {
		p.finish(p.holders[0])
	}
	p.note(p.db.Close(), p.db.PingContext(t.Context()), recorder.Counts().Open)
	return recorder.Log()
}

func (p *program) note(values ...any) { p.recorder.Note(values...) }

func pick[T any](p *program, from ...T) T { return from[p.IntN(len(from))] }

func (p *program) step() {
	s := wagglesql.Stats(p.db)
	room := s.InUse < 6 && (s.MaxOpenConnections == 0 || s.InUse < s.MaxOpenConnections && s.OpenConnections <= s.MaxOpenConnections)
	switch n := p.IntN(20); {
	// A Conn waits at its first call, so it would wait for the program under a lower cap.
	case n == 0 && !slices.ContainsFunc(p.holders, func(h *holder) bool { return h.unused }):
		p.configure(s.MaxOpenConnections)
	case n == 1 && p.IntN(4) == 0:
		p.recorder.FailNextDial()
	case n == 1:
		p.recorder.Break(p.IntN(10), pick(p, FailReset, FailValidation, FailCalls))
	case n == 2 && len(p.stmts) > 0:
		i := p.IntN(len(p.stmts))
		p.note(p.stmts[i].Close())
		if p.IntN(4) > 0 { // some are used after they are closed
			p.stmts = slices.Delete(p.stmts, i, i+1)
		}
	case n < 11 && room:
		p.begin()
	case len(p.holders) > 0:
		p.resume(pick(p, p.holders...))
	}
}

func (p *program) configure(maxOpen int) {
	switch p.IntN(6) {
	case 0:
		p.db.SetMaxOpenConns(p.IntN(7))
	case 1:
		// Not above the cap: database/sql would lower it for good, unless the cap is lifted.
		p.db.SetMaxIdleConns(p.IntN(1 + cmp.Or(maxOpen, 6)))
	case 2:
		saved := p.db.Stats().MaxOpenConnections
		p.db.SetMaxOpenConns(1)
		if p.db.Stats().InUse == 0 {
			p.note(p.db.PingContext(p.t.Context()))
		}
		p.db.SetMaxOpenConns(saved)
	default:
		if p.FakeClock {
			pick(p, p.db.SetConnMaxLifetime, p.db.SetConnMaxIdleTime)(pick(p, 0, 20*time.Second, time.Minute))
			synctest.Wait()
			time.Sleep(time.Duration(p.IntN(40_000)) * time.Millisecond)
		}
	}
}

// begin starts something that needs a connection.
//
//nolint:rowserrcheck // finish checks them
func (p *program) begin() {
	p.callers++
	h := new(holder)
	h.ctx, h.cancel = context.WithCancel(WithCaller(p.t.Context(), p.callers))
	if p.IntN(15) == 0 {
		h.cancel()
	}
	var err error
	switch n := p.IntN(10); {
	case n == 0:
		err = p.db.PingContext(h.ctx)
	case n == 1:
		if st := p.prepare(h.ctx, p.db); st != nil {
			p.stmts = append(p.stmts, st)
		}
	case n < 4 && len(p.stmts) > 0:
		h.rows = p.runStmt(h.ctx, pick(p, p.stmts...))
	case n < 7:
		h.rows = p.runText(h.ctx, p.db)
	case n < 9:
		h.tx, err = p.db.BeginTx(h.ctx, p.txOptions())
	default:
		h.conn, err = p.db.Conn(h.ctx)
		h.unused = true
	}
	p.note(err)
	if h.rows != nil || h.tx != nil || h.conn != nil {
		p.holders = append(p.holders, h)
	}
}

func (p *program) txOptions() *sql.TxOptions {
	return pick(p, nil, nil, nil, &sql.TxOptions{ReadOnly: true},
		&sql.TxOptions{Isolation: sql.LevelReadCommitted}, &sql.TxOptions{Isolation: sql.LevelLinearizable})
}

// resume does one more thing with a connection that is held.
//
//nolint:rowserrcheck // readSome checks them
func (p *program) resume(h *holder) {
	h.unused = false
	switch n := p.IntN(10); {
	case n < 2:
		p.finish(h)
	case n == 2:
		p.cancel(h)
	case h.rows != nil:
		if !p.read(h.rows, 1+p.IntN(3)) {
			p.finish(h)
		}
	case h.tx != nil && n == 3 && len(p.stmts) > 0:
		st := pick(p, p.stmts...)
		p.readSome(p.runStmt(h.ctx, &statement{h.tx.StmtContext(h.ctx, st.Stmt), st.text}))
	case h.tx != nil && n == 4 && h.conn != nil:
		p.note(h.tx.Commit())
		h.tx = nil
	case h.tx != nil:
		p.use(h.ctx, h.tx)
	case n < 5:
		var err error
		h.tx, err = h.conn.BeginTx(h.ctx, p.txOptions())
		p.note(err)
	case n == 5:
		p.note(h.conn.Raw(func(driverConn any) error {
			inner, err := wagglesql.Unwrap(h.ctx, driverConn)
			p.note(fmt.Sprintf("%T", inner), err)
			return pick(p, nil, errors.ErrUnsupported, driver.ErrBadConn)
		}))
	default:
		p.use(h.ctx, h.conn)
	}
}

// use runs a statement to its end on a Tx or a Conn.
//
//nolint:rowserrcheck // readSome checks them
func (p *program) use(ctx context.Context, q querier) {
	if p.IntN(2) == 0 {
		p.readSome(p.runText(ctx, q))
	} else if st := p.prepare(ctx, q); st != nil {
		for range p.IntN(3) {
			p.readSome(p.runStmt(ctx, st))
		}
		if _, inTx := q.(*sql.Tx); !inTx || p.IntN(2) == 0 {
			p.note(st.Close())
		}
	}
}

func (p *program) finish(h *holder) {
	if h.rows != nil {
		p.note(h.rows.Close(), h.rows.Err())
	}
	if h.tx != nil {
		p.note(pick(p, h.tx.Commit, h.tx.Rollback)(), h.tx.Rollback())
	}
	if h.conn != nil {
		p.note(h.conn.Close())
	}
	p.holders = slices.DeleteFunc(p.holders, func(other *holder) bool { return other == h })
}

// cancel ends a holder's context, and waits for database/sql to take back its connection.
func (p *program) cancel(h *holder) {
	if h.conn != nil {
		if p.FakeClock { // otherwise nothing tells when the rollback is over
			h.cancel()
			synctest.Wait()
			p.note(h.conn.PingContext(context.WithoutCancel(h.ctx)))
		}
		p.finish(h)
		return
	}
	inUse := p.db.Stats().InUse
	h.cancel()
	for start := time.Now(); p.db.Stats().InUse >= inUse; {
		if p.FakeClock {
			synctest.Wait()
		}
		if time.Sleep(time.Millisecond); time.Since(start) > 30*time.Second {
			p.t.Fatal("a connection outlived its context")
		}
	}
	p.finish(h)
}

func (p *program) text() string {
	return pick(p, p.Insert, p.Insert, p.Insert, p.Select, p.Select, p.Select, p.Select, "nonsense")
}

func (p *program) prepare(ctx context.Context, q querier) *statement {
	text := p.text()
	st, err := q.PrepareContext(ctx, text)
	if p.note(err); err != nil {
		return nil
	}
	return &statement{st, text}
}

// runText runs a random statement, and returns its rows if it has any.
func (p *program) runText(ctx context.Context, q querier) *sql.Rows {
	text := p.text()
	if text == p.Select {
		return p.queried(q.QueryContext(ctx, text, p.args(text)...))
	}
	p.executed(q.ExecContext(ctx, text, p.args(text)...))
	return nil
}

func (p *program) runStmt(ctx context.Context, st *statement) *sql.Rows {
	if st.text == p.Select {
		return p.queried(st.QueryContext(ctx, p.args(st.text)...))
	}
	p.executed(st.ExecContext(ctx, p.args(st.text)...))
	return nil
}

type (
	celsius int
	shout   string
	refuser struct{}
)

func (s shout) Value() (driver.Value, error) { return strings.ToUpper(string(s)), nil }
func (refuser) Value() (driver.Value, error) { return nil, errors.New("no value") }

// An Option is an argument for the fake driver, which removes it.
type Option struct{}

func (p *program) args(text string) []any {
	n := p.IntN(3)
	args := []any{pick[any](p, n, int64(n), uint8(n), celsius(n), sql.NullInt64{Int64: int64(n), Valid: true})}
	if text == p.Insert {
		args = append(args, pick[any](p, "a", "b", "c", []byte("d"), shout("e"), (*shout)(nil), nil, sql.NullString{}))
	}
	if p.IntN(10) == 0 {
		odd := pick[any](p, struct{}{}, refuser{}, Option{}, sql.Named("s", "f"), []int{1}, uint64(1)<<63)
		args = append(args[:p.IntN(len(args)+1)], odd)
	}
	return args
}

func (p *program) executed(result sql.Result, err error) {
	if p.note(err); err == nil {
		p.note(result.RowsAffected())
		p.note(result.LastInsertId())
	}
}

func (p *program) queried(rows *sql.Rows, err error) *sql.Rows {
	if p.note(err); err == nil {
		p.note(rows.Columns())
	}
	return rows
}

// read reads up to n rows, and reports whether there may be more.
func (p *program) read(rows *sql.Rows, n int) bool {
	for range n {
		if !rows.Next() {
			return false
		}
		var s sql.NullString
		err := rows.Scan(&s)
		p.note(s, err)
	}
	return true
}

func (p *program) readSome(rows *sql.Rows) {
	if rows != nil {
		p.read(rows, p.IntN(20))
		p.note(rows.Close(), rows.Err())
	}
}
