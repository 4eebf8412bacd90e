package wagglepgx

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// admitted marks the context of an Acquire that has come through the gate.
type admitted struct{ context.Context }

// A bypassCounter counts the other calls of Acquire.
type bypassCounter struct{ count atomic.Uint64 }

var _ pgxpool.AcquireTracer = (*bypassCounter)(nil)

func (b *bypassCounter) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	if ours, ok := ctx.(*admitted); ok {
		return ours.Context
	}
	if b.count.Add(1) == 1 {
		slog.WarnContext(ctx, "wagglepgx: the pool was used around its gate, which cannot order that work; Pool.Bypassed counts such uses")
	}
	return ctx
}

func (*bypassCounter) TraceAcquireEnd(context.Context, *pgxpool.Pool, pgxpool.TraceAcquireEndData) {}

// pgxpool finds its tracer only among query tracers.

func (*bypassCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*bypassCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
