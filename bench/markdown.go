package main

import (
	"fmt"

	"github.com/jedib0t/go-pretty/v6/table"
)

// markdown returns a table with a line for each target.
func markdown(results []comparison) string {
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Row", "Waggle", "Peer, at its best setting", "Its cost", "Ratio", "Target", "Met"})
	for _, c := range results {
		name, ours := c.row.Name, c.waggle
		for i, theirs := range c.peers {
			ratio, target, met := theirs.cost/ours.cost, "none", ""
			if least := c.row.Peers[i].Target; least > 0 {
				target, met = fmt.Sprintf("≥ %.2g", least), yesOrNo(ratio >= least)
			}
			peer := fmt.Sprintf("%s (%s)", theirs.side, theirs.setting.Name)
			t.AppendRow(table.Row{name, nanoseconds(ours), peer, nanoseconds(theirs), fmt.Sprintf("%.2f", ratio), target, met})
		}
		if c.row.Allocs {
			t.AppendRow(table.Row{name, fmt.Sprintf("%.3f allocations", ours.allocs), "", "", "", "none", ""})
		}
		if c.row.MaxBytes > 0 {
			shown := fmt.Sprintf("%.0f bytes each (and %.0f of stack)", ours.cost, ours.stack)
			t.AppendRow(table.Row{name, shown, "", "", "", fmt.Sprint("< ", c.row.MaxBytes), yesOrNo(ours.cost < c.row.MaxBytes)})
		}
	}
	return t.RenderMarkdown()
}

func nanoseconds(f figure) string { return fmt.Sprintf("%.0f ns", f.cost) }

func yesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}
