// Proxy measures waggle proxy and wagglegrpc beside their peers. Run it in bench/:
//
//	go run ./proxy bursts   # tardiness in front of gunicorn
//	go run ./proxy unequal  # the same, with two of 2 and 8 workers
//	go run ./proxy broken   # failures while one of two upstreams answers 500
//	go run ./proxy cost     # throughput with no contention
//	go run ./proxy shadow   # the same in shadow mode, and the time of a forecast
//	go run ./proxy record   # the processor time of recording, of the forecast and of an open page
//	go run ./proxy grpc     # the interceptor's cost
//
// With caddy-bursts or caddy-cost it measures the Caddy module in front of PHP-FPM.
//
// It needs gunicorn, haproxy, nginx, php-fpm and wrk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
)

var (
	waggleProgram = flag.String("waggle", "", "the waggle `program` (default: build it)")
	only          = flag.String("only", "", "measure only the contenders that match this `pattern`")
	rounds        = flag.Int("rounds", 3, "seeds for bursts, or seconds of each case for cost and grpc")
	control       = flag.Bool("control", false, "grpc: leave out the gate, to show the noise")
	seed          = flag.Uint64("seed", 1, "bursts: the first seed")
	workers       = flag.Int("workers", 4, "bursts: gunicorn's sync workers")
	cycles        = flag.Int("cycles", 3, "bursts: 5 s cycles in a run, the first of them cold")
	watch         = flag.Duration("watch", 2*time.Minute, "record: how long to poll the forecast, which should span a few new ones")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "proxy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	switch flag.Arg(0) {
	case "grpc":
		return measureGRPC(ctx)
	case "reverseproxy":
		return reverseProxy(ctx, flag.Arg(1), flag.Arg(2))
	case "bursts":
		return inLab(ctx, measureBursts)
	case "caddy-bursts":
		return inLab(ctx, measureCaddyBursts)
	case "caddy-cost":
		return inLab(ctx, measureCaddyCost)
	case "unequal":
		return inLab(ctx, measureUnequal)
	case "broken":
		return inLab(ctx, measureBroken)
	case "cost":
		return inLab(ctx, measureCost)
	case "shadow":
		return inLab(ctx, measureShadow)
	case "record":
		return inLab(ctx, measureRecording)
	}
	return errors.New("want bursts, unequal, broken, cost, shadow, record, caddy-bursts, caddy-cost or grpc, after any flags")
}

func inLab(ctx context.Context, measure func(context.Context, lab) error) error {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "waggle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := lab{dir: dir, waggle: *waggleProgram, only: pattern}
	if l.waggle == "" {
		l.waggle = filepath.Join(dir, "waggle")
		if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", l.waggle, "./cmd/waggle").CombinedOutput(); err != nil {
			return fmt.Errorf("building waggle (run this in bench/): %w\n%s", err, out)
		}
	}
	return measure(ctx, l)
}

func printTable(header table.Row, rows []table.Row) {
	t := table.NewWriter()
	t.AppendHeader(header)
	t.AppendRows(rows)
	fmt.Println(t.RenderMarkdown())
}

// compare returns the median of a[i]/b[i], and the 95% confidence interval that
// the sign test gives it.
func compare(a, b []float64) (mid, low, high float64) {
	ratios := make([]float64, len(a))
	for i := range ratios {
		ratios[i] = a[i] / b[i]
	}
	slices.Sort(ratios)
	n := float64(len(ratios))
	outside := max(int(n/2-0.98*math.Sqrt(n)+0.5)-1, 0)
	return median(ratios), ratios[outside], ratios[len(ratios)-1-outside]
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
