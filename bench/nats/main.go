// Nats measures wagglenats, with real processes on loopback. Run it in bench/:
//
//	go run ./nats cost     # small operations, beside one NATS request and reply each
//	go run ./nats scale    # work that sleeps, on 1, 2 and 4 nodes
//	go run ./nats faults   # a node is killed, a node is paused, a NATS server is killed
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
)

var (
	rounds = flag.Int("rounds", 5, "cost and scale: how often each case runs")
	length = flag.Duration("length", time.Second, "cost and scale: how long a round takes")
	jobs   = flag.Int("jobs", 100_000, "faults: the durable operations in each run")
	only   = flag.String("only", "", "faults: run only this `fault`: kill, pause or server")
)

func main() {
	if runChild() {
		return
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "nats:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	switch flag.Arg(0) {
	case "cost":
		return inLab(ctx, measureCost)
	case "scale":
		return inLab(ctx, measureScale)
	case "faults":
		return measureFaults(ctx)
	}
	return errors.New("want cost, scale or faults, after any flags")
}

func printTable(header table.Row, rows []table.Row) {
	t := table.NewWriter()
	t.AppendHeader(header)
	t.AppendRows(rows)
	fmt.Println(t.RenderMarkdown())
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
