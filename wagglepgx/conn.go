package wagglepgx

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Conn is a connection from [Pool.Acquire]. It has the methods of a
// [github.com/jackc/pgx/v5/pgxpool.Conn], and they never wait in the gate.
type Conn struct{ scope }

// Release gives back the connection and its slot. Calling it again does nothing.
func (c *Conn) Release() { c.release() }

// Hijack takes the connection out of the pool, and frees its slot. The caller must close it.
func (c *Conn) Hijack() *pgx.Conn {
	conn := c.conn.Hijack()
	c.slot.IgnoreLength()
	c.release()
	return conn
}

// Conn returns the underlying connection. The gate takes its use for idle time.
func (c *Conn) Conn() *pgx.Conn { return c.conn.Conn() }

// Ping is [pgx.Conn.Ping].
func (c *Conn) Ping(ctx context.Context) error {
	return c.do(func() error { return c.conn.Ping(ctx) })
}

// Begin is [pgx.Conn.Begin].
func (c *Conn) Begin(ctx context.Context) (pgx.Tx, error) { return c.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [pgx.Conn.BeginTx].
func (c *Conn) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	return c.begin(func() (pgx.Tx, error) { return c.conn.BeginTx(ctx, options) })
}
