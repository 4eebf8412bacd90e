package accesslog

import (
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxKeys     = 500
	maxKeyDepth = 3
)

const nginxJSONAdvice = `For nginx, add these keys to the log_format:
  "msec":"$msec","request_time":"$request_time","upstream_response_time":"$upstream_response_time"`

// object returns the JSON object on a line, without any prefix that syslog or
// a container runtime put before it.
func object(line string) (gjson.Result, bool) {
	start, end := strings.IndexByte(line, '{'), strings.LastIndexByte(line, '}')
	if start < 0 || end < start || len(line)-end > len("},") {
		return gjson.Result{}, false
	}
	return gjson.Parse(quoteNonFinite(line[start : end+1])), true
}

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// quoteNonFinite makes strings of the NaN and Infinity that Python writes.
// They are not JSON, and gjson would take the key after NaN for its value.
func quoteNonFinite(json string) string {
	if !strings.Contains(json, "NaN") && !strings.Contains(json, "Infinity") {
		return json
	}
	return stringOrNonFinite.ReplaceAllStringFunc(json, func(token string) string {
		if token[0] == '"' {
			return token
		}
		return `"` + token + `"`
	})
}

func isJSON(line string) bool {
	o, ok := object(line)
	return ok && strings.Contains(o.Raw, `":`) && gjson.Valid(o.Raw)
}

// A keyTree maps the keys of nested objects to columns.
type keyTree map[string]keyNode

type keyNode struct {
	column column
	nested keyTree
}

// grow adds the keys of an object, and appends their dotted names to fields.
func (tree keyTree) grow(o gjson.Result, prefix string, fields []string) []string {
	for key, value := range o.ForEach {
		node, known := tree[key.Str]
		if !known {
			node.column = none
		}
		switch {
		case len(fields) == maxKeys:
			return fields
		case !value.IsObject() && !value.IsArray() && node.column == none:
			node.column, fields = column(len(fields)), append(fields, prefix+key.Str)
		case value.IsObject() && strings.Count(prefix, ".") < maxKeyDepth:
			if node.nested == nil {
				node.nested = keyTree{}
			}
			fields = node.nested.grow(value, prefix+key.Str+".", fields)
		}
		if node.column != none || len(node.nested) > 0 {
			tree[key.Str] = node
		}
	}
	return fields
}

func (tree keyTree) fill(o gjson.Result, row []string) {
	for key, value := range o.ForEach {
		switch node, known := tree[key.Str]; {
		case !known:
		case value.Type == gjson.JSON:
			if node.nested != nil {
				node.nested.fill(value, row)
			}
		case node.column == none:
		case value.Type == gjson.Number:
			row[node.column] = value.Raw
		default:
			row[node.column] = strings.TrimSpace(value.Str)
		}
	}
}

func (s *source) readJSON(head string) error {
	t := &table{format: "JSON", edge: atEnd, guess: true, advice: nginxJSONAdvice}
	keys := keyTree{}
	for line := range cursorOver(head).lines() {
		if o, ok := object(line); ok && gjson.Valid(o.Raw) {
			t.fields = keys.grow(o, "", t.fields)
		}
	}
	h := newHeader(t.fields)
	check := func([]string) error { return nil }
	switch {
	case h.has("originduration"):
		origin := h.matches("", []string{"originduration"})[0]
		t.format, t.unit, t.guess = "Traefik", time.Nanosecond, false
		check = func(row []string) error {
			switch row[origin] {
			case "":
				return errNotRequest
			case "0":
				return errNoBackEnd
			}
			return nil
		}
	case h.has("logger") && h.has("ts") && h.has("msg"):
		t.format, t.unit, t.guess = "Caddy", time.Second, false
		t.advice = "For Caddy, add the log directive to the site's block."
		// Errors are logged with a duration too, and then again as requests.
		logger := h.matches("", []string{"logger"})[0]
		check = func(row []string) error {
			if !strings.HasPrefix(row[logger], "http.log.access") {
				return errNotRequest
			}
			return nil
		}
	case h.has(nginxNames...):
		t.format = "nginx JSON"
	}
	t.rows = eachLine(len(t.fields), func(line string, row []string) error {
		o, ok := object(line)
		if !ok {
			return errOtherFormat
		}
		keys.fill(o, row)
		return check(row)
	})
	return s.readTable(t, head)
}
