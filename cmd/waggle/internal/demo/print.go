package demo

import (
	"fmt"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
)

// String returns the sides' figures as tables, with a few lines around them.
func (r Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d requests to each side, at %.0f a second", r.Plain.Requests, baseLoad*r.Capacity)
	if !r.Steady {
		fmt.Fprintf(&b, ", and %.0f for 1 s in 5", burstLoad*r.Capacity)
	}
	fmt.Fprintf(&b, ".\nEach is on %s, with up to %d connections.\n", r.Database, r.Connections)
	fmt.Fprintf(&b, "GOMAXPROCS is %d in plain Go, and %d at its best. Waggle calls SpareProcs.\n", r.Cores, r.Procs)
	fmt.Fprintf(&b, "Times are in ms. Tardiness is time past the target.\n\n%s\n\n", r.routeTable())
	if len(r.Runs) > 1 {
		fmt.Fprintf(&b, "%s\n\nThe median and range of %d runs:\n", r.runTable(), len(r.Runs))
		fmt.Fprintf(&b, "Waggle's mean tardiness is %s times lower than plain Go's,\n", r.TimesLower.Text("%.1f"))
		fmt.Fprintf(&b, "and %s times lower than at its best. Under 1 is a loss.\n", r.TimesLowerThanBest.Text("%.1f"))
	} else {
		fmt.Fprintf(&b, "Mean tardiness against plain Go: %s.\n", verdict(r.Plain.MeanTardiness, r.Waggle.MeanTardiness))
		fmt.Fprintf(&b, "Against plain Go at its best: %s.\n", verdict(r.PlainBest.MeanTardiness, r.Waggle.MeanTardiness))
	}
	fmt.Fprintf(&b, "Late: %s with Waggle, %s in plain Go, %s at its best.\n", percent(r.Waggle.LateShare), percent(r.Plain.LateShare), percent(r.PlainBest.LateShare))
	b.WriteString("Receipts, orders and stock add up on every side.\n")
	return b.String()
}

// newTable returns a table whose columns, after so many labels, are figures.
func newTable(labels int, header table.Row) table.Writer {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Options.DrawBorder = false
	t.Style().Options.SeparateColumns = false
	t.Style().Format.Header = text.FormatDefault
	t.AppendHeader(header)
	var figures []table.ColumnConfig
	for column := labels + 1; column <= len(header); column++ {
		figures = append(figures, table.ColumnConfig{Number: column, Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	t.SetColumnConfigs(figures)
	return t
}

func (r Result) routeTable() string {
	t := newTable(2, table.Row{"Route", "", "Tardiness", "Late", "p50", "p99", "Worst", "Refused"})
	add := func(name, note string, plain, best, gated load.Summary) {
		t.AppendRows([]table.Row{row(name, "plain Go", plain), row(note, "its best", best), row("", "Waggle", gated)})
		t.AppendSeparator()
	}
	add("All", "", r.Plain.Summary, r.PlainBest.Summary, r.Waggle.Summary)
	for _, share := range mix {
		note := fmt.Sprintf("  %d%%, target %d", 100*share.count/blockSize, shop.Targets[share.route].Milliseconds())
		add(share.route, note, r.Plain.Routes[share.route], r.PlainBest.Routes[share.route], r.Waggle.Routes[share.route])
	}
	return t.Render()
}

func (r Result) runTable() string {
	t := newTable(0, table.Row{"Seed", "Capacity", "Tardiness: plain Go", "its best", "Waggle", "Times lower", "than best"})
	ms := func(s load.Summary) string { return fmt.Sprintf("%.2f", s.MeanTardiness) }
	for _, run := range r.Runs {
		t.AppendRow(table.Row{
			run.Seed, fmt.Sprintf("%.0f", run.Capacity), ms(run.Plain), ms(run.PlainBest), ms(run.Waggle),
			fmt.Sprintf("%.1f", run.timesLower()), fmt.Sprintf("%.1f", run.timesLowerThanBest()),
		})
	}
	return t.Render()
}

func row(label, side string, s load.Summary) table.Row {
	ms := func(v float64) string { return fmt.Sprintf("%.1f", v) }
	return table.Row{label, side, fmt.Sprintf("%.2f", s.MeanTardiness), percent(s.LateShare), ms(s.P50), ms(s.P99), ms(s.Worst), s.Refused}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func verdict(plain, gated float64) string {
	both := fmt.Sprintf("%.2f ms with Waggle, %.2f ms without", gated, plain)
	switch {
	case min(plain, gated) < load.Noise:
		return both
	case gated <= plain:
		return fmt.Sprintf("%s; %.1f times lower", both, plain/gated)
	}
	return fmt.Sprintf("%s; %.1f times higher", both, gated/plain)
}
