package shop_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/stage"
)

// BenchmarkCommit saves the demo shop's orders in SQLite with synchronous=FULL,
// in one transaction each and through a Batch stage. An operation is one order
// saved each way. The two take turns, so that a slow spell of the disk falls on both.
func BenchmarkCommit(b *testing.B) {
	for _, callers := range []int{1, 256} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			alone, batched := newTill(b), newTill(b)
			rt := stage.NewRuntime(stage.RuntimeConfig{})
			alone.save = alone.store.Save
			batched.save = stage.Exclusive(rt, "save", stage.Batch(batched.store.SaveAll), stage.Config{}).Call

			b.ResetTimer()
			turn := max(16*callers, 256)
			for left := b.N; left > 0; left -= turn {
				alone.sell(b, callers, min(left, turn))
				batched.sell(b, callers, min(left, turn))
			}
			b.StopTimer()

			if err := rt.Close(b.Context()); err != nil {
				b.Error(err)
			}
			for _, t := range []*till{alone, batched} {
				if saved, err := t.store.Orders(b.Context()); saved != b.N {
					b.Errorf("%d of %d orders were saved: %v", saved, b.N, err)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(alone.spent)/float64(b.N), "alone-ns/order")
			b.ReportMetric(float64(batched.spent)/float64(b.N), "batched-ns/order")
			b.ReportMetric(float64(alone.spent)/float64(batched.spent), "speedup")
		})
	}
}

// A till is one way to save orders, with a database of its own.
type till struct {
	store *shop.Store
	save  func(context.Context, shop.Order) (shop.Receipt, error)
	sold  int
	spent time.Duration
}

var commitShop = shop.Size{Products: shop.FullSize.Products, SalesPerWeek: 1, Stock: 1 << 30}

func newTill(b *testing.B) *till {
	store, err := shop.Create(b.Context(), b.TempDir(), commitShop, 1)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = store.Close() })
	return &till{store: store}
}

// sell has the callers save n more orders, for products all over the catalog.
func (t *till) sell(b *testing.B, callers, n int) {
	var taken atomic.Int64
	var all sync.WaitGroup
	start := time.Now()
	for range callers {
		all.Go(func() {
			for i := int(taken.Add(1)); i <= n; i = int(taken.Add(1)) {
				id := t.sold + i
				order := shop.Order{Reference: strconv.Itoa(id), SKU: id * 7919 % commitShop.Products, Quantity: 1}
				if _, err := t.save(b.Context(), order); err != nil {
					b.Error(err)
				}
			}
		})
	}
	all.Wait()
	t.sold, t.spent = t.sold+n, t.spent+time.Since(start)
}
