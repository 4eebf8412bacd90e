package recipes_test

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/integration/recipes/shoppgx"
	"github.com/waggle/waggle/integration/recipes/shopsql"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

//go:embed schema.sql
var schema string

func addAuthor(ctx context.Context, pool *wagglepgx.Pool, name string) error {
	ctx = waggle.With(ctx, waggle.Work{Class: "add author"}) // optional
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := shoppgx.New(pool).WithTx(tx).CreateAuthor(ctx, name)
		return err
	})
}

func TestSQLCOnPGX(t *testing.T) {
	ctx, gate := t.Context(), waggle.NewGate(waggle.Config{Limit: 1})
	pool, err := wagglepgx.New(ctx, gate, pgtest.Database(t))
	check(t, err)
	defer pool.Close()
	_, err = pool.Exec(ctx, schema)
	check(t, err)

	queries := shoppgx.New(pool)
	_, err = queries.CopyAuthors(ctx, []string{"Frisch", "Lindauer"})
	check(t, errors.Join(err, addAuthor(ctx, pool, "Seeley")))
	queries.DeleteAuthors(ctx, []string{"Frisch", "nobody"}).Exec(func(_ int, err error) { check(t, err) })
	if got, err := queries.ListAuthors(ctx); fmt.Sprint(got) != "[{2 Lindauer} {3 Seeley}]" {
		t.Errorf("got %v, %v", got, err)
	}
	wantClasses(t, gate, "add author", `copy "authors"`, "batch of 2: delete from authors", "select id, name from authors")
}

func TestSQLCOnDatabaseSQL(t *testing.T) {
	ctx, gate := t.Context(), waggle.NewGate(waggle.Config{Limit: 1})
	db, err := wagglesql.Open(gate, "pgx", pgtest.Database(t))
	check(t, err)
	defer db.Close()
	_, err = db.ExecContext(ctx, schema)
	check(t, err)

	prepared, err := shopsql.Prepare(ctx, db)
	check(t, err)
	defer prepared.Close()
	for _, queries := range []*shopsql.Queries{shopsql.New(db), prepared} {
		tx, err := db.BeginTx(ctx, nil)
		check(t, err)
		_, err = queries.WithTx(tx).CreateAuthor(ctx, "Frisch")
		check(t, errors.Join(err, tx.Commit()))
	}
	if got, err := prepared.ListAuthors(ctx); fmt.Sprint(got) != "[{1 Frisch} {2 Frisch}]" {
		t.Errorf("got %v, %v", got, err)
	}
	wantClasses(t, gate, "transaction at recipes_test.TestSQLCOnDatabaseSQL from", "select id, name from authors")
}
