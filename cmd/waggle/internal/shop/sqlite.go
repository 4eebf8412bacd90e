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

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/waggle/waggle/stage"
)

//go:embed sqlite.sql
var sqliteSchema string

type sqliteOrders struct {
	// SQLite takes one writer at a time. A mutex admits writers roughly in order,
	// where a pool would pick at random, and SQLite's own lock would poll.
	writing sync.Mutex
	writer  *sql.DB // of one connection
	insert  *sql.Stmt
}

// Create makes a stocked shop on SQLite in dir, with that many connections for reading.
func Create(ctx context.Context, dir string, size Size, connections int) (_ *Store, err error) {
	path, err := filepath.Abs(filepath.Join(dir, "shop.db"))
	if err != nil {
		return nil, err
	}
	// Every commit reaches the disk. Mapping the file lets connections share its pages.
	// temp_store(MEMORY) would make each sorted row take the driver's one allocator lock.
	dsn := "file:///" + (&url.URL{Path: strings.TrimPrefix(filepath.ToSlash(path), "/")}).EscapedPath() +
		"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=foreign_keys(ON)&_pragma=mmap_size(268435456)"
	writer, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	readers, err := sql.Open("sqlite", dsn+"&_pragma=query_only(ON)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	orders := &sqliteOrders{writer: writer}
	s := newStockedStore(size, readers, orders)
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("creating the shop in %s: %w", dir, err), s.Close())
		}
	}()
	if err := orders.setUp(ctx, size); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, "instr"); err != nil {
		return nil, err
	}
	if err := s.openAll(ctx, connections); err != nil {
		return nil, err
	}
	return s, nil
}

func (b *sqliteOrders) setUp(ctx context.Context, size Size) (err error) {
	if err := b.fill(ctx, size); err != nil {
		return err
	}
	if _, err := b.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`); err != nil {
		return err
	}
	b.insert, err = b.writer.PrepareContext(ctx, `INSERT INTO orders (reference, sku, quantity) VALUES (?, ?, ?)`)
	return err
}

func (b *sqliteOrders) fill(ctx context.Context, size Size) error {
	tx, err := b.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // a no-op after Commit
	if _, err := tx.ExecContext(ctx, sqliteSchema); err != nil {
		return err
	}
	stmt, err := tx.PrepareContext(ctx, `INSERT INTO products VALUES (?, ?, ?, ?, ?)`) //nolint:sqlclosecheck // closed by the defer below
	if err != nil {
		return err
	}
	defer stmt.Close()
	for row := range catalog(size) {
		if _, err := stmt.ExecContext(ctx, row...); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, seedSQL(size)); err != nil {
		return err
	}
	return tx.Commit()
}

func (b *sqliteOrders) close() error { return b.writer.Close() }

func (b *sqliteOrders) save(ctx context.Context, o Order) (Receipt, error) {
	b.writing.Lock()
	defer b.writing.Unlock()
	return insert(ctx, b.insert, o)
}

func (b *sqliteOrders) saveAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	tx, err := b.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // a no-op after Commit
	stmt := tx.StmtContext(ctx, b.insert)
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
	if dbErr, ok := errors.AsType[*sqlite.Error](err); ok && dbErr.Code()&0xff == sqlite3.SQLITE_CONSTRAINT {
		err = fmt.Errorf("%w: %w", errRejected, err)
	}
	if err != nil {
		return Receipt{}, err
	}
	id, err := result.LastInsertId()
	return Receipt{id}, err
}
