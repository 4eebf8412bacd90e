package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
)

func (l lab) reportRuns(ctx context.Context) error {
	var runs [][]string
	for _, lines := range []int{1000, 100_000, 1_000_000} {
		log := filepath.Join(l.dir, fmt.Sprint(lines, "-lines.log"))
		if err := writeLog(log, lines); err != nil {
			return err
		}
		runs = append(runs, []string{"sim", "replay", log, "--workers", "8"}, []string{"sim", "replay", log, "--cores", "8"})
	}
	runs = append(runs, strings.Fields("sim asets --runs 10"), strings.Fields("sim asets --runs 1000"), strings.Fields("sim bees --requests 20000 --runs 1"))

	t := table.NewWriter()
	t.AppendHeader(table.Row{"Command", "Seconds", "Peak memory, MB"})
	for _, args := range runs {
		var most int64
		took, err := median(*repeats, func() (time.Duration, error) {
			took, peak, err := finish(ctx, l.waggle, args...)
			most = max(most, peak)
			return took, err
		})
		if err != nil {
			return err
		}
		name := strings.ReplaceAll(strings.Join(args, " "), l.dir+string(filepath.Separator), "")
		t.AppendRow(table.Row{"`" + name + "`", fmt.Sprintf("%.2f", took.Seconds()), most})
	}
	fmt.Println(t.RenderMarkdown())
	return nil
}

// writeLog writes nginx's log of 100 requests a second, to six routes whose lengths are log-normal.
func writeLog(path string, lines int) error {
	routes := []struct {
		path    string
		seconds float64
	}{{"/products/", 0.004}, {"/users/", 0.006}, {"/cart/", 0.012}, {"/orders/", 0.03}, {"/search?q=", 0.08}, {"/reports/", 0.6}}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w, random, at := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2)), time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	for range lines {
		at = at.Add(time.Duration(random.ExpFloat64() * float64(10*time.Millisecond)))
		route := routes[min(int(1.2*random.ExpFloat64()), len(routes)-1)]
		fmt.Fprintf(w, "192.0.2.%d - - [%s] \"GET %s%d HTTP/1.1\" 200 %d \"-\" \"Mozilla/5.0 (X11; Linux x86_64)\" %.3f\n",
			random.IntN(255), at.Format("02/Jan/2006:15:04:05 -0700"), route.path, random.IntN(1e6), random.IntN(50_000),
			route.seconds*math.Exp(random.NormFloat64()/2))
	}
	return errors.Join(w.Flush(), file.Close())
}
