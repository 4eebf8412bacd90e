package shop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
)

var (
	errBadRequest    = errors.New("bad request")
	errNoSuchProduct = errors.New("no such product")
	errSoldOut       = errors.New("not enough in stock")
	errRejected      = errors.New("the order was rejected")
)

// An Order is what a customer checks out.
type Order struct {
	Reference string `json:"reference"` // the customer's, and never used twice
	SKU       int    `json:"sku"`
	Quantity  int    `json:"quantity"`
}

// A Receipt says that an order is on disk.
type Receipt struct {
	ID int64 `json:"id"`
}

func (s *Store) parse(_ context.Context, body []byte) (Order, error) {
	var o Order
	switch err := json.Unmarshal(body, &o); {
	case err != nil:
		return o, fmt.Errorf("%w: %w", errBadRequest, err)
	case o.Reference == "" || o.Quantity < 1:
		return o, fmt.Errorf("%w: an order needs a reference, and a quantity of 1 or more", errBadRequest)
	case o.SKU < 0 || o.SKU >= len(s.stock):
		return o, errNoSuchProduct
	}
	return o, nil
}

// A stockCount is one product's stock that no order has reserved.
type stockCount struct {
	left     int          // guarded by the product's lock or partition
	returned atomic.Int64 // put back by orders that could not be saved
}

func (b *stockCount) count() int { return b.left + int(b.returned.Load()) }

// reserve sets stock aside for o. Calls for one product must not overlap.
func (s *Store) reserve(_ context.Context, o Order) (Order, error) {
	b := &s.stock[o.SKU]
	if b.count() < o.Quantity {
		return o, errSoldOut
	}
	b.left -= o.Quantity
	return o, nil
}

func (s *Store) unreserve(o Order) { s.stock[o.SKU].returned.Add(int64(o.Quantity)) }
