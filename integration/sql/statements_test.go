package sql_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/waggle/waggle/wagglesql"
)

// MariaDB binds a statement to the database that was current when it was prepared.
func TestEachTenantReadsItsOwnRows(t *testing.T) {
	db := wagglesql.OpenDB(newGate(), mariaDB(t))
	defer db.Close()
	var current string
	check(t, db.QueryRowContext(t.Context(), "SELECT database()").Scan(&current))
	tenants := []string{current + "a", current + "b"}
	for _, tenant := range tenants {
		exec(t, db, "CREATE DATABASE "+tenant)
		exec(t, db, fmt.Sprintf("CREATE TABLE %s.t AS SELECT 1 AS n, '%[1]s' AS tenant", tenant))
	}
	read := func(tenant string) error {
		conn, err := db.Conn(t.Context())
		if err != nil {
			return err
		}
		defer conn.Close()
		var got string
		_, err = conn.ExecContext(t.Context(), "USE "+tenant)
		if err = errors.Join(err, conn.QueryRowContext(t.Context(), "SELECT tenant FROM t WHERE n = ?", 1).Scan(&got)); err == nil && got != tenant {
			return fmt.Errorf("%s read a row of %s", tenant, got)
		}
		return err
	}
	for _, maxOpen := range []int{0, 2} {
		db.SetMaxOpenConns(maxOpen)
		together(t, 4, func(i int) (err error) {
			for n := 0; n < 100 && err == nil; n++ {
				err = read(tenants[i%2])
			}
			return err
		})
	}
}

// For lib/pq, preparing a COPY starts it, and closing the statement ends it.
func TestConcurrentCopies(t *testing.T) {
	db := wagglesql.OpenDB(newGate(), libpq(t))
	defer db.Close()
	db.SetMaxOpenConns(2)
	exec(t, db, "CREATE TABLE t (n int)")
	together(t, 60, func(i int) error {
		tx, err := db.BeginTx(t.Context(), nil)
		if err != nil {
			return err
		}
		copying, err := tx.PrepareContext(t.Context(), "COPY t (n) FROM STDIN")
		if err != nil {
			return errors.Join(err, tx.Rollback())
		}
		_, rowErr := copying.ExecContext(t.Context(), i)
		_, endErr := copying.ExecContext(t.Context())
		return errors.Join(rowErr, endErr, copying.Close(), tx.Commit()) //nolint:sqlclosecheck // its error counts
	})
	var stored int
	check(t, db.QueryRowContext(t.Context(), "SELECT count(DISTINCT n) FROM t").Scan(&stored))
	want(t, "rows", stored, 60)
}

func TestPreparingAgainSeesAChangedTable(t *testing.T) {
	db := wagglesql.OpenDB(newGate(), libpq(t))
	defer db.Close()
	exec(t, db, "CREATE TABLE t AS SELECT 1 AS a")
	before, err := db.PrepareContext(t.Context(), "SELECT * FROM t")
	check(t, err)
	defer before.Close()
	check(t, before.QueryRowContext(t.Context()).Scan(new(int)))
	exec(t, db, "ALTER TABLE t ADD b int DEFAULT 2")
	after, err := db.PrepareContext(t.Context(), "SELECT * FROM t")
	check(t, err)
	defer after.Close()
	check(t, after.QueryRowContext(t.Context()).Scan(new(int), new(int)))
}
