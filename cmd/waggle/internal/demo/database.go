package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
)

// A database is a stocked shop. It lasts through all runs, since stocking is slow.
type database struct {
	name     string
	store    *shop.Store
	gate     *waggle.Gate // that its queries wait in; only Waggle's has one, on PostgreSQL
	receipts int          // successful checkouts, with those of the warm-ups
}

func openGatedDatabase(ctx context.Context, c Config, dir string) (*database, error) {
	var gate *waggle.Gate
	if c.Database != "" {
		gate = waggle.NewGate(waggle.Config{Name: "database"})
	}
	return openDatabase(ctx, c, dir, "Waggle", gate)
}

func openDatabase(ctx context.Context, c Config, dir, name string, gate *waggle.Gate) (*database, error) {
	store, err := createStore(ctx, c, filepath.Join(dir, name), gate)
	if err != nil {
		return nil, err
	}
	return &database{name: name, store: store, gate: gate}, nil
}

func createStore(ctx context.Context, c Config, dir string, gate *waggle.Gate) (*shop.Store, error) {
	if c.Database != "" {
		return shop.CreateOnPostgres(ctx, c.Database, c.Shop, shop.Pool{Connections: c.Connections, Gate: gate})
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return shop.Create(ctx, dir, c.Shop, c.Connections)
}

// audit checks that receipts, orders and stock add up.
func (db *database) audit(ctx context.Context) error {
	orders, err := db.store.Orders(ctx)
	if err == nil {
		err = db.store.Audit(ctx)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", db.name, err)
	case orders != db.receipts:
		return fmt.Errorf("%s gave %d receipts, but saved %d orders", db.name, db.receipts, orders)
	}
	return nil
}
