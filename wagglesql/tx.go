package wagglesql

import (
	"context"
	"database/sql/driver"
)

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	site, features := h.classes.Site()
	if err := h.enter(ctx, func() string { return "transaction at " + site }, features); err != nil {
		return nil, err
	}
	inner, err := h.conn.begin(ctx, opts)
	if err != nil {
		_, err = h.executed(nil, err)
		return nil, err
	}
	h.inTx = true
	h.keep()
	h.idle()
	return &tx{inner, h, ctx}, nil
}

type tx struct {
	inner  driver.Tx
	handle *handle
	ctx    context.Context
}

func (t *tx) Commit() error { return t.end(t.inner.Commit) }

func (t *tx) Rollback() error {
	if h := t.handle; t.ctx.Err() != nil && !h.conn.survivesCancel() {
		h.broken = true
	}
	return t.end(t.inner.Rollback)
}

func (t *tx) end(how func() error) error {
	h := t.handle
	h.slot.Busy()
	err := how()
	h.inTx = false
	_, err = h.executed(nil, err)
	return err
}
