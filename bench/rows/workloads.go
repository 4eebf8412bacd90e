package rows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
)

// empty is steps that only count themselves.
func empty(steps int, v variant) pipeline[int32] {
	count := func(_ context.Context, n int32) (int32, error) { return n + 1, nil }
	return pipeline[int32]{
		variant: v,
		input:   func(int) int32 { return 0 },
		steps:   slices.Repeat([]step[int32]{count}, steps),
		passed:  func(n int32) int { return int(n) },
	}
}

// A walk is a place in a table, and how many tables it has crossed.
type walk struct{ at, tables uint16 }

// tables is eight steps, each following 64 links in its own 256 KB table. It is
// built to show what cohorts do for the cache.
func tables() pipeline[walk] {
	const size, links = 1 << 16, 64
	random := seeded()
	var steps []step[walk]
	for range 8 {
		table, cycle := new([size]uint32), random.Perm(size)
		for i, at := range cycle {
			table[at] = uint32(cycle[(i+1)%size])
		}
		steps = append(steps, func(_ context.Context, w walk) (walk, error) {
			for range links {
				w.at = uint16(table[w.at])
			}
			return walk{w.at, w.tables + 1}, nil
		})
	}
	return pipeline[walk]{
		variant: cancellable,
		input:   func(i int) walk { return walk{at: uint16(i)} },
		steps:   steps,
		passed:  func(w walk) int { return int(w.tables) },
	}
}

type order struct {
	Email   string      `json:"email"`
	Address string      `json:"address"`
	Lines   []orderLine `json:"lines"`
}

type orderLine struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

type product struct {
	name  string
	cents int
}

// A quote is a request for a price, on its way from JSON to HTML.
type quote struct {
	body     []byte
	order    order
	products []product
	page     []byte
	passed   int
}

type shop struct {
	catalogue map[string]product
	bodies    [][]byte
}

var theShop = sync.OnceValue(func() *shop {
	const products = 50_000
	random, s := seeded(), &shop{catalogue: map[string]product{}}
	sku := func(n int) string { return fmt.Sprintf("SKU-%06d", n) }
	for n := range products {
		s.catalogue[sku(n)] = product{fmt.Sprintf("Nuts & bolts, size %d", n), 100 + random.IntN(10_000)}
	}
	for n := range 4096 {
		o := order{Email: fmt.Sprintf("buyer%d@example.com", n), Address: fmt.Sprintf("%d High Street", n)}
		for range 1 + random.IntN(8) {
			o.Lines = append(o.Lines, orderLine{sku(random.IntN(products)), 1 + random.IntN(5)})
		}
		body, err := json.Marshal(o)
		must(err)
		s.bodies = append(s.bodies, body)
	}
	return s
})

var emailPattern = regexp.MustCompile(`^[\w.+-]+@[\w-]+(\.[\w-]+)+$`)

func (q *quote) decode() error { return json.Unmarshal(q.body, &q.order) }

func (q *quote) validate() error {
	badQuantity := func(l orderLine) bool { return l.Quantity < 1 || l.Quantity > 99 }
	if !emailPattern.MatchString(q.order.Email) || slices.ContainsFunc(q.order.Lines, badQuantity) {
		return errors.New("invalid order")
	}
	return nil
}

func (q *quote) lookUp() error {
	q.products = make([]product, len(q.order.Lines))
	for i, l := range q.order.Lines {
		var ok bool
		if q.products[i], ok = theShop().catalogue[l.SKU]; !ok {
			return fmt.Errorf("no product %s", l.SKU)
		}
	}
	return nil
}

func (q *quote) render() error {
	q.page = fmt.Appendf(make([]byte, 0, 512), "<h1>%s</h1><table>", html.EscapeString(q.order.Address))
	for i, p := range q.products {
		cents := p.cents * q.order.Lines[i].Quantity
		q.page = fmt.Appendf(q.page, "<tr><td>%s<td>%d.%02d", html.EscapeString(p.name), cents/100, cents%100)
	}
	return nil
}

// quotes is an ordinary CPU-bound flow: decode, validate, look up and render.
func quotes() pipeline[*quote] {
	var steps []step[*quote]
	for _, do := range []func(*quote) error{(*quote).decode, (*quote).validate, (*quote).lookUp, (*quote).render} {
		steps = append(steps, func(_ context.Context, q *quote) (*quote, error) {
			q.passed++
			return q, do(q)
		})
	}
	bodies := theShop().bodies
	return pipeline[*quote]{
		variant: cancellable,
		input:   func(i int) *quote { return &quote{body: bodies[i%len(bodies)]} },
		steps:   steps,
		passed:  func(q *quote) int { return q.passed },
	}
}

// zipfKeys are drawn from 100,000, with exponent 1.1.
var zipfKeys = sync.OnceValue(func() *[1 << 18]uint32 {
	zipf, keys := rand.NewZipf(seeded(), 1.1, 1, 100_000-1), new([1 << 18]uint32)
	for i := range keys {
		keys[i] = uint32(zipf.Uint64())
	}
	return keys
})
