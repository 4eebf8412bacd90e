package accesslog

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxKeys     = 500
	maxKeyDepth = 3

	waggleProxy = "Waggle proxy"
)

const nginxJSONAdvice = `For nginx, add these keys to the log_format:
  "msec":"$msec","request_time":"$request_time","upstream_response_time":"$upstream_response_time"
If a key such as "message" holds whole lines of another log, pipe them in through: jq -r .message`

const errNotServerSpan skipError = "a span within a request, not a server's span"

var errSpanBatches = errors.New("OTLP batches must have one span on each line; convert them with: jq -c '.resourceSpans[].scopeSpans[].spans[]'")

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

// addKeys adds the keys of an object, and appends their dotted names to fields.
func (tree keyTree) addKeys(o gjson.Result, prefix string, fields []string) []string {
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
			fields = node.nested.addKeys(value, prefix+key.Str+".", fields)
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

func (s *source) readJSON(head head) error {
	t := &table{format: "JSON", asNginx: "nginx JSON", usuallyMarks: atEnd, advice: nginxJSONAdvice}
	keys := keyTree{}
	var objects []gjson.Result
	for line := range head.lines() {
		if o, ok := object(line); ok && gjson.Valid(o.Raw) {
			if o.Get("resourceSpans").Exists() {
				return errSpanBatches
			}
			t.fields, objects = keys.addKeys(o, "", t.fields), append(objects, o)
		}
	}
	rows := make(sample, len(objects))
	for i, o := range objects {
		rows[i] = make([]string, len(t.fields))
		keys.fill(o, rows[i])
	}
	check := recognizeJSON(t, rows)
	if t.format == waggleProxy { // its first lines may have neither
		t.fields = keys.addKeys(gjson.Parse(`{"features":"","target_ms":0}`), "", t.fields)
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

// recognizeJSON looks for keys and values that only one program writes, and
// fills in what that program fixes. It returns the test of whether a row is a request.
func recognizeJSON(t *table, rows sample) (check func(row []string) error) {
	key := func(name string) column { return column(slices.Index(t.fields, name)) }
	has := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return key(name) == none })
	}
	only := func(c column, passes func(string) bool, otherwise skipError) func([]string) error {
		return func(row []string) error {
			if !passes(row[c]) {
				return otherwise
			}
			return nil
		}
	}
	h := newHeader(t.fields)
	switch {
	case has("start", "class", "upstream", "wait_ms", "upstream_time_ms", "request_time_ms"):
		t.format, t.duration, t.wait, t.target = waggleProxy, "upstream_time_ms", "wait_ms", "target_ms"
	case has("OriginDuration"):
		t.format, t.unit = "Traefik", time.Nanosecond
		return only(key("OriginDuration"), filled, errNotRequest)
	case has("EdgeStartTimestamp"):
		t.format, t.units = "Cloudflare", map[string]time.Duration{"OriginResponseTime": time.Nanosecond}
	case has("response_flags", "duration"):
		t.format, t.unit = "Envoy JSON", time.Millisecond
	case rows.some(key("logger"), func(name string) bool { return strings.HasPrefix(name, "http.log.") }):
		t.format, t.marks = "Caddy", atEnd
		t.advice = "For Caddy, add the log directive to the site's block."
		// Its duration_format setting can make them whole numbers of another unit.
		if rows.some(key("duration"), func(value string) bool { return !allDigits(value) }) {
			t.units = map[string]time.Duration{"duration": time.Second}
		}
		// Errors are logged with a duration too, and then again as requests.
		return only(key("logger"), func(name string) bool { return strings.HasPrefix(name, "http.log.access") }, errNotRequest)
	case has("level", "time", "responseTime", "res.statusCode"):
		t.format, t.marks, t.units = "pino", atEnd, map[string]time.Duration{"responseTime": time.Millisecond}
	case (has("startTimeUnixNano") || h.has("traceid", "spanid", "contextspanid")) && rows.some(key("kind"), isServerSpan):
		t.format, t.usuallyMarks = "spans", atStart
		return only(key("kind"), isServerSpan, errNotServerSpan)
	case h.has(nginxOnlyNames...):
		t.nginx = true
	}
	return func([]string) error { return nil }
}

// isServerSpan reads a span's kind as OTLP, its exporters and Zipkin write it.
func isServerSpan(kind string) bool {
	return kind == "2" || strings.HasSuffix(strings.ToUpper(kind), "SERVER")
}
