package accesslog

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/waggle/waggle/internal/pathclass"
	"github.com/waggle/waggle/internal/sqlclass"
)

const (
	maxClasses     = 1000    // in a Log, besides pathclass.Other
	maxProvisional = 100_000 // distinct names, before routes are learned from those so far
	maxLabel       = 100     // bytes

	unnamed = "(unnamed)"
)

// A classTable gives each request a provisional class as it is read. The final
// classes need the whole log, since only that shows which path segments are data.
type classTable struct {
	ids         map[string]int32
	provisional []provisionalClass
	earlyRoutes *pathclass.Routes // learned at maxProvisional, so that later paths need fewer names
	buf         []byte
}

type provisionalClass struct {
	name     string
	isPath   bool
	requests int
}

// A classKind is what a class field holds.
type classKind int

const (
	anyValue     classKind = iota // whatever each value looks like
	paths                         // request lines, paths or URLs
	statements                    // SQL
	proxyClasses                  // those of waggle proxy, which learns no wildcard but {id}
)

// of returns the provisional class of a row, and whether its text is a statement.
func (t *classTable) of(kind classKind, method, text string) (id int32, isSQL bool) {
	first, rest, _ := strings.Cut(text, " ")
	rest = strings.TrimLeft(rest, " ") // some loggers pad the method
	second, _, _ := strings.Cut(rest, " ")
	switch {
	case blank(text):
		return t.label(unnamed), false
	case kind == statements:
		return t.statement(sqlclass.Unknown, text), true
	case kind == proxyClasses && strings.Count(text, "{") > strings.Count(text, pathclass.Masked): // a pattern from its rules
		return t.label(text), false
	case isTarget(first):
		return t.path(method, text), false
	case len(second) > 1 && isTarget(second), kind == paths && rest != "", rest == "/", strings.HasPrefix(rest, "/ HTTP/"):
		return t.path(first, rest), false
	case kind == anyValue && looksLikeSQL(text):
		return t.statement(sqlclass.Unknown, text), true
	case kind == paths, strings.Contains(first, "/"):
		return t.path(method, text), false
	}
	return t.label(text), false
}

func isTarget(word string) bool {
	return strings.HasPrefix(word, "/") && !strings.HasPrefix(word, "/*") ||
		strings.HasPrefix(word, "http://") || strings.HasPrefix(word, "https://")
}

// looksLikeSQL prefers a false yes, since SQL taken for a label would show its literals.
func looksLikeSQL(text string) bool {
	end := strings.IndexAny(text, " \t\r\n(*;'\"")
	if end < 0 {
		return false
	}
	switch strings.ToLower(strings.TrimSuffix(text[:end], "/")) {
	case "", "select", "insert", "update", "delete", "merge", "replace", "with", "values", "call", "do", "execute", "prepare",
		"declare", "create", "alter", "drop", "grant", "comment", "copy", "explain", "notify", "set", "pragma", "begin":
		return true
	}
	return strings.HasPrefix(text, "--")
}

func (t *classTable) path(method, target string) int32 {
	target, _, _ = strings.Cut(target, " HTTP/")
	t.buf = pathclass.AppendTemplate(t.buf[:0], method, target)
	if t.earlyRoutes == nil && len(t.provisional) >= maxProvisional {
		t.earlyRoutes = t.routes()
	}
	if t.earlyRoutes != nil {
		n := len(t.buf)
		t.buf = t.earlyRoutes.AppendClass(t.buf, t.buf)
		return t.count(t.buf[n:], true)
	}
	return t.count(t.buf, true)
}

func (t *classTable) statement(dialect sqlclass.Dialect, sql string) int32 {
	t.buf = dialect.AppendFingerprint(t.buf[:0], sql)
	return t.count(t.buf, false)
}

func (t *classTable) label(text string) int32 {
	text, _, _ = strings.Cut(text, "?")
	t.buf = append(t.buf[:0], cmp.Or(text[:min(len(text), maxLabel)], unnamed)...)
	return t.count(t.buf, false)
}

func (t *classTable) count(name []byte, isPath bool) int32 {
	id, ok := t.ids[string(name)]
	if !ok && len(t.provisional) >= 2*maxProvisional {
		name, isPath = []byte(pathclass.Other), false
		id, ok = t.ids[pathclass.Other]
	}
	if !ok {
		if t.ids == nil {
			t.ids = map[string]int32{}
		}
		id = int32(len(t.provisional))
		t.provisional = append(t.provisional, provisionalClass{name: string(name), isPath: isPath})
		t.ids[t.provisional[id].name] = id
	}
	t.provisional[id].requests++
	return id
}

func (t *classTable) routes() *pathclass.Routes {
	sample := map[string]int{}
	for _, d := range t.provisional {
		if d.isPath {
			sample[d.name] = d.requests
		}
	}
	return pathclass.Learn(sample)
}

// finalize returns the names of the final classes, and renumbers entries to match.
func (t *classTable) finalize(entries []entry) []string {
	routes := t.routes()
	requests := map[string]int{}
	for i := range t.provisional {
		d := &t.provisional[i]
		if d.isPath {
			d.name = string(routes.AppendClass(nil, []byte(d.name)))
		}
		d.name = strings.Map(printable, d.name)
		requests[d.name] += d.requests
	}
	names := slices.SortedFunc(maps.Keys(requests), func(a, b string) int {
		return cmp.Or(cmp.Compare(requests[b], requests[a]), strings.Compare(a, b))
	})
	if len(names) > maxClasses {
		names = append(names[:maxClasses], pathclass.Other)
	}
	names = distinct(names)

	renumbered := make([]int32, len(t.provisional))
	for id, d := range t.provisional {
		i, kept := slices.BinarySearch(names, d.name)
		if !kept {
			i, _ = slices.BinarySearch(names, pathclass.Other)
		}
		renumbered[id] = int32(i)
	}
	for i := range entries {
		entries[i].class = renumbered[entries[i].class]
	}
	return names
}

// printable keeps a log from sending control sequences to the user's terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
