package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

func verbatim(out string) (string, error) { return "```text\n" + out + "```", nil }

// benchmarkTable has a row for each result line of go test -bench.
func benchmarkTable(out string) (string, error) {
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Benchmark", "Figures"})
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) > 3 && strings.HasPrefix(line, "Benchmark") {
			var figures []string
			for valueAndUnit := range slices.Chunk(fields[2:], 2) {
				figures = append(figures, strings.Join(valueAndUnit, " "))
			}
			t.AppendRow(table.Row{strings.TrimPrefix(fields[0], "Benchmark"), strings.Join(figures, ", ")})
		}
	}
	if t.Length() == 0 {
		return out, errors.New("no benchmark ran")
	}
	return t.RenderMarkdown(), nil
}

// demoTable sets the demo's two sides beside each other, overall and by route.
func demoTable(out string) (string, error) {
	var result struct{ Plain, Waggle load.Report }
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		return out, err
	}
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Route", "Mean tardiness, ms: plain Go", "Waggle", "Late: plain Go", "Waggle", "p99, ms: plain Go", "Waggle"})
	add := func(route string, plain, waggle load.Summary) {
		t.AppendRow(table.Row{
			route, fmt.Sprintf("%.1f", plain.MeanTardiness), fmt.Sprintf("%.1f", waggle.MeanTardiness),
			fmt.Sprintf("%.1f%%", 100*plain.LateShare), fmt.Sprintf("%.1f%%", 100*waggle.LateShare),
			fmt.Sprintf("%.0f", plain.P99), fmt.Sprintf("%.0f", waggle.P99),
		})
	}
	add("all", result.Plain.Summary, result.Waggle.Summary)
	for _, route := range slices.Sorted(maps.Keys(result.Plain.Routes)) {
		add(route, result.Plain.Routes[route], result.Waggle.Routes[route])
	}
	return t.RenderMarkdown(), nil
}
