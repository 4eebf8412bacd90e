package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/internal/load"
)

const (
	products = 120_000
	sales    = 1_000_000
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
			SELECT sum(quantity * cents * 1.2)::bigint AS total FROM sales
			WHERE product <> $1 GROUP BY product % 40) totals`},
}

func fill(ctx context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, fmt.Sprintf(`
		CREATE UNLOGGED TABLE products AS
			SELECT id, md5(id::text) AS name, 100 + id * 37 %% 9900 AS cents FROM generate_series(1, %[1]d) id;
		ALTER TABLE products ADD PRIMARY KEY (id);
		CREATE UNLOGGED TABLE sales AS
			SELECT (1 + n::bigint * 7919 %% %[1]d)::int AS product, 1 + n %% 5 AS quantity, 100 + n %% 9900 AS cents
			FROM generate_series(1, %[2]d) n`, products, sales))
	if err == nil {
		_, err = conn.Exec(ctx, "VACUUM (FREEZE, ANALYZE) products, sales")
	}
	return err
}

// capacity returns how many queries of the mix the database can serve in a
// second, from each kind's mean length with one caller for each core. Lengths
// taken alone would overstate it, as cores share caches and the client needs some.
func capacity(ctx context.Context, url string) (perSecond float64, lengths string, _ error) {
	cores := runtime.NumCPU()
	c, err := (&target{url: url}).openPGX(ctx, cores)
	if err != nil {
		return 0, "", err
	}
	defer c.close()
	var mean float64
	var described []string
	for _, k := range mix {
		var calls, busy atomic.Int64
		var callers errgroup.Group
		for range cores {
			callers.Go(func() (err error) {
				start := time.Now()
				for n := 0; err == nil && (n < 6 || time.Since(start) < 400*time.Millisecond); n++ {
					err = c.run(ctx, query{kind: k, product: int(calls.Add(1))%products + 1})
				}
				busy.Add(int64(time.Since(start)))
				return err
			})
		}
		if err := callers.Wait(); err != nil {
			return 0, "", err
		}
		length := time.Duration(busy.Load() / calls.Load()).Seconds()
		mean += k.share * length
		described = append(described, fmt.Sprintf("%s %.3g ms", k.name, length*1000))
	}
	return float64(cores) / mean, strings.Join(described, ", "), nil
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
