package demo

import (
	"fmt"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
)

// String returns the two sides' figures as a table, with a few lines around it.
func (r Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d requests to each side, at %.0f a second", r.Plain.Requests, baseLoad*r.Capacity)
	if !r.Steady {
		fmt.Fprintf(&b, ", and %.0f for 1 s in 5", burstLoad*r.Capacity)
	}
	fmt.Fprintf(&b, ".\nEach is on %s, with up to %d connections.\n", r.Database, r.Connections)
	fmt.Fprintf(&b, "Times are in ms. Tardiness is time past the target.\n\n%s\n\n", r.table())
	fmt.Fprintf(&b, "Mean tardiness: %s.\n", verdict(r.Plain.MeanTardiness, r.Waggle.MeanTardiness))
	fmt.Fprintf(&b, "Late: %s with Waggle, %s without.\n", percent(r.Waggle.LateShare), percent(r.Plain.LateShare))
	b.WriteString("Receipts, orders and stock add up on both sides.\n")
	return b.String()
}

func (r Result) table() string {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Options.DrawBorder = false
	t.Style().Options.SeparateColumns = false
	t.Style().Format.Header = text.FormatDefault
	header := table.Row{"Route", "", "Tardiness", "Late", "p50", "p99", "Worst", "Refused"}
	t.AppendHeader(header)
	var figures []table.ColumnConfig
	for column := 3; column <= len(header); column++ {
		figures = append(figures, table.ColumnConfig{Number: column, Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	t.SetColumnConfigs(figures)

	add := func(name, note string, plain, gated load.Summary) {
		t.AppendRows([]table.Row{row(name, "plain Go", plain), row(note, "Waggle", gated)})
		t.AppendSeparator()
	}
	add("All", "", r.Plain.Summary, r.Waggle.Summary)
	for _, share := range mix {
		note := fmt.Sprintf("  %d%%, target %d", 100*share.count/blockSize, shop.Targets[share.route].Milliseconds())
		add(share.route, note, r.Plain.Routes[share.route], r.Waggle.Routes[share.route])
	}
	return t.Render()
}

func row(label, side string, s load.Summary) table.Row {
	ms := func(v float64) string { return fmt.Sprintf("%.1f", v) }
	return table.Row{label, side, fmt.Sprintf("%.2f", s.MeanTardiness), percent(s.LateShare), ms(s.P50), ms(s.P99), ms(s.Worst), s.Refused}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func verdict(plain, gated float64) string {
	const noise = 0.05 // ms; a ratio with less than this says nothing
	both := fmt.Sprintf("%.2f ms with Waggle, %.2f ms without", gated, plain)
	switch {
	case min(plain, gated) < noise:
		return both
	case gated <= plain:
		return fmt.Sprintf("%s; %.1f times lower", both, plain/gated)
	}
	return fmt.Sprintf("%s; %.1f times higher", both, gated/plain)
}
