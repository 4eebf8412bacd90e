package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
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
