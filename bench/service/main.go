// Command service measures a shop on Gin, GORM and PostgreSQL, with and without
// Waggle, and prints a Markdown table. It starts its own database and partner.
//
//	go run -C bench ./service -row bursts
//	go run -C bench ./service -row partner
//	go run -C bench ./service -row bursts -sides semaphore-3-spare,waggle -seeds 3,4,5
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

type options struct {
	row, sides, seeds string
	length            time.Duration
	capacity          float64
}

func main() {
	serveIfChild()
	var o options
	flag.StringVar(&o.row, "row", "bursts", "what to measure: bursts or partner")
	flag.StringVar(&o.sides, "sides", "", "run only this `list` of sides, which may be "+sideNames)
	flag.StringVar(&o.seeds, "seeds", "1,2", "each side runs once with each of this `list` of seeds")
	flag.DurationVar(&o.length, "time", 0, "how long each run gets traffic (default 20s for bursts, and 16s for partner)")
	flag.Float64Var(&o.capacity, "capacity", 0, "the `requests` a second that the load is scaled to (default: measured first)")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, o); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, o options) error {
	row, ok := rows[o.row]
	if !ok {
		return fmt.Errorf("-row is %q, not bursts or partner", o.row)
	}
	if o.length < 0 || o.capacity < 0 {
		return fmt.Errorf("-time is %v and -capacity is %v, and neither may be negative", o.length, o.capacity)
	}
	sides, err := parseList(cmp.Or(o.sides, row.sides), parseSide)
	if err != nil {
		return fmt.Errorf("-sides: %w", err)
	}
	seeds, err := parseList(o.seeds, func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) })
	if err != nil {
		return fmt.Errorf("-seeds: %w", err)
	}

	lab, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer lab.close()
	if o.capacity == 0 {
		if o.capacity, err = lab.capacity(ctx); err != nil {
			return err
		}
	}
	results := make([][]result, len(sides))
	for i, seed := range seeds {
		traffic := row.traffic(seed, o.capacity, cmp.Or(o.length, row.length))
		order := slices.All(sides)
		if i%2 == 1 { // so that a drift in the machine's speed favours no side
			order = slices.Backward(sides)
		}
		for j, s := range order {
			fmt.Fprintf(os.Stderr, "measuring %s with seed %d\n", s.name, seed)
			r, err := lab.measure(ctx, s, traffic)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			results[j] = append(results[j], r)
		}
	}
	_, err = fmt.Fprintf(out, "%s, %s/%s, %d cores. Capacity is %.0f requests a second. Times are in ms, over seeds %s together, and then for each.\n\n%s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), o.capacity, o.seeds, row.table(sides, results))
	return err
}

func parseList[T any](list string, parse func(string) (T, error)) (all []T, _ error) {
	for text := range strings.SplitSeq(list, ",") {
		item, err := parse(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
