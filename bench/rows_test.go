package main

import (
	"flag"
	"maps"
	"strings"
	"testing"

	"github.com/waggle/waggle/bench/rows"
)

func BenchmarkWaggle(b *testing.B) {
	for _, row := range rows.All() {
		b.Run(row.Name, withAllocs(row.Waggle))
	}
}

func BenchmarkPeers(b *testing.B) {
	for _, row := range rows.All() {
		for _, peer := range row.Peers {
			for _, s := range peer.Settings {
				b.Run(row.Name+"/"+peer.Name+"/"+s.Name, withAllocs(s))
			}
		}
	}
}

func withAllocs(s rows.Setting) func(*testing.B) {
	return func(b *testing.B) {
		b.ReportAllocs()
		s.Run(b)
	}
}

// Each side checks its own answers, and panics at a wrong one.
func TestEverySideFinishesItsWork(t *testing.T) {
	benchtime := flag.Lookup("test.benchtime").Value
	defer func(was string) { _ = benchtime.Set(was) }(benchtime.String())
	for _, row := range rows.All() {
		if row.MaxBytes > 0 {
			continue // they take seconds
		}
		sides := []rows.Setting{row.Waggle}
		for _, peer := range row.Peers {
			sides = append(sides, peer.Settings[len(peer.Settings)-1])
		}
		for _, s := range sides {
			if f := (figure{setting: s}).timed("1000x"); !(f.cost > 0) {
				t.Errorf("%s at %s cost %v", row.Name, s.Name, f.cost)
			}
		}
	}
}

func TestTableMarksMissedTargets(t *testing.T) {
	best := rows.Setting{Name: "best"}
	got := markdown([]comparison{{
		row:    rows.Row{Name: "row", Allocs: true, Peers: []rows.Peer{{Target: 2}, {Target: 10}}},
		waggle: figure{cost: 10, allocs: 1},
		peers:  []figure{{side: "a", setting: best, cost: 20}, {side: "b", setting: best, cost: 99}},
	}})
	for _, want := range []string{
		"| row | 10 ns | a (best) | 20 ns | 2.00 | ≥ 2 | yes |",
		"| row | 10 ns | b (best) | 99 ns | 9.90 | ≥ 10 | **no** |",
		"| row | 1.000 allocations |  |  |  | none |  |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no line %q in\n%s", want, got)
		}
	}
}

func TestPerfCountsAreReadOrRefused(t *testing.T) {
	got, err := parsePerf("5;;cpu_core/cycles/;1;100.00;;\n2;;cpu_atom/cycles/;1;100.00;;\n9;;instructions:u;1;100.00;;\n3;;cache-misses;1;100.00;;\n")
	if want := map[string]float64{"cycles": 7, "instructions": 9, "cache-misses": 3}; !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := parsePerf("<not supported>;;cycles;0;100.00;;\n"); err == nil {
		t.Error("an unsupported counter gave no error")
	}
}
