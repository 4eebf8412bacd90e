package accesslog

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// An envelope is what a container runtime or syslog adds to a line.
type envelope struct {
	stream  string // the container or process that wrote the line
	stamp   string
	partial bool // the line goes on in the next envelope
	syslog  bool
}

// An unwrapper returns a line without one kind of envelope, which it adds to e.
// It leaves any other line as it is.
type unwrapper func(line string, e *envelope) (text string, ok bool)

const isoStamp = `\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)`

// unwrappers are in the order in which envelopes nest.
var unwrappers = []unwrapper{
	unwrapDocker,
	prefix(`(?P<stamp>` + isoStamp + `) std(?:out|err) (?:F|(?P<partial>P))`),                               // CRI
	prefix(`(?:\x1b\[[\d;]+m)?(?P<stream>[a-zA-Z][\w.-]*) +\|(?: ?\x1b\[0m)?`),                              // docker compose logs
	prefix(`\[(?P<stream>pod/\S+)\]`),                                                                       // kubectl logs --prefix
	prefix(`(?P<stamp>\d{4}-\d\d-\d\dT[\d:]+\.\d{9}(?:Z|[+-][\d:]+))`),                                      // --timestamps
	prefix(`(?P<stamp>[A-Z][a-z]{2} +\d+ [\d:.]+|` + isoStamp + `) (?P<syslog>\S+ [^\s:\[]+(?:\[\d+\])?):`), // syslog, journalctl
}

// prefix makes the unwrapper of an envelope that a space parts from the line.
func prefix(pattern string) unwrapper {
	const longest = 512
	re := regexp.MustCompile(`^` + pattern + ` ?`)
	names := re.SubexpNames()
	return func(line string, e *envelope) (string, bool) {
		m := re.FindStringSubmatch(line[:min(len(line), longest)])
		if m == nil {
			return line, false
		}
		for i, name := range names {
			switch name {
			case "stamp":
				e.stamp = m[i]
			case "stream":
				e.stream = m[i]
			case "syslog":
				e.stream, e.syslog = m[i], true
			case "partial":
				e.partial = m[i] != ""
			}
		}
		return line[len(m[0]):], true
	}
}

// unwrapDocker reads a line of Docker's json-file driver.
func unwrapDocker(line string, e *envelope) (string, bool) {
	if !strings.HasPrefix(line, `{`) || !strings.Contains(line, `"log"`) {
		return line, false
	}
	v := gjson.GetMany(line, "log", "stream", "time")
	if v[0].Type != gjson.String || v[1].Str != "stdout" && v[1].Str != "stderr" {
		return line, false
	}
	const chunk = 16 << 10 // Docker splits longer lines
	text, ended := strings.CutSuffix(v[0].Str, "\n")
	e.stamp, e.partial = cmp.Or(v[2].Str, e.stamp), !ended && len(text) >= chunk
	return text, true
}

// findEnvelopes returns the unwrappers that fit most lines of text.
func findEnvelopes(text string) (found []unwrapper) {
	for _, unwrap := range unwrappers {
		fit, all := 0, 0
		for line := range (head{text, found}).lines() {
			if _, ok := unwrap(line, new(envelope)); ok {
				fit++
			}
			all++
		}
		if 2*fit >= all && fit > 0 {
			found = append(found, unwrap)
		}
	}
	return found
}
