package wagglepgx

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlslot"
)

// A checkout is a connection that is out of the pool, and its slot.
type checkout struct {
	slot     *sqlslot.Slot
	conn     *pgxpool.Conn
	admitted admitted
	released bool
}

// release gives back the connection first, so that the slot's next holder finds one.
func (h *checkout) release() {
	if !h.released {
		h.released = true
		defer h.slot.Leave()
		h.conn.Release()
	}
}

// A querier is a connection or a transaction.
type querier interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

// A scope makes calls on a held connection, and tells the gate when one is in progress.
type scope struct {
	*checkout
	to   querier
	last bool // the connection goes back after the next call, or when what that returns is closed
}

// inner returns s for calls after which the connection stays out.
func (s scope) inner() scope { return scope{checkout: s.checkout, to: s.to} }

// do makes a call that leaves nothing open.
func (s scope) do(call func() error) error {
	return s.open(func() (bool, error) { return false, call() })
}

// open makes a call that reports whether it has left something open, such as
// rows. If so, the connection stays out until that is closed. A call that
// panics leaves nothing open.
func (s scope) open(call func() (bool, error)) (err error) {
	if s.released {
		_, err = call() // for the error that pgx gives
		return err
	}
	var open bool
	defer func() {
		if s.last && !open {
			s.release()
		} else {
			s.slot.Idle()
		}
	}()
	s.slot.Busy()
	if open, err = call(); err != nil && !errors.Is(err, pgx.ErrNoRows) && !errors.Is(err, pgx.ErrTxClosed) {
		s.slot.SetError(err)
	}
	// A batch's callback may pass on a refusal of its own, after the batch was sent.
	return waggle.Interrupted(err)
}

// Exec is [pgx.Conn.Exec].
func (s scope) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = s.do(func() error {
		tag, err = s.to.Exec(ctx, sql, args...)
		return err
	})
	return tag, err
}

// Query is [pgx.Conn.Query].
func (s scope) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return s.rows(func() (pgx.Rows, error) { return s.to.Query(ctx, sql, args...) })
}

// QueryRow is [pgx.Conn.QueryRow].
func (s scope) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return s.row(func() pgx.Row { return s.to.QueryRow(ctx, sql, args...) })
}

// CopyFrom is [pgx.Conn.CopyFrom].
func (s scope) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = s.do(func() error {
		n, err = s.to.CopyFrom(ctx, table, columns, copySource{source, s.slot})
		return err
	})
	return n, err
}

// A copySource counts as idle while it makes a row, which may take a query.
type copySource struct {
	pgx.CopyFromSource
	slot *sqlslot.Slot
}

func (c copySource) Next() bool {
	c.slot.Idle()
	more := c.CopyFromSource.Next()
	if !more {
		c.slot.Busy()
	}
	return more
}

func (c copySource) Values() ([]any, error) {
	defer c.slot.Busy()
	return c.CopyFromSource.Values()
}
