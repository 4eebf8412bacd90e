package accesslog

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

var (
	apacheLogFormat = regexp.MustCompile(`^\s*LogFormat\s+"(.*)"(?:\s+\S+)?\s*$`)
	// percentDirective matches gunicorn's %(h)s, and Apache's %h, %>s and %{ms}T.
	percentDirective = regexp.MustCompile(`%\(([^)]+)\)s|%[<>!\d,]*((?:\{[^}]*\})?(?:\^\w\w|[a-zA-Z%]))`)
)

// The directives that a replay needs, as variables whose names state their
// units and what they mark.
var (
	apacheVariables = map[string]string{
		"%": "%", "r": "${request}", "m": "${method}", "U": "${path}", "q": "${query_string}", "s": "${status}", "t": "[${start}]",
		"{sec}t": "${start_time}", "{msec}t": "${start_time}", "{usec}t": "${start_time}",
		"{begin:sec}t": "${start_time}", "{begin:msec}t": "${start_time}", "{begin:usec}t": "${start_time}",
		"{end:sec}t": "${end_time}", "{end:msec}t": "${end_time}", "{end:usec}t": "${end_time}",
		"D": "${duration_us}", "{us}T": "${duration_us}", "{ms}T": "${duration_ms}", "T": "${duration_s}", "{s}T": "${duration_s}",
	}
	gunicornVariables = map[string]string{
		"r": "${request}", "m": "${method}", "U": "${path}", "q": "${query_string}", "s": "${status}", "t": "[${end}]",
		"D": "${duration_us}", "M": "${duration_ms}", "L": "${duration_seconds}", "T": "${duration_s}",
	}
)

// translatePercentFormat rewrites a format of Apache or gunicorn with nginx's
// syntax, and sets what it fixes in t.
func translatePercentFormat(text string, t *table) (string, error) {
	if m := apacheLogFormat.FindStringSubmatch(text); m != nil {
		text = m[1]
	}
	var err error
	text = percentDirective.ReplaceAllStringFunc(text, func(directive string) string {
		m := percentDirective.FindStringSubmatch(directive)
		variable := apacheVariables[m[2]]
		t.format, t.advice = "Apache", "Add %D to the LogFormat."
		if m[1] != "" {
			variable = gunicornVariables[m[1]]
			t.format, t.advice = "gunicorn", "Add %(L)s to --access-logformat."
		}
		if variable == "" && strings.HasSuffix(m[2], "}t") {
			err = errors.New("--log-format cannot read Apache's %{format}t; write $start in place of the whole timestamp, " +
				"and $variables such as $request and $duration_us for the other fields")
		}
		if strings.EqualFold(m[2], "{X-Forwarded-For}i") || strings.EqualFold(m[1], "{X-Forwarded-For}i") {
			return "${http_x_forwarded_for}"
		}
		return cmp.Or(variable, "${other}")
	})
	// The finest of several durations is the one to use.
	for _, name := range []string{"duration_us", "duration_seconds", "duration_ms", "duration_s"} {
		if t.duration == "" && strings.Contains(text, "${"+name+"}") {
			t.duration = name
		}
	}
	return text, err
}
