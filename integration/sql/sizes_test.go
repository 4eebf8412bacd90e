package sql_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

// napPerRow takes at least a millisecond for each row that it gives.
const napPerRow = "SELECT pg_sleep(0.001) FROM generate_series(1, 9) n "

// wantSplit runs jobs of two sizes until some class is split by key.
func wantSplit(t *testing.T, gate *waggle.Gate, key string, run func(size int) error) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	for range 1500 {
		check(t, run(1+3*random.IntN(2)))
		if slices.ContainsFunc(gate.Stats().Classes, func(c waggle.ClassStats) bool { return slices.Contains(c.SplitBy, key) }) {
			return
		}
	}
	t.Errorf("no class is split by %s", key)
}

func TestSizesSplitAStatement(t *testing.T) {
	forBoth(t, waggle.Config{}, 0, func(t *testing.T, c *client) {
		wantSplit(t, c.Gate, "(limit)", func(size int) error {
			return c.exec(t.Context(), napPerRow+"WHERE n > $1 LIMIT $2", 0, size)
		})
		wantSplit(t, c.Gate, "(list)", func(size int) error {
			return c.exec(t.Context(), napPerRow+"WHERE n = ANY($1)", []int32{1, 2, 3, 4}[:size])
		})
	})
}

func TestSizesSplitAPreparedStatement(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	db := wagglesql.OpenDB(gate, mariaDB(t))
	t.Cleanup(func() { check(t, db.Close()) })
	stmt, err := db.PrepareContext(t.Context(), "SELECT sleep(0.003) FROM (SELECT 1"+strings.Repeat(" UNION ALL SELECT 1", 4)+") t LIMIT ?")
	check(t, err)
	defer stmt.Close()
	wantSplit(t, gate, "(limit)", func(size int) error {
		_, err := stmt.ExecContext(t.Context(), size)
		return err
	})
}

func TestSizesOfPgxsOwnForms(t *testing.T) {
	ctx, gate := t.Context(), waggle.NewGate(waggle.Config{})
	pool, err := wagglepgx.New(ctx, gate, pgtest.Database(t))
	check(t, err)
	defer pool.Close()
	wantSplit(t, gate, "(limit)", func(size int) error {
		_, err := pool.Exec(ctx, napPerRow+"LIMIT @n", pgx.NamedArgs{"n": size})
		return err
	})
	wantSplit(t, gate, "(offset)", func(size int) error {
		_, err := pool.Exec(ctx, napPerRow+"LIMIT 1 OFFSET $1", pgx.QueryExecModeExec, size)
		return err
	})
	wantSplit(t, gate, "(batch)", func(size int) error {
		var b pgx.Batch
		for range size {
			b.Queue("SELECT pg_sleep(0.001)")
		}
		return pool.SendBatch(waggle.With(ctx, waggle.Work{Class: "named"}), &b).Close()
	})
}
