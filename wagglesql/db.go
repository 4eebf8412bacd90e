// Package wagglesql makes the queries and transactions of a [sql.DB] wait in a
// gate, in order of urgency, where database/sql would pick a waiter at random.
//
//	db := wagglesql.OpenDB(waggle.NewGate(waggle.Config{}), connector)
//
// A statement's class is its fingerprint, and a transaction's is the function that
// began it, unless the context names one with [waggle.With].
package wagglesql

// database/sql asks for a connection before it shows the statement, and at its cap
// it queues callers where we cannot order them. So the cap is lifted out of
// database/sql (cap.go), and what it pools are handles (handle.go).
//
// A handle dials a real connection if there is room, and owns it until
// database/sql closes the handle. So lifetime, idle time and idle count stay with
// database/sql, and without contention the driver sees exactly the usual calls.
//
// A handle waits in the gate at its first call. It then uses its own connection if
// that is free, and otherwise borrows one that is (pool.go), until database/sql
// takes the handle back. A handle that owns no connection is never pooled.

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlclass"
	"github.com/waggle/waggle/internal/sqlslot"
)

// OpenDB is [sql.OpenDB] with a gate in front of the connections.
//
// The result's settings keep their effect, but it keeps 32 idle connections by
// default. Its own Stats count waiting callers as connections in use, so call
// [Stats] instead.
func OpenDB(gate *waggle.Gate, c driver.Connector) *sql.DB {
	if gate == nil || c == nil {
		panic("wagglesql: OpenDB needs a gate and a connector")
	}
	front := &connector{classes: sqlslot.NewClassifier(sqlclass.Unknown), supply: newSupply(gate)}
	front.pool = &pool{source: c, supply: front.supply}
	front.db = sql.OpenDB(front)
	front.db.SetMaxOpenConns(liftedBase)
	front.db.SetMaxIdleConns(sqlslot.UsualSize) // database/sql's 2 would dial for much of any load
	connectors.Store(front.db, front)
	return front.db
}

// Open is [sql.Open] with a gate in front of the connections. See [OpenDB].
func Open(gate *waggle.Gate, driverName, dataSourceName string) (*sql.DB, error) {
	// This is the only way to find a registered driver. It does not connect.
	plain, err := sql.Open(driverName, dataSourceName)
	if err != nil {
		return nil, err
	}
	d := plain.Driver()
	if err := plain.Close(); err != nil {
		return nil, err
	}
	var c driver.Connector = namedSource{d, dataSourceName}
	if d, ok := d.(driver.DriverContext); ok {
		if c, err = d.OpenConnector(dataSourceName); err != nil {
			return nil, err
		}
	}
	return OpenDB(gate, c), nil
}

// Unwrap returns the driver's own connection, given the value that
// [sql.Conn.Raw] passes to its function. It waits in the gate if the Conn has
// not been used yet. Any other driver.Conn is returned as it is.
func Unwrap(ctx context.Context, driverConn any) (driver.Conn, error) {
	switch h := driverConn.(type) {
	case *handle:
		site, features := h.classes.Site()
		if err := h.enter(ctx, func() string { return "connection at " + site }, features); err != nil {
			return nil, err
		}
		h.slot.IgnoreLength()
		h.keep()
		h.idle()
		return h.conn.inner, nil
	case driver.Conn:
		return h, nil
	}
	return nil, fmt.Errorf("wagglesql: Unwrap needs the value that sql.Conn.Raw passes, not a %T", driverConn)
}

type namedSource struct {
	driver driver.Driver
	name   string
}

func (s namedSource) Connect(context.Context) (driver.Conn, error) { return s.driver.Open(s.name) }
func (s namedSource) Driver() driver.Driver                        { return s.driver }

// A connector makes the handles of one sql.DB.
type connector struct {
	db      *sql.DB
	classes *sqlslot.Classifier
	supply  *supply
	pool    *pool

	pooled atomic.Int64 // handles that own a connection and are back in database/sql

	lifting  sync.Mutex
	released int64 // DBStats.WaitCount when the cap was last lifted
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	h := &handle{connector: c, checkout: ctx}
	if isHousekeeping(ctx) {
		return h, nil
	}
	c.readSettings()
	if err := c.pool.dialIfRoom(ctx, h); err != nil {
		return nil, err
	}
	return h, nil
}

func (c *connector) Driver() driver.Driver { return c.pool.source.Driver() }

func (c *connector) Close() error {
	connectors.Delete(c.db)
	err := c.pool.close()
	c.supply.close()
	if source, ok := c.pool.source.(io.Closer); ok {
		err = errors.Join(err, source.Close())
	}
	return err
}
