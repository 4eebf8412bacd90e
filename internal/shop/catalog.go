package shop

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
)

// A Size says how much a new shop holds.
type Size struct {
	Products     int // their SKUs count from 0
	SalesPerWeek int // of last year
	Stock        int // of each product
}

// FullSize makes a search take about 10 ms, and a report about 200 ms.
var FullSize = Size{Products: 40_000, SalesPerWeek: 6000, Stock: 1000}

const weeks = 52

// Words are what product descriptions are made of.
var Words = strings.Fields(`amber ash bamboo birch brass canvas cedar ceramic classic compact copper cork
	cotton folding glazed granite handmade heavy linen maple marble matte oak painted
	pine polished round rustic silk slate slim square steel stone walnut wicker wool woven`)

var categories = strings.Fields("basket bench bowl candle frame hive jar lamp mug rug shelf tray")

// fill gives an empty database its catalog and history, the same each time.
func fill(ctx context.Context, db *sql.DB, size Size) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // a no-op after Commit
	if _, err := tx.ExecContext(ctx, schema); err != nil {
		return err
	}
	insert, err := tx.PrepareContext(ctx, `INSERT INTO products VALUES (?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer insert.Close()

	random := rand.New(rand.NewPCG(1, 1))
	words := make([]string, 12)
	for sku := range size.Products {
		for i := range words {
			words[i] = Words[random.IntN(len(Words))]
		}
		category := categories[random.IntN(len(categories))]
		name := fmt.Sprintf("%s %s %d", words[0], category, sku)
		if _, err := insert.ExecContext(ctx, sku, name, strings.Join(words, " "), category, 100+random.IntN(9900)); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO stock SELECT sku, ?1, ?1 FROM products`, size.Stock); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `
		WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1 * ?2)
		INSERT INTO sales SELECT i / ?2, i % ?2, i * i % 1000003 % ?3, 1 + i % 3 FROM n`,
		weeks, size.SalesPerWeek, size.Products); err != nil {
		return err
	}
	return tx.Commit()
}
