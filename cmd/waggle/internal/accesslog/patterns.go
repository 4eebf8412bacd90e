package accesslog

import (
	"regexp"
	"time"
)

// A pattern is a fixed format that a regular expression describes. Its groups
// are the fields of a table.
type pattern struct {
	format string
	line   *regexp.Regexp
	unit   time.Duration
}

// Both formats stamp the start of a request.
var (
	// Istio puts details of the response between Envoy's flags and byte counts.
	envoy = pattern{format: "Envoy", unit: time.Millisecond, line: regexp.MustCompile(
		`^\[(?P<start_time>[\dT:-]+\.\d+Z)\] "(?P<request>[A-Z][^"]*)" (?P<response_code>\d+) [A-Za-z,-]+ ` +
			`(?:.*? )??\d+ \d+ (?P<duration>\d+) (?P<upstream_service_time>\d+|-) "`)}

	uwsgi = pattern{format: "uWSGI", line: regexp.MustCompile(
		`\[pid: \d+\|[^{]*\{[^}]*\} \[(?P<start>[^\]]+)\] (?P<request>\S+ \S+) => generated \d+ bytes ` +
			`in (?P<duration>\d+ (?:msecs|micros))[^(]*(?:\(\) )?\(\S+ (?P<status>\d+)\)`)}
)

func (p pattern) table() *table {
	fields := p.line.SubexpNames()[1:]
	return &table{format: p.format, fields: fields, unit: p.unit, rows: eachLine(len(fields), p.split)}
}

func (p pattern) split(line string, row []string) error {
	m := p.line.FindStringSubmatch(line)
	if m == nil {
		return errOtherFormat
	}
	copy(row, m[1:])
	return nil
}
