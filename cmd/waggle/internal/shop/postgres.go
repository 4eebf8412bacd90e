package shop

import (
	"context"
	"crypto/rand"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglesql"
)

//go:embed postgres.sql
var postgresSchema string

const (
	connectTimeout = 10 * time.Second
	dropTimeout    = 30 * time.Second
)

// A Pool says how a shop reaches PostgreSQL.
type Pool struct {
	Connections int          // at most
	Gate        *waggle.Gate // for its queries to wait in, or nil
}

type postgresOrders struct {
	db     *sql.DB
	config *pgx.ConnConfig
	schema string
}

// CreateOnPostgres makes a stocked shop in a new schema of the database at url.
func CreateOnPostgres(ctx context.Context, url string, size Size, pool Pool) (_ *Store, err error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	orders := &postgresOrders{config: config, schema: "waggle_demo_" + strings.ToLower(rand.Text())}
	config.RuntimeParams["search_path"] = orders.schema
	if connector := stdlib.GetConnector(*config); pool.Gate == nil {
		orders.db = sql.OpenDB(connector)
	} else {
		orders.db = wagglesql.OpenDB(pool.Gate, connector)
	}
	s := newStockedStore(size, orders.db, orders)
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("creating the shop on PostgreSQL: %w", err), s.Close())
		}
	}()
	if err := orders.fill(ctx, size); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, "strpos"); err != nil {
		return nil, err
	}
	if err := s.openAll(ctx, pool.Connections); err != nil {
		return nil, err
	}
	return s, nil
}

// FreeConnections returns about how many more connections the server at url would take.
func FreeConnections(ctx context.Context, url string) (n int, _ error) {
	config, err := parseURL(url)
	if err != nil {
		return 0, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `
		SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int - sum(numbackends)
		FROM pg_stat_database`).Scan(&n)
	return n, err
}

func parseURL(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("the database must be like postgres://user:password@host/name: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	return config, nil
}

func (b *postgresOrders) fill(ctx context.Context, size Size) error {
	conn, err := pgx.ConnectConfig(ctx, b.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// If this were cancelled, the server could still create the schema after close had tried to drop it.
	uncancelled, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
	defer cancel()
	if _, err := conn.Exec(uncancelled, "CREATE SCHEMA "+b.schema+";"+postgresSchema); err != nil {
		return err
	}
	columns := []string{"sku", "name", "description", "category", "cents"}
	if _, err := conn.CopyFrom(ctx, pgx.Identifier{"products"}, columns, pgx.CopyFromRows(slices.Collect(catalog(size)))); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, seedSQL(size)); err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "VACUUM ANALYZE products, stock, sales")
	return err
}

// ErrLeftBehind says that a shop's schema could not be dropped.
var ErrLeftBehind = errors.New("the shop may be left in the database")

func (b *postgresOrders) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
	defer cancel()
	drop := "DROP SCHEMA IF EXISTS " + b.schema + " CASCADE"
	conn, err := pgx.ConnectConfig(ctx, b.config)
	if err == nil {
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, drop)
	}
	if err != nil {
		return fmt.Errorf("%w, so run %q: %w", ErrLeftBehind, drop, err)
	}
	return nil
}

func (b *postgresOrders) save(ctx context.Context, o Order) (r Receipt, _ error) {
	err := b.db.QueryRowContext(ctx, `INSERT INTO orders (reference, sku, quantity) VALUES ($1, $2, $3) RETURNING id`,
		o.Reference, o.SKU, o.Quantity).Scan(&r.ID)
	if rejected(err) {
		err = fmt.Errorf("%w: %w", errRejected, err)
	}
	return r, err
}

func (b *postgresOrders) saveAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	err := b.insertAll(ctx, in, out)
	if !rejected(err) {
		return err
	}
	// PostgreSQL has undone the whole statement, so each order can be tried alone.
	for i, o := range in {
		out[i].Value, out[i].Err = b.save(ctx, o)
	}
	return nil
}

func (b *postgresOrders) insertAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	references, skus, quantities := make([]string, len(in)), make([]int, len(in)), make([]int, len(in))
	results := make(map[string]*stage.Result[Receipt], len(in))
	for i, o := range in {
		references[i], skus[i], quantities[i], results[o.Reference] = o.Reference, o.SKU, o.Quantity, &out[i]
	}
	rows, err := b.db.QueryContext(ctx, `
		INSERT INTO orders (reference, sku, quantity) SELECT * FROM unnest($1::text[], $2::int[], $3::int[])
		RETURNING reference, id`, references, skus, quantities)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var reference string
		var id int64
		if err := rows.Scan(&reference, &id); err != nil {
			return err
		}
		results[reference].Value.ID = id
	}
	return rows.Err()
}

// rejected reports whether PostgreSQL refused the data (class 22) or it broke a constraint (23).
func rejected(err error) bool {
	dbErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(dbErr.Code, "22") || strings.HasPrefix(dbErr.Code, "23"))
}
