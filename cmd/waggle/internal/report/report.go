// Package report writes the simulator's results as tables, CSV, JSON and one
// self-contained HTML page. The same result always gives the same bytes.
package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// A Report is one result, ready for every format.
type Report struct {
	title    string
	sections []section
	csv      [][]string // holds no text from a log, so a spreadsheet finds no formula in it
	json     any
	warnings []string // what a reader of the CSV must not miss
}

// A section is shown in this order. Only the page has the charts.
type section struct {
	heading string
	text    []string // paragraphs
	code    string   // lines to copy, as they are
	charts  []chart
	table   *grid
	notes   []string
}

// A grid is a table whose first column names the rows, and whose others are figures.
type grid struct {
	Head []string
	Rows [][]cell
}

// A cell's Margin is the half-width of its interval, for the page.
type cell struct{ Text, Margin string }

// A Format is a way to write a report to standard output. It is a flag's value.
type Format string

// Table is the default format.
const Table Format = "table"

const (
	formatCSV  Format = "csv"
	formatJSON Format = "json"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's values.
func (*Format) Type() string { return "table|csv|json" }

// Set parses a format's name.
func (f *Format) Set(name string) error {
	if *f = Format(strings.ToLower(name)); !slices.Contains([]Format{Table, formatCSV, formatJSON}, *f) {
		return fmt.Errorf("the formats are %s, %s and %s", Table, formatCSV, formatJSON)
	}
	return nil
}

// Write writes the report to w in a format. CSV has no place for warnings, so
// in that format they go to stderr.
func (r *Report) Write(w, stderr io.Writer, f Format) error {
	switch f {
	case formatCSV:
		for _, warning := range r.warnings {
			fmt.Fprintln(stderr, printable(warning))
		}
		return csv.NewWriter(w).WriteAll(r.csv)
	case formatJSON:
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r.json)
	default:
		_, err := io.WriteString(w, r.text())
		return err
	}
}

const lineWidth = 88

func (r *Report) text() string {
	title := printable(r.title)
	blocks := []string{title + "\n" + strings.Repeat("=", min(text.StringWidth(title), lineWidth))}
	paragraphs := func(all []string) {
		for _, p := range all {
			lines := strings.Split(text.WrapSoft(printable(p), lineWidth), "\n")
			for i := range lines {
				lines[i] = strings.TrimRight(lines[i], " ")
			}
			blocks = append(blocks, strings.Join(lines, "\n"))
		}
	}
	for _, s := range r.sections {
		if s.text == nil && s.table == nil {
			continue
		}
		if s.heading != "" {
			blocks = append(blocks, s.heading+"\n"+strings.Repeat("-", text.StringWidth(s.heading)))
		}
		if paragraphs(s.text); s.code != "" {
			blocks = append(blocks, s.code)
		}
		if s.table != nil {
			blocks = append(blocks, s.table.text())
		}
		paragraphs(s.notes)
	}
	return strings.Join(blocks, "\n\n") + "\n"
}

func (g *grid) text() string {
	const widestName = 44
	t := table.NewWriter()
	t.Style().Options = table.OptionsNoBordersAndSeparators
	t.Style().Format.Header = text.FormatDefault
	t.SuppressTrailingSpaces()
	var head table.Row
	var columns []table.ColumnConfig
	for i, name := range g.Head {
		head = append(head, name)
		columns = append(columns, table.ColumnConfig{Number: i + 1, Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	columns[0] = table.ColumnConfig{Number: 1, WidthMax: widestName, WidthMaxEnforcer: func(s string, n int) string { return text.Snip(s, n, "…") }}
	t.AppendHeader(head)
	t.SetColumnConfigs(columns)
	for _, cells := range g.Rows {
		var row table.Row
		for _, c := range cells {
			row = append(row, printable(c.Text))
		}
		t.AppendRow(row)
	}
	return t.Render()
}
