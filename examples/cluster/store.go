package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"

	_ "modernc.org/sqlite"

	"github.com/waggle/waggle/stage"
)

// A store stands for the database that a real shop's machines would share.
type store struct{ *sql.DB }

const schema = `
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS fences (stage TEXT, part INTEGER, token INTEGER, PRIMARY KEY (stage, part));
CREATE TABLE IF NOT EXISTS stock (sku INTEGER PRIMARY KEY, reserved INTEGER);
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, reference TEXT, sku INTEGER, quantity INTEGER);`

func openStore(ctx context.Context, path string) (store, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_txlock=immediate&_pragma=busy_timeout(10000)")
	if err != nil {
		return store{}, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return store{}, errors.Join(err, db.Close())
	}
	return store{db}, nil
}

var errReplaced = errors.New("the partition has a later owner")

// fenced runs a transaction, unless a later owner of the partition has run one.
// A lease cannot stop a process that was paused in mid-call; this does.
func (db store) fenced(ctx context.Context, name string, p stage.Partition, write func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	var latest uint64
	err = tx.QueryRowContext(ctx, `INSERT INTO fences VALUES (?, ?, ?)
		ON CONFLICT DO UPDATE SET token = max(token, excluded.token) RETURNING token`, name, p.Index, p.Token).Scan(&latest)
	if err != nil {
		return err
	}
	if latest != p.Token {
		return errReplaced
	}
	if err := write(tx); err != nil {
		return err
	}
	return tx.Commit()
}
