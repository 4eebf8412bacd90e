package wagglesql

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/waggle/waggle/internal/sqlslot"
)

// A handle is what database/sql takes for a connection. database/sql makes one
// call at a time on a handle and on what came from it.
type handle struct {
	*connector
	born time.Time
	binding
}

// A binding lasts from a handle's first statement until database/sql takes the handle back.
type binding struct {
	slot    *sqlslot.Slot
	session *session
	stmts   []*stmt // those that are using the session

	inTx    bool
	uses    int  // statements and transactions; only a sql.Conn has several
	working bool // the session has answered a call
	broken  bool
}

var (
	_ driver.ConnBeginTx        = (*handle)(nil)
	_ driver.ConnPrepareContext = (*handle)(nil)
	_ driver.ExecerContext      = (*handle)(nil)
	_ driver.QueryerContext     = (*handle)(nil)
	_ driver.NamedValueChecker  = (*handle)(nil)
	_ driver.Pinger             = (*handle)(nil)
	_ driver.SessionResetter    = (*handle)(nil)
	_ driver.Validator          = (*handle)(nil)
)

// enter readies the handle for a call to its session. Only the first call waits.
func (h *handle) enter(ctx context.Context, class func() string) error {
	switch {
	case h.broken:
		return driver.ErrBadConn
	case h.session != nil:
		h.slot.Busy()
		return nil
	}
	stats := h.db.Stats()
	if stats.MaxOpenConnections != lifted {
		h.liftCap(ctx)
	}
	now := time.Now()
	slot, err := sqlslot.Take(ctx, h.gate, class)
	if err != nil {
		return err
	}
	defer func() {
		if h.session == nil {
			slot.Void()
			slot.Leave()
		}
	}()
	if h.session, err = h.pool.take(ctx, slot, checkout{now, now.Sub(h.born), stats.MaxLifetimeClosed}); err != nil {
		return err
	}
	slot.Connected()
	h.slot = slot
	return nil
}

func (h *handle) enterFor(ctx context.Context, query string) error {
	return h.enter(ctx, func() string { return h.classes.Statement(query) })
}

// note takes the result of a call to the session.
func (h *handle) note(ctx context.Context, err error) {
	if errors.Is(err, driver.ErrSkip) {
		return
	}
	h.slot.Note(err)
	// database/sql counts on its third try being a new connection. One that died
	// unused, as in a restart, has neighbours that would use up the tries.
	if !h.working && errors.Is(err, driver.ErrBadConn) && ctx.Err() == nil {
		h.pool.flush()
	}
	h.working = true
}

// finish ends a statement or a transaction.
func (h *handle) finish() {
	if h.inTx {
		h.slot.Idle()
		return
	}
	h.uses++
	h.slot.Finished()
	h.slot.Idle()
}

// release gives back the session and the slot, in that order, so that the next
// holder of the slot finds a session.
func (h *handle) release(sound bool) {
	b := h.binding
	if b.session == nil {
		return
	}
	defer b.slot.Leave()
	for _, st := range b.stmts {
		st.park()
	}
	clear(b.stmts)
	h.binding = binding{stmts: b.stmts[:0]}
	if b.uses != 1 {
		b.slot.Void()
	}
	if sound && !b.broken && b.session.valid() {
		h.statements.sweep(b.session)
		h.pool.put(b.session)
	} else {
		h.pool.discard(b.session)
	}
}

// IsValid is the one call that database/sql makes whenever it takes a handle
// back, unless the driver has said ErrBadConn: then it calls Close.
func (h *handle) IsValid() bool {
	h.release(true)
	return true
}

func (h *handle) Close() error {
	h.release(false)
	return h.pool.dropHandle(time.Since(h.born))
}

// ResetSession has nothing to do, as the pool resets sessions. Having it keeps
// database/sql from closing the handle of a cancelled transaction.
func (h *handle) ResetSession(context.Context) error { return nil }

// CheckNamedValue leaves the checking to withArgs.
func (h *handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) Ping(ctx context.Context) error {
	if err := h.enterFor(ctx, "ping"); err != nil {
		return err
	}
	err := h.session.ping(ctx)
	h.note(ctx, err)
	h.finish()
	return err
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := h.enterFor(ctx, query); err != nil {
		return nil, err
	}
	result, err := h.session.exec(ctx, query, args)
	return h.executed(ctx, result, err)
}

func (h *handle) executed(ctx context.Context, result driver.Result, err error) (driver.Result, error) {
	// After ErrSkip, database/sql prepares the statement on this same handle.
	if h.note(ctx, err); !errors.Is(err, driver.ErrSkip) {
		h.finish()
	}
	return result, err
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := h.enterFor(ctx, query); err != nil {
		return nil, err
	}
	inner, err := h.session.query(ctx, query, args)
	return h.queried(ctx, inner, err)
}

func (h *handle) queried(ctx context.Context, inner driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		_, err = h.executed(ctx, nil, err)
		return nil, err
	}
	h.note(ctx, nil)
	h.slot.Idle()
	return &rows{inner, h}, nil
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := h.enter(ctx, func() string { return "transaction at " + h.classes.Site() }); err != nil {
		return nil, err
	}
	inner, err := h.session.begin(ctx, opts)
	h.note(ctx, err)
	h.inTx = h.inTx || err == nil
	h.finish()
	if err != nil {
		return nil, err
	}
	return &tx{inner, h, ctx}, nil
}

type tx struct {
	inner  driver.Tx
	handle *handle
	ctx    context.Context
}

func (t *tx) Commit() error { return t.end(t.inner.Commit) }

func (t *tx) Rollback() error {
	if h := t.handle; t.ctx.Err() != nil && !h.session.survivesCancel() {
		h.broken = true
	}
	return t.end(t.inner.Rollback)
}

func (t *tx) end(how func() error) error {
	h := t.handle
	h.slot.Busy()
	err := how()
	h.slot.Note(err)
	h.inTx = false
	h.finish()
	return err
}
