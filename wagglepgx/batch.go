package wagglepgx

import (
	"context"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// batchClass is the first statement and the size, rounded up to a power of two.
func (p *Pool) batchClass(b *pgx.Batch) string {
	if b.Len() == 0 {
		return "empty batch"
	}
	first := p.classes.Statement(b.QueuedQueries[0].SQL)
	if strings.HasPrefix(first, "begin") {
		return p.transactionClass()
	}
	return "batch of " + strconv.Itoa(1<<bits.Len(uint(b.Len()-1))) + ": " + first
}

// SendBatch is [pgx.Conn.SendBatch].
func (s scope) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	r := &batchResults{scope: s}
	r.callbacks = slices.ContainsFunc(b.QueuedQueries, func(q *pgx.QueuedQuery) bool { return q.Fn != nil })
	_ = s.open(func() (bool, error) {
		r.inner = s.to.SendBatch(ctx, b)
		return true, nil
	})
	if inner := r.inner.Tx(); inner != nil {
		r.tx, r.scope = s.transaction(inner), s.inner()
	}
	return r
}

type batchResults struct {
	inner     pgx.BatchResults
	scope     scope
	tx        pgx.Tx
	callbacks bool
}

func (r *batchResults) Exec() (tag pgconn.CommandTag, err error) {
	err = r.scope.inner().do(func() error {
		tag, err = r.inner.Exec()
		return err
	})
	return tag, err
}

func (r *batchResults) Query() (pgx.Rows, error) { return r.scope.inner().rows(r.inner.Query) }
func (r *batchResults) QueryRow() pgx.Row        { return r.scope.inner().row(r.inner.QueryRow) }
func (r *batchResults) Tx() pgx.Tx               { return r.tx }

func (r *batchResults) Close() error {
	return r.scope.do(func() error {
		if r.callbacks { // they run now, and may wait for another slot
			r.scope.slot.Idle()
		}
		return r.inner.Close()
	})
}
