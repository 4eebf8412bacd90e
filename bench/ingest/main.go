// Command ingest runs one job with stages, and with errgroup and channels, and prints a Markdown table.
// The job decodes JSON lines, enriches them by key, copies them into PostgreSQL and commits offsets in order.
//
//	go run -C bench ./ingest
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/pgtest"
)

func main() {
	n := flag.Int("lines", 500_000, "how many lines each run ingests")
	repeats := flag.Int("repeats", 5, "runs of each side, of which the median counts")
	seed := flag.Uint64("seed", 1, "seed of the lines")
	flag.Parse()
	if err := report(context.Background(), os.Stdout, *n, *repeats, *seed); err != nil {
		fmt.Fprintln(os.Stderr, "ingest:", err)
		os.Exit(1)
	}
}

type side struct {
	name   string
	tuning tuning
	ingest func(context.Context, io.Reader, store) error
	runs   []run
}

type run struct {
	took time.Duration
	peak uint64 // bytes of heap and stacks
}

func (s side) median(by func(run) float64) float64 {
	return by(slices.SortedFunc(slices.Values(s.runs), func(a, b run) int { return cmp.Compare(by(a), by(b)) })[len(s.runs)/2])
}

func seconds(r run) float64   { return r.took.Seconds() }
func megabytes(r run) float64 { return float64(r.peak) / 1e6 }

func tunings() (all []side) {
	for _, decoders := range []int{1, runtime.GOMAXPROCS(0)} {
		for _, partitions := range []int{2, 8, 64} {
			for _, t := range []tuning{{buffer: 256, batch: 1024}, {buffer: 4096, batch: 4096}} {
				t.decoders, t.partitions = decoders, partitions
				all = append(all, side{name: fmt.Sprintf("Channels, %+v", t), tuning: t, ingest: t.withChannels})
			}
		}
	}
	return all
}

func report(ctx context.Context, out io.Writer, n, repeats int, seed uint64) (err error) {
	if n < 4 || repeats < 1 {
		return errors.New("-lines must be at least 4, and -repeats at least 1")
	}
	server, err := pgtest.Start(ctx, "autovacuum = off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	pool, err := pgxpool.New(ctx, server.URL()+"&pool_max_conns=8")
	if err != nil {
		return err
	}
	defer pool.Close()

	peers := tunings()
	if err := measure(ctx, store{pool}, peers, n/4, 1, seed+1); err != nil {
		return err
	}
	slices.SortFunc(peers, func(a, b side) int { return cmp.Compare(a.median(seconds), b.median(seconds)) })
	sides := append([]side{
		{name: "Stages, by default", ingest: tuning{}.withStages},
		{name: "Stages, with the partitions and batch of the next row", ingest: peers[0].tuning.withStages},
	}, peers[:2]...)
	if err := measure(ctx, store{pool}, sides, n, repeats, seed); err != nil {
		return err
	}
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Side", "Lines a second", "The first row's rate over this", "Peak heap and stacks, MB"})
	for _, s := range sides {
		t.AppendRow(table.Row{
			s.name, int(float64(n) / s.median(seconds)),
			fmt.Sprintf("%.2f", s.median(seconds)/sides[0].median(seconds)), fmt.Sprintf("%.1f", s.median(megabytes)),
		})
	}
	_, err = fmt.Fprintln(out, t.RenderMarkdown())
	return err
}

// measure has the sides take turns at the same file.
func measure(ctx context.Context, db store, sides []side, n, repeats int, seed uint64) error {
	file, err := os.CreateTemp("", "payments")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	var text bytes.Buffer
	balances, err := writePayments(&text, n, seed)
	if err == nil {
		_, err = text.WriteTo(file)
	}
	for i := range sides {
		sides[i].runs = nil
	}
	for i := 0; err == nil && i < repeats*len(sides); i++ {
		s := &sides[i%len(sides)]
		if _, err = file.Seek(0, io.SeekStart); err == nil {
			err = cmp.Or(db.reset(ctx), s.time(ctx, file, db), db.check(ctx, n, balances))
		}
	}
	return err
}

func (s *side) time(ctx context.Context, in io.Reader, db store) error {
	runtime.GC()
	runtime.GC() // the first leaves pools behind
	var r run
	start, ended := time.Now(), make(chan error)
	go func() { ended <- s.ingest(ctx, in, db) }()
	memory := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for tick := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-tick:
			metrics.Read(memory)
			r.peak = max(r.peak, memory[0].Value.Uint64()+memory[1].Value.Uint64())
		case err := <-ended:
			r.took = time.Since(start)
			s.runs = append(s.runs, r)
			return err
		}
	}
}
