// Command overload offers twice what a back end can do, with deadlines, on the
// real clock. It prints a Markdown table of the work done on time behind a gate
// with no settings, and behind each peer at its best setting in hindsight.
//
//	go run -C bench ./overload
//	go run -C bench ./overload -only 'sharing, cancels' -v
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle/sim"
)

// stretch makes every time longer than in the simulator's suite, as Go's timers
// are good only to about a millisecond.
const stretch = 5

type workload struct {
	name    string
	classes []sim.Class
}

func workloads(capacity int) []workload {
	spread := sim.LogNormal(0.5)
	all := []workload{
		{"mix", sim.Mix(capacity, spread)},
		{"one class", []sim.Class{{Name: "only", Rate: 100 * float64(capacity), Work: 10 * time.Millisecond, Spread: spread, Within: 100 * time.Millisecond}}},
	}
	for _, w := range all {
		for i := range w.classes {
			c := &w.classes[i]
			c.Rate, c.Work, c.Within = c.Rate/stretch, c.Work*stretch, c.Within*stretch
		}
	}
	return all
}

var (
	backends = []struct {
		name string
		sim.Backend
	}{
		{"sharing, runs on", sim.Backend{Kind: sim.Sharing}},
		{"sharing, cancels", sim.Backend{Kind: sim.Sharing, Cancels: true}},
		{"first come, runs on", sim.Backend{Kind: sim.FirstCome}},
		{"first come, cancels", sim.Backend{Kind: sim.FirstCome, Cancels: true}},
	}
	columns = []string{"Waggle", "failsafe-go", "Vegas", "Gradient2", "AIMD", "fixed limit"}
)

func main() {
	var r race
	only := regexp.MustCompile("")
	capacity := flag.Int("capacity", 8, "the back end's cores or workers, up to 200")
	flag.DurationVar(&r.calm, "calm", 10*time.Second, "time at load 0.5, before")
	flag.DurationVar(&r.length, "length", time.Minute, "time at load 2")
	flag.Uint64Var(&r.seed, "seed", 1, "of the requests")
	flag.Func("only", "run the back ends whose names match this `regexp`", func(s string) (err error) {
		only, err = regexp.Compile(s)
		return err
	})
	verbose := flag.Bool("v", false, "list every setting on standard error")
	flag.Parse()
	if *capacity < 1 || *capacity > 200 || r.calm <= 0 || r.length <= 0 {
		fmt.Fprintln(os.Stderr, "overload: -capacity must be from 1 to 200, and -calm and -length positive")
		os.Exit(2)
	}

	fmt.Printf("| Back end | Traffic | %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat(" --- |", len(columns)+2))
	for _, b := range backends {
		if !only.MatchString(b.name) {
			continue
		}
		r.backend, r.backend.Capacity = b.Backend, *capacity
		traffic := workloads(*capacity)
		rows := make([]string, len(traffic))
		var races sync.WaitGroup
		for i, w := range traffic {
			r, all := r, contenders(*capacity)
			r.classes = w.classes
			races.Go(func() {
				shares := r.run(context.Background(), all)
				rows[i] = fmt.Sprintf("| %s | %s | %s |", b.name, w.name, strings.Join(best(all, shares), " | "))
				for i := 0; *verbose && i < len(all); i++ {
					fmt.Fprintf(os.Stderr, "%s; %s; %s; %s; %.1f%%\n", b.name, w.name, all[i].name, all[i].setting, 100*shares[i])
				}
			})
		}
		races.Wait()
		fmt.Println(strings.Join(rows, "\n"))
	}
}

// best returns each column's highest share.
func best(all []contender, shares []float64) []string {
	highest := make([]float64, len(columns))
	for i, c := range all {
		column := slices.Index(columns, c.name)
		highest[column] = max(highest[column], shares[i])
	}
	cells := make([]string, len(columns))
	for i, share := range highest {
		cells[i] = fmt.Sprintf("%.1f%%", 100*share)
	}
	return cells
}
