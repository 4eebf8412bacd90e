package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jedib0t/go-pretty/v6/table"
	"modernc.org/sqlite"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

// A pair is the same call without a gate and with one.
type pair struct {
	name        string
	bare, gated func() error
}

const manyProducts = `SELECT cents FROM products LIMIT 50000`

var lookup = mix[0].sql

func reportCost(ctx context.Context, url string, o options) error {
	gate := func() *waggle.Gate { return waggle.NewGate(waggle.Config{}) }
	postgres, err := (&target{url: url}).connector()
	if err != nil {
		return err
	}
	memory, err := sqlite.NewConnector(":memory:")
	if err != nil {
		return err
	}
	bareSQL, gatedSQL := sql.OpenDB(postgres), wagglesql.OpenDB(gate(), postgres)
	bareLite, gatedLite := sql.OpenDB(memory), wagglesql.OpenDB(gate(), memory)
	for _, db := range []*sql.DB{bareSQL, gatedSQL, bareLite, gatedLite} {
		defer db.Close()
	}
	for _, db := range []*sql.DB{bareLite, gatedLite} {
		if _, err := db.ExecContext(ctx, `CREATE TABLE products (id INTEGER PRIMARY KEY, cents); INSERT INTO products VALUES (7, 7)`); err != nil {
			return err
		}
	}
	barePGX, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer barePGX.Close()
	gatedPGX, err := wagglepgx.New(ctx, gate(), url)
	if err != nil {
		return err
	}
	defer gatedPGX.Close()

	pairs := []pair{
		pairOf(ctx, "Point query, wagglesql", pointSQL, bareSQL, gatedSQL),
		pairOf[pgxPool](ctx, "Point query, wagglepgx", pointPGX, barePGX, gatedPGX),
		pairOf(ctx, "Transaction of one query, wagglesql", transactionSQL, bareSQL, gatedSQL),
		pairOf[pgxPool](ctx, "Transaction of one query, wagglepgx", transactionPGX, barePGX, gatedPGX),
		pairOf(ctx, "50,000 rows, wagglesql", readSQL, bareSQL, gatedSQL),
		pairOf[pgxPool](ctx, "50,000 rows, wagglepgx", readPGX, barePGX, gatedPGX),
		pairOf(ctx, "Point query, wagglesql on SQLite in memory", pointSQL, bareLite, gatedLite),
	}
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Call", "Bare, µs", "With a gate, µs", "Added"})
	for _, p := range pairs {
		bare, gated, err := p.time(o.length / time.Duration(len(pairs)))
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		t.AppendRow(table.Row{p.name, fmt.Sprintf("%.1f", bare), fmt.Sprintf("%.1f", gated), fmt.Sprintf("%+.1f%%", 100*(gated/bare-1))})
	}
	fmt.Printf("\n%s\n", t.RenderMarkdown())
	return nil
}

func pairOf[DB any](ctx context.Context, name string, call func(context.Context, DB) error, bare, gated DB) pair {
	return pair{name, func() error { return call(ctx, bare) }, func() error { return call(ctx, gated) }}
}

// time gives the sides turns of 10 ms, so that both meet the same noise, and
// returns the median of each one's turns, in microseconds a call.
func (p pair) time(length time.Duration) (bare, gated float64, _ error) {
	var turns [2][]time.Duration
	for begun := time.Now(); time.Since(begun) < length; {
		for i, call := range []func() error{p.bare, p.gated} {
			start, calls := time.Now(), time.Duration(0)
			for ; time.Since(start) < 10*time.Millisecond; calls++ {
				if err := call(); err != nil {
					return 0, 0, err
				}
			}
			turns[i] = append(turns[i], time.Since(start)/calls)
		}
	}
	return median(turns[0]).Seconds() * 1e6, median(turns[1]).Seconds() * 1e6, nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func pointSQL(ctx context.Context, db *sql.DB) error {
	return db.QueryRowContext(ctx, lookup, 7).Scan(new(int))
}

func pointPGX(ctx context.Context, db pgxPool) error {
	return db.QueryRow(ctx, lookup, 7).Scan(new(int))
}

func transactionSQL(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return errors.Join(tx.QueryRowContext(ctx, lookup, 7).Scan(new(int)), tx.Commit())
}

func transactionPGX(ctx context.Context, db pgxPool) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return tx.QueryRow(ctx, lookup, 7).Scan(new(int)) })
}

func readSQL(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx, manyProducts)
	if err != nil {
		return err
	}
	defer rows.Close()
	for cents := new(int); err == nil && rows.Next(); {
		err = rows.Scan(cents)
	}
	return errors.Join(err, rows.Err())
}

func readPGX(ctx context.Context, db pgxPool) error {
	rows, _ := db.Query(ctx, manyProducts) // ForEachRow closes them, and has the error
	_, err := pgx.ForEachRow(rows, []any{new(int)}, func() error { return nil })
	return err
}
