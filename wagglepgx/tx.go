package wagglepgx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func (s scope) begin(begin func() (pgx.Tx, error)) (pgx.Tx, error) {
	var inner pgx.Tx
	err := s.open(func() (_ bool, err error) {
		inner, err = begin()
		return err == nil, err
	})
	if err != nil {
		return nil, err
	}
	return s.transaction(inner), nil
}

// transaction returns inner as a transaction whose end is a call in s.
func (s scope) transaction(inner pgx.Tx) *tx {
	return &tx{scope: scope{checkout: s.checkout, to: inner}, inner: inner, outer: s}
}

type tx struct {
	scope
	inner pgx.Tx
	outer scope
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	return t.begin(func() (pgx.Tx, error) { return t.inner.Begin(ctx) })
}

func (t *tx) Commit(ctx context.Context) error {
	return t.outer.do(func() error { return t.inner.Commit(ctx) })
}

func (t *tx) Rollback(ctx context.Context) error {
	return t.outer.do(func() error { return t.inner.Rollback(ctx) })
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	err = t.do(func() error {
		description, err = t.inner.Prepare(ctx, name, sql)
		return err
	})
	return description, err
}

func (t *tx) LargeObjects() pgx.LargeObjects { return t.inner.LargeObjects() }
func (t *tx) Conn() *pgx.Conn                { return t.inner.Conn() }
