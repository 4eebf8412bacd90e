package accesslog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The usual names of fields, as stems, best first.
var (
	startNames = []string{"startlocal", "starttime", "start", "startedat", "starttimestamp", "arrival", "arrivaltime", "begin", "requestcreationtime"}
	endNames   = []string{"endtime", "end", "endedat", "finishedat", "completedat", "endtimestamp"}
	timeNames  = slices.Concat(startNames, []string{"msec", "timeiso8601", "timelocal"}, endNames,
		[]string{"timestamp", "ts", "time", "datetime", "logtime", "createdat", "date", "t"})

	// Traefik and Cloudflare write zero in these when they answer by themselves.
	originNames = []string{"originduration", "originresponseduration", "originresponsetime"}
	// These time the back end, and have no value when the proxy answers by itself.
	upstreamNames = slices.Concat([]string{"upstreamresponsetime", "upstreamtime", "urt", "apptime", "upstreamservicetime", "targetprocessingtime"}, originNames)
	// These time the whole request.
	totalNames = []string{"requesttime", "rt", "reqtime", "duration"}
	// No one of these is a better measure of the work than another.
	generalNames = slices.Concat([]string{"responsetime"}, totalNames,
		[]string{"latency", "elapsed", "elapsedtime", "timetaken", "took", "dur"})
	durationNames = slices.Concat(upstreamNames, []string{"servicetime"}, generalNames)

	pathNames      = []string{"requestpath", "requesturi", "path", "uri", "url", "urloriginal", "urlfull", "httptarget", "uristem", "request", "req"}
	statementNames = []string{"statement", "sql", "query"}
	// These name a kind of work in some logs, and something else in others.
	labelNames = []string{"operation", "label", "name", "type", "kind"}
	classNames = slices.Concat([]string{"class", "route", "endpoint"}, pathNames, statementNames, labelNames)

	queryNames = []string{"features", "querystring", "args", "query", "csuriquery"}

	methodNames = []string{"method", "verb"}
	statusNames = []string{"status", "downstreamstatus", "statuscode", "responsecode", "elbstatuscode"}

	// nginx's times, and their abbreviations. Other programs use the same
	// names with other units.
	nginxTimeNames = []string{"upstreamresponsetime", "upstreamheadertime", "upstreamtime", "urt", "apptime", "requesttime", "rt", "reqtime"}
	// A log with one of these was written by nginx.
	nginxOnlyNames = []string{"upstreamresponsetime", "upstreamaddr", "bodybytessent", "timelocal", "timeiso8601", "msec", "httpuseragent", "httpreferer"}
	// A log with one of these is an application's, with other messages among its requests.
	loggerNames = []string{"level", "levelname", "loglevel", "severity", "logger", "msg"}

	usualNames = slices.Concat(timeNames, durationNames, classNames, queryNames, methodNames, statusNames)
)

// qualifiers may precede a usual name without changing its meaning, as in
// req.url and EdgeStartTimestamp. Others do change it, as in db.duration.
var qualifiers = []string{
	"http", "req", "request", "res", "response", "client", "edge", "url", "original", "cs", "sc",
	"event", "attributes", "fields", "properties", "message", "json", "payload",
}

// nameWord matches one word of a name in snake, camel or any other case.
var nameWord = regexp.MustCompile(`\p{Lu}*[\p{Ll}\p{Lo}\d]+|\p{Lu}+`)

func words(name string) []string {
	words := nameWord.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

// fold makes "Request Time", requestTime and $request_time one name.
func fold(name string) string { return strings.Join(words(name), "") }

// A field is a column's name, and what the name says about its values.
type field struct {
	name string
	stem string // the folded name, without its unit and qualifiers
	unit time.Duration
}

func newField(name string) field {
	f, w := field{name: name}, words(name)
	if n := len(w); n > 1 && units[w[n-1]] != 0 {
		f.unit, w = units[w[n-1]], w[:n-1]
	}
	if n := len(w); n > 1 && slices.Contains([]string{"in", "unix", "epoch", "utc"}, w[n-1]) {
		w = w[:n-1]
	}
	f.stem = strings.Join(w, "")
	for i := 0; i < min(len(w)-1, maxKeyDepth+1) && !f.is(usualNames) && slices.Contains(qualifiers, w[i]); i++ {
		if rest := (field{stem: strings.Join(w[i+1:], "")}); rest.is(usualNames) && !rest.is(labelNames) {
			f.stem = rest.stem
		}
	}
	return f
}

func (f field) is(stems []string) bool { return slices.Contains(stems, f.stem) }

// marks returns the moment that a timestamp's name says it marks, or zero.
func (f field) marks() moment {
	for _, word := range words(f.name) {
		switch word {
		case "start", "started", "begin", "began", "arrival", "arrived":
			return atStart
		case "end", "ended", "finish", "finished", "completed", "completion":
			return atEnd
		}
	}
	switch {
	case f.is(startNames):
		return atStart
	case f.is(endNames), f.stem == "msec":
		return atEnd
	}
	return 0
}

// A header is the fields of a table.
type header []field

func newHeader(names []string) header {
	h := make(header, len(names))
	for i, name := range names {
		h[i] = newField(name)
	}
	return h
}

// find returns the columns that a flag names or, if it is empty, those with one
// of the usual stems. The best come first: by stem, and then those with a unit.
func (h header) find(flag string, usual []string) []column {
	var found []column
	folded := fold(flag)
	for i, f := range h {
		switch {
		case flag != "" && f.name == flag:
			return []column{column(i)}
		case flag != "" && fold(f.name) == folded, flag == "" && f.is(usual):
			found = append(found, column(i))
		}
	}
	slices.SortStableFunc(found, func(a, b column) int {
		return cmp.Or(cmp.Compare(slices.Index(usual, h[a].stem), slices.Index(usual, h[b].stem)),
			cmp.Compare(min(h[b].unit, 1), min(h[a].unit, 1)), cmp.Compare(len(h[a].name), len(h[b].name)))
	})
	return found
}

// has reports whether some field has one of the stems.
func (h header) has(stems ...string) bool {
	return slices.ContainsFunc(h, func(f field) bool { return f.is(stems) })
}

// looksLikeName keeps a row of data from being taken for a header, and quoted.
var looksLikeName = regexp.MustCompile(`^[\pL_@$#][\pL\d _.()\[\]µ-]{0,63}$`).MatchString

// String lists the names for a message.
func (h header) String() string {
	var names []string
	for _, f := range h {
		if looksLikeName(f.name) && len(names) < 40 {
			names = append(names, f.name)
		}
	}
	return strings.Join(names, ", ")
}

// askFor tells the user how to name a field that was not found.
func (h header) askFor(what, flag string) string {
	return fmt.Sprintf("If one of its fields holds the %s, name it with %s. The fields are: %s", what, flag, h)
}

// hasTimeAndDuration reports whether fields are enough for a replay.
func (s *settings) hasTimeAndDuration(fields []string) bool {
	h := newHeader(fields)
	return len(h.find(s.TimeField, timeNames)) > 0 &&
		(len(h.find(s.DurationField, durationNames)) > 0 || s.DurationField == "" && h.has(startNames...) && h.has(endNames...))
}
