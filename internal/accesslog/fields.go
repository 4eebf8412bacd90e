package accesslog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// The usual names of fields, folded, best first. A unit may follow a time's or
// a duration's name.
var (
	startNames = []string{"startutc", "startlocal", "starttime", "start", "startedat", "starttimestamp", "arrival", "arrivaltime", "begin"}
	endNames   = []string{"msec", "timeiso8601", "timelocal", "endtime", "end", "endedat", "finishedat", "completedat"}
	timeNames  = slices.Concat(startNames, endNames, []string{"timestamp", "ts", "time", "datetime", "logtime", "createdat", "date", "t"})

	// These are empty when the proxy answered by itself.
	upstreamNames = []string{"upstreamresponsetime", "upstreamtime", "urt", "apptime", "originduration"}
	// These time the whole request.
	totalNames    = []string{"requesttime", "rt", "reqtime", "duration"}
	durationNames = slices.Concat(upstreamNames, []string{"servicetime", "responsetime"}, totalNames,
		[]string{"latency", "elapsed", "elapsedtime", "timetaken", "took", "requestduration", "dur"})

	pathNames      = []string{"requestpath", "requesturi", "path", "uri", "url", "requesturl", "request", "req"}
	statementNames = []string{"statement", "sql", "query"}
	classNames     = slices.Concat([]string{"class", "route", "endpoint"}, pathNames, statementNames,
		[]string{"operation", "label", "name", "type", "kind"})

	queryNames  = []string{"query", "querystring", "args"}
	methodNames = []string{"method", "requestmethod", "httpmethod", "verb"}
	statusNames = []string{"status", "downstreamstatus", "statuscode"}

	// nginx counts in seconds, under these names and their abbreviations.
	nginxNames = []string{"upstreamresponsetime", "upstreamheadertime", "upstreamtime", "urt", "apptime", "requesttime", "rt", "reqtime"}
)

// fold makes "Request Time", requestTime and $request_time one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// lastWord matches a name's last word, after a separator or in camel case.
var lastWord = regexp.MustCompile(`(?:[^\pL](\pL+)|\p{Ll}(\p{Lu}\pL*))[^\pL\d]*$`)

// splitName returns a field's folded name without its unit, and that unit or zero.
func splitName(name string) (stem string, unit time.Duration) {
	stem = fold(name)
	if m := lastWord.FindStringSubmatch(name); m != nil {
		word := strings.ToLower(m[1] + m[2])
		if unit = units[word]; unit != 0 {
			return strings.TrimSuffix(stem, word), unit
		}
	}
	return stem, 0
}

// A header is the names of a table's fields, ready to be searched.
type header []field

type field struct {
	name, stem string
	unit       time.Duration
}

// durationUnit returns the unit that the field's name implies, or zero.
func (f field) durationUnit() time.Duration {
	if f.unit == 0 && slices.Contains(nginxNames, f.stem) {
		return time.Second
	}
	return f.unit
}

func newHeader(names []string) header {
	h := make(header, len(names))
	for i, name := range names {
		h[i].name = name
		h[i].stem, h[i].unit = splitName(name)
	}
	return h
}

// matches returns the fields that a flag names or, if it is empty, those with
// one of the usual names, best first.
func (h header) matches(flag string, usual []string) []int {
	var found []int
	if flag != "" {
		for i, f := range h {
			if f.name == flag {
				return []int{i}
			}
			if fold(f.name) == fold(flag) {
				found = append(found, i)
			}
		}
		return found
	}
	for _, name := range usual {
		for i, f := range h {
			if f.stem == name {
				found = append(found, i)
			}
		}
	}
	return found
}

func (h header) has(names ...string) bool { return len(h.matches("", names)) > 0 }

// looksLikeName keeps a row of data from being taken for a header, and quoted.
var looksLikeName = regexp.MustCompile(`^[\pL_@$#][\pL\d _.()\[\]µ-]{0,63}$`).MatchString

// missing explains that no field fits a flag.
func (h header) missing(what, flag, given string) string {
	var names []string
	for _, f := range h {
		if looksLikeName(f.name) && len(names) < 40 {
			names = append(names, f.name)
		}
	}
	if given != "" {
		return fmt.Sprintf("%s names %q, but the fields are: %s", flag, given, strings.Join(names, ", "))
	}
	return fmt.Sprintf("If one of its fields holds the %s, name it with %s. The fields are: %s", what, flag, strings.Join(names, ", "))
}

// understands reports whether a time and a duration can be found among fields.
func (s *settings) understands(fields []string) bool {
	h := newHeader(fields)
	return len(h.matches(s.timeField, timeNames)) > 0 && len(h.matches(s.durationField, durationNames)) > 0
}
