package main

import (
	"fmt"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

// report returns a row for each side. Its figures are of all rounds together.
func report(sides []*side) string {
	var plain, best *load.Summary
	for _, s := range sides {
		all := s.record.Report().Summary
		if s.Name == plainGo {
			plain = &all
		}
		if !s.gated && (best == nil || all.MeanTardiness < best.MeanTardiness) {
			best = &all
		}
	}

	t := table.NewWriter()
	t.AppendHeader(table.Row{
		"Server", "Mean tardiness, ms", "By round: median (range)", "Late", "By round, %", "p99 of short requests, ms", "Slowest, ms", "Refused",
		"Times lower than plain Go", "Than its best",
	})
	for _, s := range sides {
		all := s.record.Report()
		timesLower := func(peer *load.Summary) string {
			if !s.gated || peer == nil {
				return ""
			}
			return fmt.Sprintf("%.1f", all.TimesLower(*peer))
		}
		t.AppendRow(table.Row{
			s.Name,
			fmt.Sprintf("%.2f", all.MeanTardiness), load.SpreadOf(s.rounds, func(r load.Summary) float64 { return r.MeanTardiness }).Text("%.2f"),
			fmt.Sprintf("%.1f%%", 100*all.LateShare), load.SpreadOf(s.rounds, func(r load.Summary) float64 { return 100 * r.LateShare }).Text("%.1f"),
			fmt.Sprintf("%.0f", all.Routes[routes[0].path].P99), fmt.Sprintf("%.0f", all.Worst), all.Refused,
			timesLower(plain), timesLower(best),
		})
	}
	return t.RenderMarkdown()
}
