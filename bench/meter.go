package main

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/bench/rows"
)

// A meter times settings.
type meter struct {
	repeats int
	each    time.Duration
}

// A figure is what one side cost at one setting, for each operation.
type figure struct {
	side         string
	setting      rows.Setting
	cost, allocs float64 // cost is nanoseconds, or bytes of heap in a row about memory
	stack        float64 // bytes, in such a row
}

func byCost(a, b figure) int { return cmp.Compare(a.cost, b.cost) }

// A comparison has a figure for Waggle, and the best for each of the row's peers.
type comparison struct {
	row    rows.Row
	waggle figure
	peers  []figure
}

const waggleSide = "waggle"

// finalists is how many of a peer's settings go on from the short, noisy sweep.
const finalists = 3

func (m meter) compare(row rows.Row) comparison {
	waggle := figure{side: waggleSide, setting: row.Waggle}
	if row.MaxBytes > 0 {
		return comparison{row: row, waggle: waggle.timed("1x")}
	}
	m.each = max(m.each, row.MinTime)
	field := m.sweep(waggleSide, row.Waggle)
	for _, peer := range row.Peers {
		swept := m.sweep(peer.Name, peer.Settings...)
		slices.SortFunc(swept, byCost)
		field = append(field, swept[:min(len(swept), finalists)]...)
	}
	field = m.medians(field)
	c, rest := comparison{row: row, waggle: field[0]}, field[1:]
	for _, peer := range row.Peers {
		n := min(len(peer.Settings), finalists)
		c.peers, rest = append(c.peers, slices.MinFunc(rest[:n], byCost)), rest[n:]
	}
	return c
}

// sweep returns a rough figure for each setting.
func (m meter) sweep(side string, settings ...rows.Setting) []figure {
	var rough []figure
	for _, s := range settings {
		rough = append(rough, figure{side: side, setting: s}.timed((m.each / 8).String()))
	}
	return rough
}

// medians refines rough figures. It takes them in turn, so that a noisy spell
// falls on all alike.
func (m meter) medians(rough []figure) []figure {
	samples := make([][]figure, len(rough))
	for range m.repeats {
		for i, f := range rough {
			operations := max(int(float64(m.each)/f.cost), 1)
			samples[i] = append(samples[i], f.timed(fmt.Sprint(operations, "x")))
		}
	}
	var medians []figure
	for _, s := range samples {
		slices.SortFunc(s, byCost)
		medians = append(medians, s[len(s)/2])
	}
	return medians
}

// timed returns f measured afresh, for a length as -benchtime takes it.
func (f figure) timed(benchtime string) figure {
	testing.Init()
	if err := flag.Set("test.benchtime", benchtime); err != nil {
		panic(err)
	}
	r := testing.Benchmark(f.setting.Run)
	f.cost, f.allocs = float64(r.T)/float64(r.N), float64(r.MemAllocs)/float64(r.N)
	if bytes, ok := r.Extra[rows.HeapBytes]; ok {
		f.cost, f.stack = bytes, r.Extra[rows.StackBytes]
	}
	return f
}
