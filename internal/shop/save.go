package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/waggle/waggle/stage"
)

const insertSQL = `INSERT INTO orders (reference, sku, quantity) VALUES (?, ?, ?)`

// Save commits one order in a transaction of its own. It runs to the end even
// if ctx does not, because a write that is cut short may or may not commit.
func (s *Store) Save(ctx context.Context, o Order) (Receipt, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return insert(context.WithoutCancel(ctx), s.insert, o)
}

// SaveAll is like Save, with one transaction for all the orders. An order that
// breaks a constraint fails alone; after any other error, none is saved.
func (s *Store) SaveAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	if len(in) == 1 {
		out[0].Value, out[0].Err = s.Save(ctx, in[0])
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	ctx = context.WithoutCancel(ctx)
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // a no-op after Commit
	stmt := tx.StmtContext(ctx, s.insert)
	defer stmt.Close()
	for i, o := range in {
		out[i].Value, out[i].Err = insert(ctx, stmt, o)
		if err := out[i].Err; err != nil && !errors.Is(err, errRejected) {
			return err
		}
	}
	return tx.Commit()
}

func insert(ctx context.Context, stmt *sql.Stmt, o Order) (Receipt, error) {
	result, err := stmt.ExecContext(ctx, o.Reference, o.SKU, o.Quantity)
	if fault, ok := errors.AsType[*sqlite.Error](err); ok && fault.Code()&0xff == sqlite3.SQLITE_CONSTRAINT {
		err = fmt.Errorf("%w: %w", errRejected, err)
	}
	if err != nil {
		return Receipt{}, err
	}
	id, err := result.LastInsertId()
	return Receipt{id}, err
}

// saveReserved is Save, and puts back the stock of an order that fails.
func (s *Store) saveReserved(ctx context.Context, o Order) (Receipt, error) {
	receipt, err := s.Save(ctx, o)
	if err != nil {
		s.unreserve(o)
	}
	return receipt, err
}

// saveAllReserved is the same for SaveAll.
func (s *Store) saveAllReserved(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	err := s.SaveAll(ctx, in, out)
	for i, o := range in {
		if err != nil || out[i].Err != nil {
			s.unreserve(o)
		}
	}
	return err
}
