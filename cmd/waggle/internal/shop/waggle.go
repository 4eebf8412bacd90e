package shop

import (
	"context"
	"net/http"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglehttp"
)

// Waggle serves the shop behind a gate, with the checkout as a flow on rt.
// A commit takes at most maxBatch orders, or the stage's default if that is zero.
func Waggle(s *Store, gate *waggle.Gate, rt *stage.Runtime, maxBatch int) http.Handler {
	flow := s.checkoutFlow(rt, maxBatch)
	mux := s.routes(func(ctx context.Context, body []byte) (receipt Receipt, err error) {
		// Waiting for the disk needs no slot, and holding one would keep batches
		// small. A saved order gets its receipt even if no slot comes back.
		_ = waggle.Outside(ctx, func(ctx context.Context) error {
			receipt, err = flow.Call(ctx, body)
			return nil
		})
		return receipt, err
	})
	return wagglehttp.Config{Targets: Targets}.Handler(gate, mux)
}

func (s *Store) checkoutFlow(rt *stage.Runtime, maxBatch int) stage.Flow[[]byte, Receipt] {
	sku := func(o Order) int { return o.SKU }
	newPartition := func(stage.Partition) stage.Handler[Order, Order] { return stage.Each(s.reserve) }

	parse := stage.Shared(rt, "parse", stage.Each(s.parse), stage.Config{})
	stock := stage.Partitioned(rt, "stock", sku, newPartition, stage.Config{})
	save := stage.Exclusive(rt, "save", stage.Batch(s.saveAllReserved), stage.Config{MaxCohort: maxBatch})
	return stage.Then(stage.Then(parse, stock), save)
}
