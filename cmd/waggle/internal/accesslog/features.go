package accesslog

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/waggle/waggle/internal/sqlclass"
	"github.com/waggle/waggle/sim/replay"
)

// mapFeatures finds the columns that may hold a query: by itself, or after a path.
func (m *mapper) mapFeatures() {
	m.queries = slices.DeleteFunc(m.header.find("", queryNames), func(c column) bool { return c == m.class })
	m.targets = m.header.find("", pathNames)
	if m.class != none && !slices.Contains(m.targets, m.class) {
		m.targets = append(m.targets, m.class)
	}
}

// query returns the first query that a row has.
func (m *mapping) query(row []string) string {
	for _, c := range m.queries {
		// A field of that name may hold a search or a statement. In $uri$is_args$args, it has the path too.
		// Waggle's own keys start with a bracket, as SQL may.
		if text := row[c]; isAssignment(text) && !isTarget(text) && !looksLikeSQL(strings.TrimLeft(text, "(")) {
			return strings.TrimPrefix(text, "?")
		}
	}
	for _, c := range m.targets {
		if _, query, _ := strings.Cut(row[c], "?"); query != "" {
			query, _, _ = strings.Cut(query, " HTTP/")
			return query
		}
	}
	return ""
}

// sizes stores the features that the SQL adapters would offer for a statement.
func (c *collector) sizes(dialect sqlclass.Dialect, sql string, args []driver.NamedValue) replay.QueryID {
	sizes := dialect.Sizes(sql)
	return c.queries.Add(string(sizes.Append(make([]byte, 0, 96), args)))
}

// parameters reads the arguments that PostgreSQL logs as a statement's detail:
//
//	Parameters: $1 = 'a', $2 = NULL, $3 = '{1,2}'
func parameters(detail string) (args []driver.NamedValue) {
	label, rest, _ := strings.Cut(detail, ": ")
	for more := strings.EqualFold(label, "parameters"); more; rest, more = strings.CutPrefix(rest, ", ") {
		_, rest, _ = strings.Cut(rest, " = ")
		rest = strings.TrimPrefix(rest, "NULL")
		quoted := rest
		for strings.HasPrefix(rest, "'") { // a doubled quote goes round again
			_, rest, _ = strings.Cut(rest[1:], "'")
		}
		text := strings.Trim(quoted[:len(quoted)-len(rest)], "'")
		arg := driver.NamedValue{Ordinal: len(args) + 1, Value: text}
		if strings.HasPrefix(text, "{") && !strings.Contains(text, `":`) { // an array, and not JSON
			arg.Value = make([]struct{}, strings.Count(text, ",")+1)
		}
		args = append(args, arg)
	}
	return args
}
