package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"

	_ "modernc.org/sqlite"
)

type sqlite struct{ *sql.DB }

const schema = `
	PRAGMA journal_mode = WAL;
	CREATE TABLE IF NOT EXISTS balances (account TEXT PRIMARY KEY, cents INTEGER, line INTEGER);
	CREATE TABLE IF NOT EXISTS stream AS SELECT 0 AS committed;`

func openSQLite(ctx context.Context, path string) (sqlite, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path))
	if err != nil {
		return sqlite{}, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return sqlite{}, errors.Join(err, db.Close())
	}
	return sqlite{db}, nil
}

func (db sqlite) load(ctx context.Context, account string) (balance, error) {
	b := balance{account: account}
	err := db.QueryRowContext(ctx, `SELECT cents, line FROM balances WHERE account = ?`, account).Scan(&b.cents, &b.offset)
	if errors.Is(err, sql.ErrNoRows) {
		return b, nil
	}
	return b, err
}

func (db sqlite) save(ctx context.Context, balances []balance) error {
	latest := map[string]balance{}
	for _, b := range balances {
		latest[b.account] = b
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, b := range latest {
		if _, err := tx.ExecContext(ctx, `REPLACE INTO balances VALUES (?, ?, ?)`, b.account, b.cents, b.offset); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func (db sqlite) committed(ctx context.Context) (offset int, err error) {
	err = db.QueryRowContext(ctx, `SELECT committed FROM stream`).Scan(&offset)
	return offset, err
}

func (db sqlite) commit(ctx context.Context, offset int) error {
	_, err := db.ExecContext(ctx, `UPDATE stream SET committed = ?`, offset)
	return err
}

// totals returns each account's cents, as JSON.
func (db sqlite) totals(ctx context.Context) (totals string, err error) {
	err = db.QueryRowContext(ctx, `SELECT json_group_object(account, cents ORDER BY account) FROM balances`).Scan(&totals)
	return totals, err
}
