package main

import (
	"context"
	"io"

	"github.com/waggle/waggle/stage"
)

// withStages has the defaults if t is zero. Like the peer, it saves payments in any order.
func (t tuning) withStages(ctx context.Context, in io.Reader, db store) error {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(ctx)
	read := stage.Shared(rt, "decode", stage.Each(decode), stage.Config{})
	enrich := stage.Partitioned(rt, "enrich", (*payment).account, func(stage.Partition) stage.Handler[*payment, *payment] {
		return stage.Each(db.newEnricher())
	}, stage.Config{Partitions: t.partitions})
	save := stage.Exclusive(rt, "save", stage.Batch(func(ctx context.Context, batch []*payment, offsets []stage.Result[int]) error {
		for i, p := range batch {
			offsets[i].Value = p.offset
		}
		return db.save(ctx, batch)
	}), stage.Config{Unordered: true, MaxCohort: t.batch})

	done := progress{db: db}
	for offset, err := range stage.Ordered(stage.Then(stage.Then(read, enrich), save)).StreamFrom(ctx, lines(in)) {
		if err == nil {
			err = done.reach(ctx, offset)
		}
		if err != nil {
			return err
		}
	}
	return done.commit(ctx)
}
