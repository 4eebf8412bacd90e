package shop

import (
	"context"

	"github.com/waggle/waggle/stage"
)

// Save commits one order in a transaction of its own. It runs to the end even
// if ctx is cancelled, because a write that is cut short may or may not commit.
func (s *Store) Save(ctx context.Context, o Order) (Receipt, error) {
	return s.orders.save(context.WithoutCancel(ctx), o)
}

// SaveAll is like Save, with one transaction for all the orders. An order that
// breaks a constraint fails alone; after any other error, none is saved.
func (s *Store) SaveAll(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	if len(in) == 1 {
		out[0].Value, out[0].Err = s.Save(ctx, in[0])
		return nil
	}
	return s.orders.saveAll(context.WithoutCancel(ctx), in, out)
}

// saveReserved is Save, and puts back the stock of an order that fails.
func (s *Store) saveReserved(ctx context.Context, o Order) (Receipt, error) {
	receipt, err := s.Save(ctx, o)
	if err != nil {
		s.unreserve(o)
	}
	return receipt, err
}

// saveAllReserved is the same for SaveAll.
func (s *Store) saveAllReserved(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
	err := s.SaveAll(ctx, in, out)
	for i, o := range in {
		if err != nil || out[i].Err != nil {
			s.unreserve(o)
		}
	}
	return err
}
