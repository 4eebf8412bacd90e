// Package shop is a small web shop on SQLite or PostgreSQL, served either as
// plain Go or through Waggle. Both run the same handlers and the same SQL.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/waggle/waggle/stage"
)

// A Store is the shop's database, and its stock as counted in memory.
type Store struct {
	readers                   *sql.DB
	product, search, weekSold *sql.Stmt
	orders                    orderWriter

	stock []stockCount // by SKU
}

// An orderWriter saves orders in the way that suits its database. See Store's Save and SaveAll.
type orderWriter interface {
	save(context.Context, Order) (Receipt, error)
	saveAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error
	close() error
}

func newStockedStore(size Size, readers *sql.DB, orders orderWriter) *Store {
	s := &Store{readers: readers, orders: orders, stock: make([]stockCount, size.Products)}
	for sku := range s.stock {
		s.stock[sku].left = size.Stock
	}
	return s
}

// prepare readies the queries, given the database's function for finding a substring.
func (s *Store) prepare(ctx context.Context, position string) error {
	for stmt, text := range map[**sql.Stmt]string{
		&s.product:  productSQL,
		&s.search:   fmt.Sprintf(searchSQL, position),
		&s.weekSold: weekSoldSQL,
	} {
		var err error
		if *stmt, err = s.readers.PrepareContext(ctx, text); err != nil { //nolint:sqlclosecheck // closed with its DB
			return err
		}
	}
	return nil
}

// openAll sizes the readers' pool and opens all of it, so that no burst waits for new connections.
func (s *Store) openAll(ctx context.Context, connections int) error {
	s.readers.SetMaxOpenConns(connections)
	s.readers.SetMaxIdleConns(connections)
	for range connections {
		conn, err := s.readers.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return nil
}

// Close closes the database. SQLite's files stay, and PostgreSQL's schema is dropped.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.orders.close()) }

// Orders returns how many orders have been saved.
func (s *Store) Orders(ctx context.Context) (n int, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT count(*) FROM orders`).Scan(&n)
	return n, err
}

// Audit returns an error unless the orders, the stock in the database and the
// stock in memory add up. No checkout may be in progress.
func (s *Store) Audit(ctx context.Context) error {
	rows, err := s.readers.QueryContext(ctx, `
		SELECT sku, opening, quantity, coalesce(sold, 0)
		FROM stock LEFT JOIN (SELECT sku, sum(quantity) AS sold FROM orders GROUP BY sku) AS sums USING (sku)`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var sku, opening, stored, sold int
		if err := rows.Scan(&sku, &opening, &stored, &sold); err != nil {
			return err
		}
		if counted := s.stock[sku].count(); stored != opening-sold || counted != stored {
			return fmt.Errorf("product %d does not add up: %d of %d were ordered, but %d are left in the database and %d in memory",
				sku, sold, opening, stored, counted)
		}
	}
	return rows.Err()
}
