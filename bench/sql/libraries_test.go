package main

// sqlx must work unchanged. It is tested here to keep it out of the main module.

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglesql"
)

type author struct {
	ID   int
	Name string
}

const createAuthors = `CREATE TABLE authors (id serial PRIMARY KEY, name text)`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkedGate returns a gate that must end up empty, having seen a transaction
// begun by this test, and no data.
func checkedGate(t *testing.T) *waggle.Gate {
	gate := waggle.NewGate(waggle.Config{})
	t.Cleanup(func() {
		stats := gate.Stats()
		test, _, _ := strings.Cut(t.Name(), "/")
		ours := func(c waggle.ClassStats) bool {
			place, ok := strings.CutPrefix(c.Name, "transaction at ")
			place, _, _ = strings.Cut(place, " from ")
			return ok && strings.Contains(place, test)
		}
		leaks := func(c waggle.ClassStats) bool { return strings.Contains(strings.ToLower(c.Name), "frisch") }
		if stats.Running != 0 || !slices.ContainsFunc(stats.Classes, ours) || slices.ContainsFunc(stats.Classes, leaks) {
			t.Errorf("the gate ended as %+v", stats)
		}
	})
	return gate
}

func openDB(t *testing.T) *sql.DB {
	db, err := wagglesql.Open(checkedGate(t), "pgx", pgtest.Database(t))
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	db.SetMaxOpenConns(4)
	return db
}

func TestSQLX(t *testing.T) {
	ctx, db := t.Context(), sqlx.NewDb(openDB(t), "pgx")
	db.MustExecContext(ctx, createAuthors)
	tx := db.MustBeginTx(ctx, nil)
	_, err := tx.NamedExecContext(ctx, `INSERT INTO authors (name) VALUES (:name)`, []author{{Name: "Frisch"}, {Name: "Seeley"}})
	check(t, errors.Join(err, tx.Commit()))

	stmt, err := db.PrepareNamedContext(ctx, `SELECT * FROM authors WHERE name = :name`)
	check(t, err)
	defer stmt.Close()
	var one author
	check(t, stmt.GetContext(ctx, &one, author{Name: "Seeley"}))
	var all []author
	check(t, db.SelectContext(ctx, &all, `SELECT * FROM authors WHERE name = 'Frisch' OR id = ANY($1)`, []int{2}))
	if one.ID != 2 || len(all) != 2 {
		t.Errorf("got %v and %v", one, all)
	}
}
