// Package wagglesql makes the queries and transactions of a [sql.DB] wait in a
// gate, in order of urgency, where database/sql would pick a waiter at random.
//
//	db := wagglesql.OpenDB(waggle.NewGate(waggle.Config{}), connector)
//
// A statement's class is its fingerprint, and a transaction's is the place where
// it was begun, unless the context names one with [waggle.With].
package wagglesql

// database/sql asks for a connection before it shows the statement, and queues
// out of our sight once it has too many. So what it pools here are handles,
// which cost nothing and which it never runs out of. A handle waits in the gate
// at its first statement, takes a session (a real connection) from our own pool,
// and gives both back when database/sql takes the handle back.

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlclass"
	"github.com/waggle/waggle/internal/sqlslot"
)

const (
	// defaultIdle is as many connections as a gate uses at once.
	defaultIdle = 32
	// lifted is what database/sql is told in place of the user's cap. It is not
	// zero, so that we can see the user set that.
	lifted = math.MaxInt32
)

// OpenDB is [sql.OpenDB] with a gate in front of the connections.
//
// SetMaxOpenConns, SetMaxIdleConns, SetConnMaxLifetime and SetConnMaxIdleTime
// keep their effect, and 32 idle connections are kept by default. The result's
// Stats count waiting callers as connections in use: ask the gate instead.
func OpenDB(gate *waggle.Gate, c driver.Connector) *sql.DB {
	if gate == nil || c == nil {
		panic("wagglesql: OpenDB needs a gate and a connector")
	}
	front := &connector{gate: gate, classes: sqlslot.NewClassifier(sqlclass.Unknown), pool: newPool(gate, c)}
	front.db = sql.OpenDB(front)
	front.db.SetMaxOpenConns(lifted)
	front.db.SetMaxIdleConns(defaultIdle)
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
		if err := h.enter(ctx, func() string { return "connection at " + h.classes.Site() }); err != nil {
			return nil, err
		}
		h.slot.Void()
		h.slot.Idle()
		return h.session.conn, nil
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
	db         *sql.DB
	gate       *waggle.Gate
	classes    *sqlslot.Classifier
	pool       *pool
	statements statements

	lifting sync.Mutex
}

func (c *connector) Connect(context.Context) (driver.Conn, error) {
	c.pool.addHandle()
	return &handle{connector: c, born: time.Now()}, nil
}

func (c *connector) Driver() driver.Driver { return c.pool.source.Driver() }

func (c *connector) Close() error {
	err := c.pool.close()
	if source, ok := c.pool.source.(io.Closer); ok {
		err = errors.Join(err, source.Close())
	}
	return err
}

// liftCap moves a cap that the user has set from database/sql to the gate.
func (c *connector) liftCap(ctx context.Context) {
	c.lifting.Lock()
	defer c.lifting.Unlock()
	limit := c.db.Stats().MaxOpenConnections
	if limit == lifted {
		return
	}
	c.pool.setLimit(limit)
	c.db.SetMaxOpenConns(lifted)
	// Those who already wait inside database/sql go on only when a handle breaks.
	if conn, err := c.db.Conn(context.WithoutCancel(ctx)); err == nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // which closes conn
	}
}
