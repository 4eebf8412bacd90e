package accesslog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A mapping says which columns of a table describe a request, and how to read them.
type mapping struct {
	format string

	time, date      column // date is set where time holds only the time of day
	end             column // set in place of duration, where time is the start
	duration, total column // total is the whole request, where duration is the back end's part
	class, method   column
	status          column
	wait, target    column // in a gate, and as it was told

	queries, targets []column // that may hold a query: alone, and after a path

	marks                              moment
	timeUnit, endUnit, unit, totalUnit time.Duration
	kind                               classKind
	upstream                           bool // a row with no duration reached no back end
	origin                             bool // nor did a row with a duration of zero
	mixed                              bool // a row with no class, method or status is not a request
}

// A sample is the rows at the head of a table.
type sample [][]string

// some reports whether some value of a column passes a test.
func (rows sample) some(c column, passes func(string) bool) bool {
	return slices.ContainsFunc(rows, func(row []string) bool { return passes(c.in(row)) })
}

// first returns the first of the columns in which some value passes a test.
// With no rows to tell by, it returns the first column.
func (rows sample) first(columns []column, passes func(string) bool) column {
	for _, c := range columns {
		if len(rows) == 0 || rows.some(c, passes) {
			return c
		}
	}
	return none
}

func filled(value string) bool       { return !blank(value) }
func hasSlash(value string) bool     { return strings.Contains(value, "/") }
func isAssignment(value string) bool { return strings.Contains(value, "=") }
func isEpoch(value string) bool      { return epochUnit(value) != 0 }
func hasDigit(value string) bool     { return strings.ContainsAny(value, "0123456789") }

// A mapper builds a mapping. For each question it takes the flag, then what the
// format fixes or the field's name states, and then the values in the sample.
// It refuses a unit or a duration field that these leave open, and notes
// whatever else it assumes.
type mapper struct {
	*source
	mapping
	table  *table
	header header
	rows   sample
	nginx  certainty // that the durations are nginx's, and so the stamps too
}

type certainty int

const (
	unlikely certainty = iota
	likely
	certain
)

func (s *source) mapColumns(t *table, head head) (*mapping, error) {
	m := &mapper{source: s, mapping: mapping{format: t.format}, table: t, header: newHeader(t.fields)}
	for row, err := range t.rows(head.cursor()) {
		if err == nil {
			m.rows = append(m.rows, slices.Clone(row))
		}
	}
	for _, f := range [][2]string{{"--time-field", s.TimeField}, {"--duration-field", s.DurationField}, {"--class-field", s.ClassField}} {
		if flag, name := f[0], f[1]; name != "" && len(m.header.find(name, nil)) == 0 {
			return nil, fmt.Errorf("%s names %q, but the fields are: %s", flag, name, m.header)
		}
	}
	if err := m.mapDuration(); err != nil {
		return nil, err
	}
	// Other messages may use the same names for other things.
	m.rows = slices.DeleteFunc(m.rows, func(row []string) bool { return blank(m.duration.in(row)) && blank(m.end.in(row)) })
	if err := m.mapTime(); err != nil {
		return nil, err
	}
	m.mapClass()
	m.mapFeatures()
	m.wait, m.target = none, none
	if t.wait != "" && s.DurationField == "" {
		m.wait, m.target = column(slices.Index(t.fields, t.wait)), column(slices.Index(t.fields, t.target))
	}
	return &m.mapping, nil
}

func (m *mapper) mapClass() {
	h, named := m.header, cmp.Or(m.ClassField, m.table.class)
	m.method = m.rows.first(h.find("", methodNames), filled)
	m.status = m.rows.first(h.find("", statusNames), filled)
	fromLogger := h.has(loggerNames...)
	columns := slices.DeleteFunc(h.find(named, classNames), func(c column) bool {
		switch f := h[c]; {
		case slices.Contains([]string{"query", "querystring", "args"}, f.stem) && !m.rows.some(c, looksLikeSQL):
			return named == "" || m.rows.some(c, isAssignment) // a query string, which may hold secrets
		case named == "" && fromLogger:
			// A logger's name, and the class that called it, say nothing of the request.
			return f.stem == "name" || f.stem == "class" && h.has(pathNames...) && !m.rows.some(c, hasSlash)
		}
		return false
	})
	if m.class = m.rows.first(columns, filled); m.class == none {
		m.note("No field holds a path or class, so all requests are of one class. --class-field names one.")
		return
	}
	switch f := h[m.class]; {
	case f.is(pathNames) && m.rows.some(m.class, hasSlash):
		m.kind, m.mixed = paths, fromLogger && named == ""
	case m.format == waggleProxy && f.name == "class":
		m.kind = proxyClasses
	case f.is(statementNames):
		m.kind = statements
	case f.is(labelNames) && named == "":
		m.note("Classes are taken from %s. --class-field names another field.", f.name)
	}
}
