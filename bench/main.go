// Command bench measures Waggle beside its peers, and prints a Markdown table.
//
//	go run -C bench .                     # every row, and docs/img/cohorts.svg
//	go run -C bench . -rows 'send|tables' # some rows
//	go run -C bench . -rows tables -plot ../docs/img/cohorts.svg
//
// The rows are also ordinary benchmarks, for profiling:
//
//	go test -C bench -run - -bench 'Waggle/send-4/ctx=background' -cpuprofile cpu.prof
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/bench/rows"
)

const docsPlot = "../docs/img/cohorts.svg"

func main() {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	filter := flags.String("rows", "", "run only the rows whose names match this `regexp`")
	var m meter
	flags.IntVar(&m.repeats, "repeats", 5, "timings of each side, of which the median counts")
	flags.DurationVar(&m.each, "time", 200*time.Millisecond, "length of one timing")
	plot := flags.String("plot", "", "draw cost against cohort size in this SVG `file` (without -rows, "+docsPlot+")")
	only := flags.String("only", "", "run one `side:setting` of the tables row and print nothing, as perf needs")
	_ = flags.Parse(os.Args[1:]) // it exits on an error

	if *filter == "" && *plot == "" {
		*plot = docsPlot
	}
	var err error
	if *only != "" {
		err = runForPerf(*only)
	} else {
		err = m.report(*filter, *plot)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (m meter) report(filter, plot string) error {
	if m.repeats < 1 || m.each <= 0 {
		return errors.New("-repeats and -time must be positive")
	}
	chosen, err := chooseRows(filter)
	if err != nil {
		return err
	}
	tables := slices.IndexFunc(chosen, isTables)
	if plot != "" && tables < 0 {
		return fmt.Errorf("-plot needs the row %q, which -rows leaves out", rows.Tables)
	}

	var results []comparison
	for _, row := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", row.Name)
		results = append(results, m.compare(row))
	}
	fmt.Printf("%s, %s/%s, GOMAXPROCS %d. Medians of %d. The ratio is the peer's cost over Waggle's.\n\n%s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), m.repeats, markdown(results))
	if tables >= 0 {
		fmt.Printf("\n%s\n", hardwareCounters(results[tables]))
	}
	if plot != "" {
		return m.plotCohorts(results[tables], plot)
	}
	return nil
}

func isTables(row rows.Row) bool { return row.Name == rows.Tables }

func chooseRows(filter string) ([]rows.Row, error) {
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	var chosen []rows.Row
	var names []string
	for _, row := range rows.All() {
		names = append(names, row.Name)
		if pattern.MatchString(row.Name) {
			chosen = append(chosen, row)
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("-rows %q matches none of:\n%s", filter, strings.Join(names, "\n"))
	}
	return chosen, nil
}
