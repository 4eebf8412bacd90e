//go:build go1.27

package wagglesql_test

import (
	"context"
	"database/sql/driver"
	"testing"

	"github.com/waggle/waggle/wagglesql"
)

// scanning is the fake with rows that scan into a type that database/sql does not know.
type (
	scanning     struct{ *fake }
	scanningConn struct{ *fakeConn }
	scanningRows struct{ fakeRows }
	point        struct{ x, y int }
)

func (s scanning) Connect(context.Context) (driver.Conn, error) {
	return scanningConn{&fakeConn{db: s.fake}}, nil
}

func (scanningConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return &scanningRows{fakeRows{values: []driver.Value{"(1,2)"}}}, nil
}

func (r *scanningRows) NextRow() error { return r.Next(make([]driver.Value, 1)) }

func (r *scanningRows) ScanColumn(_ driver.ScanContext, _ int, dest any) error {
	*dest.(*point) = point{1, 2}
	return nil
}

func TestADriverScansItsOwnColumns(t *testing.T) {
	db := wagglesql.OpenDB(newGate(), scanning{newFake()})
	defer db.Close()
	var got point
	check(t, db.QueryRowContext(t.Context(), "select").Scan(&got))
	want(t, "the point", got, point{1, 2})
}
