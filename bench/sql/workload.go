package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waggle/waggle/internal/load"
)

const (
	products = 120_000
	sales    = 800_000
)

// A kind is one query of the mix. It takes a product's number, and returns one number.
type kind struct {
	name   string
	share  float64
	target time.Duration
	sql    string
}

var mix = []kind{
	{"lookup", 0.90, 20 * time.Millisecond, `SELECT cents FROM products WHERE id = $1`},
	{"search", 0.09, 100 * time.Millisecond, `SELECT count(*) FROM products WHERE strpos(name, left(md5($1::int::text), 3)) > 0`},
	{"report", 0.01, time.Second, `
		SELECT max(total) FROM (
			SELECT sum(quantity * cents) AS total FROM sales JOIN products ON id = product
			WHERE product <> $1 GROUP BY category) totals`},
}

func fill(ctx context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, fmt.Sprintf(`
		CREATE UNLOGGED TABLE products AS
			SELECT id, md5(id::text) AS name, id %% 40 AS category, 100 + id * 37 %% 9900 AS cents FROM generate_series(1, %[1]d) id;
		ALTER TABLE products ADD PRIMARY KEY (id);
		CREATE UNLOGGED TABLE sales AS
			SELECT (1 + n::bigint * 7919 %% %[1]d)::int AS product, 1 + n %% 5 AS quantity FROM generate_series(1, %[2]d) n`, products, sales))
	if err == nil {
		_, err = conn.Exec(ctx, "VACUUM (FREEZE, ANALYZE) products, sales")
	}
	return err
}

// capacity returns how many queries of the mix the cores can serve in a second,
// from each kind's median length when it runs alone.
func capacity(ctx context.Context, url string) (perSecond float64, lengths string, _ error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return 0, "", err
	}
	defer conn.Close(ctx)
	var mean float64
	var described []string
	for _, k := range mix {
		var times []time.Duration
		for begun := time.Now(); len(times) < 5 || time.Since(begun) < 200*time.Millisecond; {
			start := time.Now()
			if _, err := conn.Exec(ctx, k.sql, 1+len(times)); err != nil {
				return 0, "", err
			}
			times = append(times, time.Since(start))
		}
		mean += k.share * median(times).Seconds()
		described = append(described, fmt.Sprintf("%s %.3g ms", k.name, median(times).Seconds()*1000))
	}
	return float64(runtime.NumCPU()) / mean, strings.Join(described, ", "), nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// loads are the rows' phases, with rates as shares of capacity.
var loads = map[string][]load.Phase{
	"half":  {{Duration: time.Second, Rate: 0.5}},
	"burst": {{Duration: time.Second, Rate: 0.5}, {Duration: time.Second, Rate: 2}, {Duration: 3 * time.Second, Rate: 0.5}},
}

// A query is one planned call.
type query struct {
	kind
	at      time.Duration
	product int
}

func plan(seed uint64, phases []load.Phase, capacity float64, length time.Duration) (queries []query) {
	phases = slices.Clone(phases)
	for i := range phases {
		phases[i].Rate *= capacity
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, at := range load.Arrivals(random, phases, length) {
		i := 0
		for x := random.Float64(); i < len(mix)-1 && x >= mix[i].share; i++ {
			x -= mix[i].share
		}
		queries = append(queries, query{mix[i], at, 1 + random.IntN(products)})
	}
	return queries
}
