package shop

import (
	"context"
	"database/sql"
	"errors"

	"github.com/waggle/waggle"
)

const (
	productSQL = `SELECT name, description, cents, quantity FROM products JOIN stock USING (sku) WHERE sku = $1`

	searchSQL = `
		SELECT sku, name, cents FROM products
		WHERE %s(name || ' ' || description, lower($1)) > 0
		ORDER BY cents, sku LIMIT 20`

	weekSoldSQL = `
		SELECT category, sum(quantity), sum(quantity * cents) FROM sales JOIN products USING (sku)
		WHERE week = $1 GROUP BY category`
)

type product struct {
	SKU         int    `json:"sku"`
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	Cents       int    `json:"cents"`
	InStock     int    `json:"in_stock,omitzero"`
}

type sold struct {
	Week     int    `json:"week"`
	Category string `json:"category"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
}

func (s *Store) lookUp(ctx context.Context, sku int) (product, error) {
	p := product{SKU: sku}
	err := s.product.QueryRowContext(ctx, sku).Scan(&p.Name, &p.Description, &p.Cents, &p.InStock)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoSuchProduct
	}
	return p, err
}

// find returns the cheapest products whose name or description contains text.
func (s *Store) find(ctx context.Context, text string) ([]product, error) {
	rows, err := s.search.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := []product{}
	for rows.Next() {
		var p product
		if err := rows.Scan(&p.SKU, &p.Name, &p.Cents); err != nil {
			return nil, err
		}
		found = append(found, p)
	}
	return found, rows.Err()
}

// report returns last year's sales by week and category. It gives back its
// connection after each week, and its slot too if it has one.
func (s *Store) report(ctx context.Context) (lines []sold, err error) {
	for week := range weeks {
		if week > 0 {
			if err := waggle.Yield(ctx); err != nil {
				return nil, err
			}
		}
		if lines, err = s.appendWeek(ctx, lines, week); err != nil {
			return nil, err
		}
	}
	return lines, nil
}

func (s *Store) appendWeek(ctx context.Context, lines []sold, week int) ([]sold, error) {
	rows, err := s.weekSold.QueryContext(ctx, week)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		line := sold{Week: week}
		if err := rows.Scan(&line.Category, &line.Quantity, &line.Cents); err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, rows.Err()
}
