package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

// A result is one run, or several pooled.
type result struct {
	side     string
	load     shape
	requests []request
	outcomes []load.Outcome
}

func pool(results []result, keep func(result) bool) (all result) {
	for _, r := range results {
		if keep(r) {
			all.requests, all.outcomes = append(all.requests, r.requests...), append(all.outcomes, r.outcomes...)
		}
	}
	return all
}

func (r result) summary() load.Report {
	plain := make([]load.Request, len(r.requests))
	for i, q := range r.requests {
		plain[i] = q.Request
	}
	return load.Summarize(plain, r.outcomes)
}

// meanLatency is that of one kind, or of all if kind is empty.
func (r result) meanLatency(kind string) time.Duration {
	var sum time.Duration
	n := 0
	for i, q := range r.requests {
		if kind == "" || q.Route == kind {
			sum, n = sum+r.outcomes[i].Latency, n+1
		}
	}
	return sum / time.Duration(max(n, 1))
}

func ms(d time.Duration, decimals int) string {
	return strconv.FormatFloat(d.Seconds()*1000, 'f', decimals, 64)
}

func printTable(w io.Writer, header table.Row, rows []table.Row) {
	t := table.NewWriter()
	t.AppendHeader(header)
	t.AppendRows(rows)
	fmt.Fprint(w, t.RenderMarkdown(), "\n\n")
}

func printCalibration(w io.Writer, a app, c calibration) {
	fmt.Fprintf(w, "%s on %d cores answers %.1f requests a second.\n\n", a.name, runtime.NumCPU(), c.Capacity)
	var rows []table.Row
	for _, k := range a.kinds {
		rows = append(rows, table.Row{k.name, "`" + k.route + "`", fmt.Sprint(k.share, "%"), ms(c.Unloaded[k.name], 1), ms(c.target(k.name), 0)})
	}
	printTable(w, table.Row{"Kind", "Route", "Share", "Unloaded, ms", "Target, ms"}, rows)
}

// printResults pools the seeds of each load and side.
func printResults(w io.Writer, results []result, kinds bool) {
	figures := func(s load.Summary, mean time.Duration) table.Row {
		return table.Row{
			s.Requests, fmt.Sprintf("%.1f%%", 100*s.LateShare), fmt.Sprintf("%.1f", s.MeanTardiness), ms(mean, 1),
			fmt.Sprintf("%.0f", s.P99), s.Refused, s.Failed, fmt.Sprintf("%.1f", s.LagP99),
		}
	}
	var rows, kindRows []table.Row
	for i, first := range results {
		same := func(r result) bool { return r.side == first.side && r.load == first.load }
		if slices.IndexFunc(results, same) < i {
			continue
		}
		var late, tardiness []string
		for _, r := range results {
			if same(r) {
				s := r.summary()
				late, tardiness = append(late, fmt.Sprintf("%.0f", 100*s.LateShare)), append(tardiness, fmt.Sprintf("%.0f", s.MeanTardiness))
			}
		}
		all := pool(results, same)
		report := all.summary()
		rows = append(rows, slices.Concat(table.Row{first.load.String(), first.side}, figures(report.Summary, all.meanLatency("")),
			table.Row{strings.Join(late, ", "), strings.Join(tardiness, ", ")}))
		for _, kind := range slices.Sorted(maps.Keys(report.Routes)) {
			kindRows = append(kindRows, append(table.Row{first.load.String(), kind, first.side}, figures(report.Routes[kind], all.meanLatency(kind))...))
		}
	}
	header := table.Row{"Requests", "Late", "Mean tardiness, ms", "Mean latency, ms", "p99, ms", "Refused", "Failed", "Sender's lag p99, ms"}
	printTable(w, slices.Concat(table.Row{"Load", "In front"}, header, table.Row{"Late by seed, %", "Tardiness by seed, ms"}), rows)
	if kinds {
		slices.SortStableFunc(kindRows, func(a, b table.Row) int { return cmp.Compare(fmt.Sprint(a[:2]), fmt.Sprint(b[:2])) })
		printTable(w, append(table.Row{"Load", "Kind", "In front"}, header...), kindRows)
	}
}

// writeCSV writes each request, with times from the start of the run.
func (r result) writeCSV(path string) error {
	records := [][]string{{"kind", "method", "url", "start_ms", "sent_ms", "end_ms", "target_ms", "status", "fault"}}
	for i, q := range r.requests {
		o := r.outcomes[i]
		records = append(records, []string{q.Route, q.Method, q.Path, ms(q.At, 3), ms(q.At+o.Lag, 3), ms(q.At+o.Latency, 3), ms(q.Target, 0), strconv.Itoa(o.Status), o.Fault})
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(csv.NewWriter(file).WriteAll(records), file.Close())
}
