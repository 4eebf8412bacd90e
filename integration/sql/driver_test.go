package sql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	"modernc.org/sqlite"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/internal/sqltest"
	"github.com/waggle/waggle/wagglesql"
)

func postgres(t *testing.T) driver.Connector {
	config, err := pgx.ParseConfig(pgtest.Database(t))
	check(t, err)
	return stdlib.GetConnector(*config)
}

func libpq(t *testing.T) driver.Connector {
	c, err := pq.NewConnector(pgtest.Database(t))
	check(t, err)
	return c
}

func sqliteFile(t *testing.T) driver.Connector {
	return sqliteWith(t, "_pragma=busy_timeout(30000)")
}

func sqliteWith(t *testing.T, options string) driver.Connector {
	c, err := sqlite.NewConnector("file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=synchronous(off)&" + options)
	check(t, err)
	return c
}

func newGate() *waggle.Gate { return waggle.NewGate(waggle.Config{}) }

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

// together makes n calls at once.
func together(t *testing.T, n int, call func(i int) error) {
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			if err := call(i); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

var drivers = map[string]func(*testing.T) driver.Connector{
	"pgx":    postgres,
	"pq":     libpq,
	"sqlite": sqliteFile,
	"old": func(t *testing.T) driver.Connector {
		return &sqltest.Recorder{Connector: sqliteFile(t), Style: sqltest.Minimal}
	},
	"quirky": func(t *testing.T) driver.Connector { return quirky{sqliteFile(t)} },
}

func TestResultsAndErrorsAreThoseOfAPlainDB(t *testing.T) {
	for name, connector := range drivers {
		t.Run(name, func(t *testing.T) {
			gate := newGate()
			plain, gated := transcript(t, sql.OpenDB(connector(t))), transcript(t, wagglesql.OpenDB(gate, connector(t)))
			for i := range plain {
				want(t, fmt.Sprint("step ", i), gated[i], plain[i])
			}
			want(t, "slots in use", gate.Stats().Running, 0)
		})
	}
}

type celsius int

type shout string

func (s shout) Value() (driver.Value, error) { return strings.ToUpper(string(s)), nil }

// transcript uses much of database/sql, rightly and wrongly, and records what came back.
//
//nolint:rowserrcheck // table checks them
func transcript(t *testing.T, db *sql.DB) (lines []string) {
	defer db.Close()
	ctx := t.Context()
	say := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	result := func(r sql.Result, err error) {
		if err != nil {
			say(err)
			return
		}
		say(fmt.Sprint(r.RowsAffected()), fmt.Sprint(r.LastInsertId()))
	}
	table := func(rows *sql.Rows, err error) {
		if err != nil {
			say(err)
			return
		}
		defer rows.Close()
		types, err := rows.ColumnTypes()
		check(t, err)
		var all []any
		for _, c := range types {
			all = append(all, fmt.Sprintf("%+v", *c), c.ScanType())
		}
		for rows.Next() {
			var value any
			all = append(all, rows.Scan(&value), value)
		}
		say(all, rows.NextResultSet(), rows.Err())
	}

	say(fmt.Sprintf("%T", db.Driver()), db.PingContext(ctx))
	result(db.ExecContext(ctx, "CREATE TABLE t (n integer PRIMARY KEY, s varchar(9), d numeric(5, 2))"))
	const insert = "INSERT INTO t (n, s) VALUES ($1, $2)"
	stmt, err := db.PrepareContext(ctx, insert)
	check(t, err)
	defer stmt.Close()
	for i, args := range [][]any{{"a"}, {shout("b")}, {(*shout)(nil)}, {sql.NullString{}}, {struct{}{}}, {}, {"c", "d"}, {option{}, "f"}, {sql.Named("s", "e")}} {
		result(db.ExecContext(ctx, insert, append([]any{celsius(i)}, args...)...))
		result(stmt.ExecContext(ctx, append([]any{celsius(i + 100)}, args...)...))
	}
	result(stmt.ExecContext(ctx, 0, "again"))
	table(db.QueryContext(ctx, "SELECT s FROM t ORDER BY n"))
	table(db.QueryContext(ctx, "SELECT d FROM t WHERE n = ANY($1)", []int{0, 1}))
	table(db.QueryContext(ctx, "SELECT nonsense"))
	say(db.QueryRowContext(ctx, "SELECT n FROM t WHERE n < 0").Scan(new(int)))
	_, err = db.PrepareContext(ctx, "nonsense") //nolint:sqlclosecheck // it fails
	say(err)

	for _, options := range []*sql.TxOptions{nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}, {Isolation: sql.LevelLinearizable}} {
		tx, err := db.BeginTx(ctx, options)
		if say(err); err != nil {
			continue
		}
		result(tx.StmtContext(ctx, stmt).ExecContext(ctx, 1000, "tx")) //nolint:sqlclosecheck // closed with tx
		table(tx.QueryContext(ctx, "SELECT count(*) FROM t"))
		say(tx.Rollback(), tx.Commit())
	}

	conn, err := db.Conn(ctx)
	check(t, err)
	result(conn.ExecContext(ctx, "CREATE TEMPORARY TABLE mine (n integer)"))
	table(db.QueryContext(ctx, "SELECT n FROM mine"))
	table(conn.QueryContext(ctx, "SELECT count(*) FROM mine"))
	say(conn.Close(), db.Close(), db.PingContext(ctx))
	return lines
}

func TestASlotIsHeldAsLongAsItsConnection(t *testing.T) {
	for name, connector := range drivers {
		t.Run(name, func(t *testing.T) {
			ctx, gate := t.Context(), newGate()
			db := wagglesql.OpenDB(gate, connector(t))
			defer db.Close()
			held := func(when string, n int) { t.Helper(); want(t, "slots "+when, gate.Stats().Running, n) }

			row := db.QueryRowContext(ctx, "SELECT 1")
			held("before Scan", 1)
			check(t, row.Scan(new(int)))
			held("after Scan", 0)

			stmt, err := db.PrepareContext(ctx, "SELECT CAST($1 AS integer), CAST($2 AS text)")
			check(t, err)
			defer stmt.Close()
			held("after Prepare", 0)
			rows, err := stmt.QueryContext(ctx, 1, "a")
			check(t, err)
			defer rows.Close()
			rows.Next()
			held("in rows", 1)
			rows.Next()
			check(t, rows.Err())
			held("after the last row", 0)

			conn, err := db.Conn(ctx)
			check(t, err)
			tx, err := conn.BeginTx(ctx, nil)
			check(t, err)
			check(t, tx.Commit())
			held("in a Conn", 1)
			check(t, conn.Close())
			held("after the Conn", 0)
		})
	}
}

func TestTwoStatementsOfOneTextAreSeparate(t *testing.T) {
	ctx := t.Context()
	db := wagglesql.OpenDB(newGate(), sqliteFile(t))
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	check(t, err)
	defer func() { check(t, tx.Commit()) }()
	var open []*sql.Rows
	for i := range 2 {
		stmt, err := tx.PrepareContext(ctx, "SELECT ?1 UNION ALL SELECT ?1")
		check(t, err)
		defer stmt.Close()
		rows, err := stmt.QueryContext(ctx, i) //nolint:rowserrcheck // checked below
		check(t, err)
		defer rows.Close()
		open = append(open, rows)
	}
	for turn := range 4 {
		got, rows := -1, open[turn%2]
		rows.Next()
		check(t, rows.Scan(&got))
		want(t, "the value", got, turn%2)
	}
}

func TestUnwrapGivesTheDriversConnection(t *testing.T) {
	ctx, gate := t.Context(), newGate()
	db := wagglesql.OpenDB(gate, postgres(t))
	defer db.Close()
	exec(t, db, "CREATE TABLE t (n int)")
	conn, err := db.Conn(ctx)
	check(t, err)
	check(t, conn.Raw(func(driverConn any) error {
		inner, err := wagglesql.Unwrap(ctx, driverConn)
		check(t, err)
		want(t, "slots in Raw", gate.Stats().Running, 1)
		_, err = inner.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}}))
		return err
	}))
	check(t, conn.Close())
	want(t, "slots after", gate.Stats().Running, 0)
}

func TestAPoolsIdleConnectionsSurviveARestart(t *testing.T) {
	config, err := pgx.ParseConfig(pgtest.Database(t))
	check(t, err)
	always := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })
	db := wagglesql.OpenDB(newGate(), stdlib.GetConnector(*config, always))
	defer db.Close()
	var open []*sql.Tx
	for range 5 {
		tx, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		open = append(open, tx)
	}
	for _, tx := range open {
		check(t, tx.Commit())
	}
	check(t, pgtest.Shared(t).Restart(t.Context()))
	exec(t, db, "SELECT 1")
}

func TestADatabaseInMemorySurvivesBursts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, err := wagglesql.Open(newGate(), "sqlite", ":memory:")
		check(t, err)
		defer db.Close()
		exec(t, db, "CREATE TABLE t (n)")
		for range 3 {
			db.SetMaxOpenConns(1)
			together(t, 20, func(int) error {
				tx, err := db.BeginTx(t.Context(), nil)
				if err != nil {
					return err
				}
				time.Sleep(time.Second)
				return tx.Commit()
			})
			time.Sleep(24 * time.Hour)
		}
		ctx, cancel := context.WithCancel(t.Context())
		_, err = db.BeginTx(ctx, nil)
		check(t, err)
		cancel()
		exec(t, db, "INSERT INTO t VALUES (1)")
	})
}
