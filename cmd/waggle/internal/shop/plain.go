package shop

import (
	"context"
	"net/http"
	"sync"
)

// Plain serves the shop with a goroutine for each request, a lock for each
// product and a transaction for each order.
func Plain(s *Store) http.Handler {
	locks := make([]sync.Mutex, len(s.stock))
	return s.routes(func(ctx context.Context, body []byte) (Receipt, error) {
		order, err := s.parse(ctx, body)
		if err != nil {
			return Receipt{}, err
		}
		locks[order.SKU].Lock()
		_, err = s.reserve(ctx, order)
		locks[order.SKU].Unlock()
		if err != nil {
			return Receipt{}, err
		}
		return s.saveReserved(ctx, order)
	})
}
