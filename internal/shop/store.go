// Package shop is a small web shop on SQLite, served either as plain Go or
// through Waggle. Both run the same handlers and the same SQL.
package shop

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"

	_ "modernc.org/sqlite" // the driver
)

//go:embed schema.sql
var schema string

// A Store is the shop's database, and its stock as counted in memory.
type Store struct {
	readers                   *sql.DB
	product, search, weekSold *sql.Stmt

	// SQLite takes one writer at a time. A mutex lets them in about in order,
	// where a pool would pick at random, and SQLite's own lock would poll.
	writing sync.Mutex
	writer  *sql.DB // of one connection
	insert  *sql.Stmt

	bins []bin // by SKU
}

// Create makes a stocked shop in dir, with that many connections for reading.
func Create(ctx context.Context, dir string, size Size, connections int) (*Store, error) {
	s := &Store{bins: make([]bin, size.Products)}
	for sku := range s.bins {
		s.bins[sku].left = size.Stock
	}
	path, err := filepath.Abs(filepath.Join(dir, "shop.db"))
	if err != nil {
		return nil, err
	}
	// Every commit reaches the disk. Mapping the file lets connections share its pages.
	// temp_store(MEMORY) would make each sorted row take the driver's one allocator lock.
	dsn := "file:///" + (&url.URL{Path: strings.TrimPrefix(filepath.ToSlash(path), "/")}).EscapedPath() +
		"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=foreign_keys(ON)&_pragma=mmap_size(268435456)"
	if s.writer, err = sql.Open("sqlite", dsn); err != nil {
		return nil, err
	}
	if s.readers, err = sql.Open("sqlite", dsn+"&_pragma=query_only(ON)"); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	if err := s.setUp(ctx, size, connections); err != nil {
		return nil, errors.Join(fmt.Errorf("creating the shop in %s: %w", dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) setUp(ctx context.Context, size Size, connections int) error {
	s.writer.SetMaxOpenConns(1)
	s.readers.SetMaxOpenConns(connections)
	s.readers.SetMaxIdleConns(connections)
	if err := fill(ctx, s.writer, size); err != nil {
		return err
	}
	if _, err := s.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`); err != nil {
		return err
	}
	for _, p := range []struct {
		stmt **sql.Stmt
		db   *sql.DB
		text string
	}{
		{&s.product, s.readers, productSQL},
		{&s.search, s.readers, searchSQL},
		{&s.weekSold, s.readers, weekSoldSQL},
		{&s.insert, s.writer, insertSQL},
	} {
		var err error
		if *p.stmt, err = p.db.PrepareContext(ctx, p.text); err != nil { //nolint:sqlclosecheck // closed with its DB
			return err
		}
	}
	// Open the whole pool now, so that no burst pays for that.
	for range connections {
		conn, err := s.readers.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return nil
}

// Close closes the database. Its files stay.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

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
		FROM stock LEFT JOIN (SELECT sku, sum(quantity) AS sold FROM orders GROUP BY sku) USING (sku)`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var sku, opening, stored, sold int
		if err := rows.Scan(&sku, &opening, &stored, &sold); err != nil {
			return err
		}
		if counted := s.bins[sku].count(); stored != opening-sold || counted != stored {
			return fmt.Errorf("product %d does not add up: %d of %d were ordered, but %d are left in the database and %d in memory",
				sku, sold, opening, stored, counted)
		}
	}
	return rows.Err()
}
