package accesslog

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// A lineFormat is a fixed format with one request on each line.
type lineFormat struct {
	name string
	// line tells it from others. Its groups are the fields, unless there is a layout,
	// which is in the syntax of --log-format and several times faster to read by. One that starts
	// with a bracket describes the line from its stamp on.
	line     *regexp.Regexp
	layout   string
	duration string // the field to use, if its name is not a usual one
	unit     time.Duration
	skips    []skipRule // the first that applies gives the reason
	advice   string     // for a format that has no durations
}

// A skipRule passes over the lines in which a field has a value.
type skipRule struct {
	field, value string
	reason       skipError
}

// All of these stamp the start of a request.
var lineFormats = []lineFormat{{
	name: "HAProxy", duration: "Tr", unit: time.Millisecond,
	line:   regexp.MustCompile(`\[\d\d/\w+/[\d:.]+\] \S+ \S+/\S+ (?:[+-]?\d+/){4}[+-]?\d+ `),
	layout: `[$start] $frontend $server $received/$Tw/$Tc/$Tr/$Ta $status $counts"$request`,
	skips:  []skipRule{{"Tc", "-1", errNoBackEnd}, {"Tr", "-1", errNoAnswer}},
}, {
	line:   regexp.MustCompile(`\[\d\d/\w+/[\d:.]+\] \S+ \S+/\S+ (?:[+-]?\d+/){2}[+-]?\d+ `),
	advice: "It is HAProxy's TCP log, which times connections. For requests, put this in the frontend:\n  mode http\n  option httplog",
}, {
	// Istio puts details of the response between Envoy's flags and byte counts.
	name: "Envoy", unit: time.Millisecond,
	line: regexp.MustCompile(`^\[(?P<start_time>[\dT:-]+\.\d+Z)\] "(?P<request>[A-Z][^"]*)" (?P<response_code>\d+) [A-Za-z,-]+ ` +
		`(?:.*? )??\d+ \d+ (?P<duration>\d+) (?P<upstream_service_time>\d+|-) "`),
}, {
	name: "AWS ALB", unit: time.Second,
	line: regexp.MustCompile(`^(?:https?|h2|grpcs|wss?) \d{4}-\S+Z app/`),
	layout: `$scheme $logged $elb $client $server $before $target_processing_time $after $elb_status_code $sizes "$request" "$agent" ` +
		`$cipher "$trace" "$domain" "$certificate" $priority $request_creation_time $actions`,
	skips: []skipRule{{"server", "-", errNoBackEnd}, {"target_processing_time", "-1", errNoAnswer}},
}, {
	name: "uWSGI",
	line: regexp.MustCompile(`\[pid: \d+\|[^{]*\{[^}]*\} \[(?P<start>[^\]]+)\] (?P<request>\S+ \S+) => generated \d+ bytes ` +
		`in (?P<duration>\d+ (?:msecs|micros))[^(]*(?:\(\) )?\(\S+ (?P<status>\d+)\)`),
}, {
	name:   "Traefik",
	line:   regexp.MustCompile(`" \d+ (?:"[^"]*"|-) (?:"?-"?|\S+:\S+) \d+ms$`),
	layout: `[$start] "$request" $status $size "$referer" "$agent" $count $router $server $duration`,
	skips:  []skipRule{{"server", "-", errNoBackEnd}},
}}

func (s *source) readLines(f lineFormat, head head) error {
	if f.advice != "" {
		return noDurationsError(f.advice)
	}
	t := &table{format: f.name, fields: f.line.SubexpNames()[1:], duration: f.duration, unit: f.unit}
	split := func(line string, row []string) error {
		if m := f.line.FindStringSubmatch(line); m != nil {
			copy(row, m[1:])
			return nil
		}
		return errOtherFormat
	}
	if f.layout != "" {
		t.fields, t.units = nil, map[string]time.Duration{}
		split = newLogFormat(f.layout, t).split
	}
	t.rows = eachLine(len(t.fields), func(line string, row []string) error {
		if stamp, rest, ok := cutBracketedStamp(line); ok && strings.HasPrefix(f.layout, "[") {
			line = line[len(line)-len("[] ")-len(stamp)-len(rest):]
		}
		if split(line, row) != nil {
			return errOtherFormat
		}
		for i, value := range row {
			row[i] = strings.Trim(value, `"+`) // HAProxy puts a plus before a time that is not final
		}
		for _, rule := range f.skips {
			if row[slices.Index(t.fields, rule.field)] == rule.value {
				return rule.reason
			}
		}
		return nil
	})
	return s.readTable(t, head)
}
