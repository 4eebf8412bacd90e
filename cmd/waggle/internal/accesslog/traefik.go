package accesslog

import (
	"strings"
)

// isTraefik reports whether the line ends in a count, a router, a server and whole milliseconds.
func (l combinedLine) isTraefik() bool {
	if len(l.extras) != 4 {
		return false
	}
	number, ok := strings.CutSuffix(l.extras[0].value, "ms")
	server := l.extras[1].value
	return ok && allDigits(number) && (server == "-" || strings.Contains(server, ":")) && allDigits(l.extras[3].value)
}

func traefikTable() *table {
	var l combinedLine
	split := func(line string, row []string) error {
		switch {
		case !l.parse(line) || !l.isTraefik():
			return errOtherFormat
		case l.extras[1].value == "-":
			return errNoBackEnd
		}
		row[0], row[1], row[2], row[3], row[4] = l.stamp, l.request, l.status, l.extras[2].value, l.extras[0].value
		return nil
	}
	return &table{format: "Traefik", fields: []string{"start", "request", "status", "router", "duration"}, rows: eachLine(5, split)}
}
