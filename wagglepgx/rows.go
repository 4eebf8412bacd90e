package wagglepgx

import (
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

func (s scope) rows(query func() (pgx.Rows, error)) (pgx.Rows, error) {
	var inner pgx.Rows
	err := s.open(func() (_ bool, err error) {
		inner, err = query() //nolint:sqlclosecheck // the caller closes them
		return err == nil, err
	})
	if err != nil {
		return failed{err}, err
	}
	return &rows{Rows: inner, scope: s}, nil
}

// rows close themselves at their end and after an error, as pgxpool's do.
type rows struct {
	pgx.Rows
	scope  scope
	closed bool
}

func (r *rows) Next() bool {
	if r.closed || r.scope.released {
		return r.Rows.Next()
	}
	r.scope.slot.Busy()
	if !r.Rows.Next() {
		r.Close()
		return false
	}
	r.scope.slot.Idle()
	return true
}

func (r *rows) Scan(dest ...any) error {
	err := r.Rows.Scan(dest...)
	if err != nil {
		r.Close()
	}
	return err
}

func (r *rows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	if err != nil {
		r.Close()
	}
	return values, err
}

func (r *rows) Close() {
	if !r.closed {
		r.closed = true
		_ = r.scope.do(func() error { // the caller has it from Err
			r.Rows.Close()
			return r.Err()
		})
	}
}

func (s scope) row(query func() pgx.Row) pgx.Row {
	r := &row{scope: s}
	_ = s.open(func() (bool, error) {
		r.inner = query()
		return true, nil
	})
	return r
}

type row struct {
	inner pgx.Row
	scope scope
}

func (r *row) Scan(dest ...any) error {
	return r.scope.do(func() error { return r.inner.Scan(dest...) })
}

// failed is the rows, or the row, of a query that did not run.
type failed struct{ err error }

func (f failed) Err() error                                 { return f.err }
func (f failed) Scan(...any) error                          { return f.err }
func (f failed) Values() ([]any, error)                     { return nil, f.err }
func (failed) Close()                                       {}
func (failed) Next() bool                                   { return false }
func (failed) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (failed) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (failed) RawValues() [][]byte                          { return nil }
func (failed) Conn() *pgx.Conn                              { return nil }
func (failed) TypeMap() *pgtype.Map                         { return nil }
