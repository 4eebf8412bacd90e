package main

// Libraries that take a *sql.DB or a DBTX must work unchanged. They are tested
// here to keep them out of the main module.

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

type author struct {
	ID    int
	Name  string
	Books []book `db:"-"`
}

type book struct {
	ID       int
	AuthorID int
	Title    string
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

func TestGORM(t *testing.T) {
	for name, prepare := range map[string]bool{"direct": false, "prepared": true} {
		t.Run(name, func(t *testing.T) {
			db, err := gorm.Open(postgres.New(postgres.Config{Conn: openDB(t)}), &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
			check(t, err)
			for range 2 { // the second reads the columns' types back
				check(t, db.AutoMigrate(&author{}, &book{}))
			}
			check(t, db.Create(&author{Name: "Frisch", Books: []book{{Title: "Bees"}, {Title: "Dances"}}}).Error)
			undo := errors.New("undo")
			check(t, db.Transaction(func(tx *gorm.DB) error {
				err := tx.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Delete(&book{ID: 1}).Error, undo) })
				if !errors.Is(err, undo) {
					t.Errorf("the savepoint gave %v", err)
				}
				return tx.Model(&book{ID: 2}).Update("title", "Tanzsprache").Error
			}))
			var got author
			check(t, db.Preload("Books", "title IN ?", []string{"Bees", "Tanzsprache"}).First(&got, "name = 'Frisch'").Error)
			if len(got.Books) != 2 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// The next two tests call as the code that sqlc generates does.

const createAuthor = `-- name: CreateAuthor :one
INSERT INTO authors (name) VALUES ($1) RETURNING id, name
`

func TestSQLCStyleOnDatabaseSQL(t *testing.T) {
	ctx, db := t.Context(), openDB(t)
	var dbtx interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	} = db
	_, err := dbtx.ExecContext(ctx, createAuthors)
	check(t, err)
	stmt, err := dbtx.PrepareContext(ctx, createAuthor)
	check(t, err)
	defer stmt.Close()
	var a author
	check(t, stmt.QueryRowContext(ctx, "Frisch").Scan(&a.ID, &a.Name))
	tx, err := db.BeginTx(ctx, nil)
	check(t, err)
	err = tx.StmtContext(ctx, stmt).QueryRowContext(ctx, "Seeley").Scan(&a.ID, &a.Name) //nolint:sqlclosecheck // closed with tx
	if check(t, errors.Join(err, tx.Commit())); a.ID != 2 || a.Name != "Seeley" {
		t.Errorf("got %+v", a)
	}
}

func TestSQLCStyleOnPGX(t *testing.T) {
	ctx := t.Context()
	pool, err := wagglepgx.New(ctx, checkedGate(t), pgtest.Database(t))
	check(t, err)
	defer pool.Close()
	var dbtx interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
		QueryRow(context.Context, string, ...any) pgx.Row
		CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
		SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	} = pool
	_, err = dbtx.Exec(ctx, createAuthors)
	check(t, err)
	_, err = dbtx.CopyFrom(ctx, pgx.Identifier{"authors"}, []string{"name"}, pgx.CopyFromRows([][]any{{"Frisch"}}))
	check(t, err)
	tx, err := pool.Begin(ctx)
	check(t, err)
	dbtx = tx
	var a author
	err = dbtx.QueryRow(ctx, createAuthor, "Seeley").Scan(&a.ID, &a.Name)
	if check(t, errors.Join(err, tx.Commit(ctx))); a.ID != 2 || a.Name != "Seeley" {
		t.Errorf("got %+v", a)
	}
}
