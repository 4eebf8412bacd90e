package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// An Order is what a customer checks out.
type Order struct {
	Reference string `json:"reference"`
	SKU       int    `json:"sku"`
	Quantity  int    `json:"quantity"`
}

// A Receipt says that an order is on disk.
type Receipt struct {
	ID int64 `json:"id"`
}

const products, stockOfEach = 100, 50

var (
	errBadOrder = errors.New("bad order")
	errSoldOut  = errors.New("not enough in stock")
)

// checkout is the same in every process. Nothing here says where a stage runs.
func checkout(node *wagglenats.Node, db store) stage.Flow[[]byte, Receipt] {
	sku := func(o Order) int { return o.SKU }
	parse := wagglenats.Shared(node, "parse", stage.Each(parseOrder), stage.Config{})
	stock := wagglenats.Partitioned(node, "stock", sku, db.newShelf, stage.Config{Partitions: 8})
	save := wagglenats.Exclusive(node, "save", db.newOrderBook, stage.Config{})
	return stage.Then(stage.Then(parse, stock), save)
}

func parseOrder(_ context.Context, body []byte) (o Order, _ error) {
	if err := json.Unmarshal(body, &o); err != nil {
		return o, fmt.Errorf("%w: %w", errBadOrder, err)
	}
	if o.Reference == "" || o.Quantity < 1 || o.SKU < 0 || o.SKU >= products {
		return o, fmt.Errorf("%w: it needs a reference, a quantity of 1 or more, and a sku below %d", errBadOrder, products)
	}
	return o, nil
}

// newShelf is called by each new owner of a partition. It keeps the counts in
// memory, as nobody else can change them while its token is the latest.
func (db store) newShelf(p stage.Partition) stage.Handler[Order, Order] {
	reserved := map[int]int{}
	return stage.Batch(func(ctx context.Context, in []Order, out []stage.Result[Order]) error {
		err := db.fenced(ctx, "stock", p, func(tx *sql.Tx) error {
			for i, o := range in {
				n, known := reserved[o.SKU]
				if !known {
					if err := tx.QueryRowContext(ctx, `SELECT coalesce(sum(reserved), 0) FROM stock WHERE sku = ?`, o.SKU).Scan(&n); err != nil {
						return err
					}
				}
				if reserved[o.SKU] = n; o.Quantity > stockOfEach-n {
					out[i].Err = errSoldOut
					continue
				}
				reserved[o.SKU], out[i].Value = n+o.Quantity, o
				if _, err := tx.ExecContext(ctx, `REPLACE INTO stock VALUES (?, ?)`, o.SKU, n+o.Quantity); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			clear(reserved) // it is ahead of the database
		}
		return err
	})
}

func (db store) newOrderBook(p stage.Partition) stage.Handler[Order, Receipt] {
	return stage.Batch(func(ctx context.Context, in []Order, out []stage.Result[Receipt]) error {
		return db.fenced(ctx, "save", p, func(tx *sql.Tx) error {
			for i, o := range in {
				row := tx.QueryRowContext(ctx, `INSERT INTO orders (reference, sku, quantity) VALUES (?, ?, ?) RETURNING id`, o.Reference, o.SKU, o.Quantity)
				if err := row.Scan(&out[i].Value.ID); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
