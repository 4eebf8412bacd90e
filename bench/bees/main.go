// Command bees puts the honeybee paper's two stages behind a real HTTP server,
// under a fixed split of the workers, the dance and the default. It prints their
// sojourn times beside the simulator's for the same requests, as a Markdown table.
//
//	go run -C bench ./bees
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/sim/bees"
)

var allocations = []bees.Allocation{bees.BestSplit, bees.Dance, bees.Default}

func main() {
	speed := flag.Uint("speed", 20, "how many times faster than the paper's the clock runs")
	requests := flag.Int("requests", 4000, "requests to each server")
	seed := flag.Uint64("seed", 1, "the same seed gives the same requests")
	flag.Parse()

	c := scaled(time.Duration(max(*speed, 1)))
	c.Requests, c.Seed = *requests, *seed
	rows, err := compare(context.Background(), c)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bees:", err)
		os.Exit(1)
	}
	fmt.Println(markdown(rows))
}

// scaled returns the paper's experiment with every time divided by speed.
func scaled(speed time.Duration) bees.Config {
	c := bees.Published()
	c.Settings, c.P, c.Runs = []bees.Setting{{Load: 4.4, CV: 1}, {Load: 8, CV: 1}}, []float64{1, 4}, 1
	c.Gap, c.Flip, c.Dance.Tm = c.Gap/speed, c.Flip/speed, c.Dance.Tm/speed
	return c
}

// A row is one workload's predictions, and its measurements by allocation.
type row struct {
	load float64
	bees.Point
	measured []time.Duration
}

// compare runs every server at once: they mostly sleep, and so meet the same noise.
func compare(ctx context.Context, c bees.Config) ([]row, error) {
	predicted, err := bees.Run(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	var rows []row
	servers, ctx := errgroup.WithContext(ctx)
	for _, sweep := range predicted.Sweeps {
		for _, point := range sweep.Points {
			r := row{sweep.Load, point, make([]time.Duration, len(allocations))}
			rows = append(rows, r)
			for i, a := range allocations {
				t := trial{c, c.Workload(sweep.Setting, point.P, 0), a, point.Best}
				servers.Go(func() (err error) {
					r.measured[i], err = t.meanSojourn(ctx)
					return err
				})
			}
		}
	}
	return rows, servers.Wait()
}

func markdown(rows []row) string {
	t, head := table.NewWriter(), table.Row{"Load", "p"}
	for _, a := range allocations {
		head = append(head, a.Name+", ms (predicted)")
	}
	t.AppendHeader(head)
	for _, r := range rows {
		cells := table.Row{r.load, r.P}
		if r.P == 0 {
			cells[1] = "flip"
		}
		for i, a := range allocations {
			cells = append(cells, fmt.Sprintf("%.0f (%.0f)", 1000*r.measured[i].Seconds(), 1000*r.Sojourn[a].Mean))
		}
		t.AppendRow(cells)
	}
	return t.RenderMarkdown()
}
