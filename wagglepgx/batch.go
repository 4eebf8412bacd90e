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

// onceForBatch is once, for a batch. Its features are its size and those of its first statement.
func (p *Pool) onceForBatch(ctx context.Context, b *pgx.Batch) (scope, error) {
	if b.Len() == 0 {
		return p.once(ctx, func() string { return "empty batch" }, "")
	}
	first, sizes := p.describe(b.QueuedQueries[0].SQL, b.QueuedQueries[0].Arguments)
	class := func() string { return batchClass(first, b.Len()) }
	if strings.HasPrefix(first, "begin") {
		class, sizes = p.site("transaction at ")
	}
	return p.once(ctx, class, "(batch)="+strconv.Itoa(b.Len())+"&"+sizes)
}

// batchClass is the first statement and the size, rounded up to a power of two.
func batchClass(first string, size int) string {
	return "batch of " + strconv.Itoa(1<<bits.Len(uint(size-1))) + ": " + first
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
