package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/wagglesql"
)

const largestPool = 256

// A side is one way to reach the database.
type side struct {
	name string
	open func(context.Context, *target) (client, error)
}

type client struct {
	run   func(context.Context, query) error
	close func()
}

// A target is the database, as one side reaches it.
type target struct {
	url   string
	dials atomic.Int64
}

// connected prepares the mix on a new connection, so that no peer pays for that in a burst.
func (t *target) connected(ctx context.Context, conn *pgx.Conn) error {
	t.dials.Add(1)
	for _, k := range mix {
		if _, err := conn.Prepare(ctx, k.sql, k.sql); err != nil {
			return err
		}
	}
	return nil
}

// sides returns every side. The peers open all their connections beforehand and
// never ping them, while Waggle's pools dial as they go.
func sides() []side {
	all := []side{
		gatedSQL("wagglesql", waggle.Config{}),
		gatedPGX("wagglepgx", waggle.Config{}),
		gatedPGX("wagglepgx, level by hand", waggle.Config{Level: runtime.NumCPU()}),
	}
	for _, size := range []int{4, 16, 64, 128, largestPool} {
		all = append(all,
			side{fmt.Sprint("database/sql ", size), func(ctx context.Context, t *target) (client, error) { return t.openSQL(ctx, size) }},
			side{fmt.Sprint("pgxpool ", size), func(ctx context.Context, t *target) (client, error) { return t.openPGX(ctx, size) }})
	}
	limiter := adaptivelimiter.NewBuilder[int]
	return append(all,
		limited("failsafe-go default", limiter()),
		limited("failsafe-go quick", limiter().WithLimits(1, largestPool, 20).WithRecentWindow(50*time.Millisecond, time.Second, 20)),
		limited("failsafe-go wide", limiter().WithLimits(1, largestPool, largestPool).WithMaxLimitFactor(largestPool)))
}

func gatedSQL(name string, config waggle.Config) side {
	return side{name, func(_ context.Context, t *target) (client, error) {
		connector, err := t.connector()
		if err != nil {
			return client{}, err
		}
		db := wagglesql.OpenDB(waggle.NewGate(config), connector)
		db.SetMaxOpenConns(32) // as wagglepgx.New does
		db.SetMaxIdleConns(32) // as the peers keep all theirs
		return sqlClient(db), nil
	}}
}

func gatedPGX(name string, config waggle.Config) side {
	return side{name, func(ctx context.Context, t *target) (client, error) {
		poolConfig, err := t.poolConfig(32) // as wagglepgx.New does
		if err != nil {
			return client{}, err
		}
		pool, err := wagglepgx.NewWithConfig(ctx, waggle.NewGate(config), poolConfig)
		return pgxClient(pool), err
	}}
}

func (t *target) connector(options ...stdlib.OptionOpenDB) (driver.Connector, error) {
	config, err := pgx.ParseConfig(t.url)
	if err != nil {
		return nil, err
	}
	return stdlib.GetConnector(*config, append(options, stdlib.OptionAfterConnect(t.connected))...), nil
}

func (t *target) poolConfig(size int) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(t.url)
	if err == nil {
		config.MaxConns, config.AfterConnect = int32(size), t.connected
	}
	return config, err
}

func (t *target) openSQL(ctx context.Context, size int) (client, error) {
	connector, err := t.connector(stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }))
	if err != nil {
		return client{}, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return sqlClient(db), holdAll(size, func() (func(), error) {
		conn, err := db.Conn(ctx)
		return func() { conn.Close() }, err
	})
}

func (t *target) openPGX(ctx context.Context, size int) (client, error) {
	config, err := t.poolConfig(size)
	if err != nil {
		return client{}, err
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return client{}, err
	}
	return pgxClient(pool), holdAll(size, func() (func(), error) {
		conn, err := pool.Acquire(ctx)
		return conn.Release, err
	})
}

// holdAll takes n connections at once, and gives them back.
func holdAll(n int, take func() (giveBack func(), _ error)) error {
	var mu sync.Mutex
	var held []func()
	var takers errgroup.Group
	takers.SetLimit(4)
	for range n {
		takers.Go(func() error {
			giveBack, err := take()
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				held = append(held, giveBack)
			}
			return err
		})
	}
	err := takers.Wait()
	for _, giveBack := range held {
		giveBack()
	}
	return err
}

// limited is an adaptive limiter that queues and never refuses, before the largest pgxpool.
func limited(name string, builder adaptivelimiter.Builder[int]) side {
	return side{name, func(ctx context.Context, t *target) (client, error) {
		limiter := builder.WithQueueing(1e6, 1e6).Build()
		pool, err := t.openPGX(ctx, largestPool)
		return client{close: pool.close, run: func(ctx context.Context, q query) error {
			permit, err := limiter.AcquirePermit(ctx)
			if err != nil {
				return err
			}
			defer permit.Record()
			return pool.run(ctx, q)
		}}, err
	}}
}

func sqlClient(db *sql.DB) client {
	return client{close: func() { db.Close() }, run: func(ctx context.Context, q query) error {
		return db.QueryRowContext(ctx, q.sql, q.product).Scan(new(int64))
	}}
}

// A pgxPool is a pgxpool.Pool or a wagglepgx.Pool.
type pgxPool interface {
	Begin(context.Context) (pgx.Tx, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	Close()
}

func pgxClient(pool pgxPool) client {
	return client{close: pool.Close, run: func(ctx context.Context, q query) error {
		return pool.QueryRow(ctx, q.sql, q.product).Scan(new(int64))
	}}
}
