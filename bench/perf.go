package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/bench/rows"
)

// perfRequests is enough that a process's start is lost in its counts.
const perfRequests = 2_000_000

var perfEvents = []string{"cycles", "instructions", "cache-misses"}

// hardwareCounters runs each side of the tables row under perf, and returns a
// table of the counts, or why there is none.
func hardwareCounters(tables comparison) string {
	const none = "No hardware counters on this machine: "
	self, err := os.Executable()
	if err == nil {
		_, err = perfStat("true")
	}
	if err != nil {
		return none + err.Error() + "."
	}
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Row " + rows.Tables, "Cycles per instruction", "Cache misses per request"})
	for _, f := range append([]figure{tables.waggle}, tables.peers...) {
		n, err := perfStat(self, "-only", f.side+":"+f.setting.Name)
		if err != nil {
			return none + err.Error() + "."
		}
		t.AppendRow(table.Row{f.side, fmt.Sprintf("%.2f", n["cycles"]/n["instructions"]), fmt.Sprintf("%.1f", n["cache-misses"]/perfRequests)})
	}
	return t.RenderMarkdown()
}

func perfStat(command ...string) (map[string]float64, error) {
	args := append([]string{"stat", "-x", ";", "-e", strings.Join(perfEvents, ","), "--"}, command...)
	out, err := exec.CommandContext(context.Background(), "perf", args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("perf stat: %w", err)
	}
	return parsePerf(string(out))
}

// parsePerf reads lines of "count;unit;event;...". An event may carry a
// modifier, as in cycles:u, or have a line for each kind of core, as in cpu_atom/cycles/.
func parsePerf(out string) (map[string]float64, error) {
	counts := map[string]float64{}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, ";")
		if n, err := strconv.ParseFloat(fields[0], 64); err == nil && len(fields) > 2 {
			for _, event := range perfEvents {
				if strings.Contains(fields[2], event) {
					counts[event] += n
				}
			}
		}
	}
	for _, event := range perfEvents {
		if counts[event] == 0 {
			return nil, fmt.Errorf("perf stat cannot count %s", event)
		}
	}
	return counts, nil
}

// runForPerf runs the side:setting of the tables row that name gives.
func runForPerf(name string) error {
	all := rows.All()
	tables := all[slices.IndexFunc(all, isTables)]
	for _, side := range append(tables.Peers, rows.Peer{Name: waggleSide, Settings: []rows.Setting{tables.Waggle}}) {
		for _, s := range side.Settings {
			if side.Name+":"+s.Name == name {
				figure{setting: s}.timed(fmt.Sprint(perfRequests, "x"))
				return nil
			}
		}
	}
	return fmt.Errorf("-only: the row %s has no %q", rows.Tables, name)
}
