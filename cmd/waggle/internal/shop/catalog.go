package shop

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
)

// A Size says how much a new shop holds.
type Size struct {
	Products     int // their SKUs count from 0
	SalesPerWeek int // of last year
	Stock        int // of each product
}

// FullSize makes a search take about 10 ms, and a report about 200 ms, on SQLite.
var FullSize = Size{Products: 40_000, SalesPerWeek: 6000, Stock: 1000}

const weeks = 52

// Words are what product descriptions are made of.
var Words = strings.Fields(`amber ash bamboo birch brass canvas cedar ceramic classic compact copper cork
	cotton folding glazed granite handmade heavy linen maple marble matte oak painted
	pine polished round rustic silk slate slim square steel stone walnut wicker wool woven`)

var categories = strings.Fields("basket bench bowl candle frame hive jar lamp mug rug shelf tray")

// catalog yields the rows of the products table, the same each time.
func catalog(size Size) iter.Seq[[]any] {
	return func(yield func([]any) bool) {
		random := rand.New(rand.NewPCG(1, 1))
		words := make([]string, 12)
		for sku := range size.Products {
			for i := range words {
				words[i] = Words[random.IntN(len(Words))]
			}
			category := categories[random.IntN(len(categories))]
			name := fmt.Sprintf("%s %s %d", words[0], category, sku)
			if !yield([]any{sku, name, strings.Join(words, " "), category, 100 + random.IntN(9900)}) {
				return
			}
		}
	}
}

// seedSQL returns the statements that add stock and last year's sales to a catalog.
func seedSQL(size Size) string {
	return fmt.Sprintf(`
		INSERT INTO stock SELECT sku, %[1]d, %[1]d FROM products;
		WITH RECURSIVE n(i) AS (SELECT CAST(0 AS bigint) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %[2]d * %[3]d)
		INSERT INTO sales SELECT i / %[3]d, i %% %[3]d, i * i %% 1000003 %% %[4]d, 1 + i %% 3 FROM n`,
		size.Stock, weeks, size.SalesPerWeek, size.Products)
}
