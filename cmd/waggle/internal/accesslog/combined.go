package accesslog

import (
	"errors"
	"slices"
	"strings"
)

const nginxAdvice = `For nginx, put this in the http block, reload, and collect a new log:
  log_format timed '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                   '"$http_referer" "$http_user_agent" rt=$request_time urt="$upstream_response_time" msec=$msec';
  access_log /var/log/nginx/timed.log timed;
For Apache, add %D to the LogFormat, and for gunicorn, add %(L)s to --access-logformat.
If the lines do hold a duration, pass the server's format as --log-format.`

const maxExtras = 32

// A combinedLine is a line in the common or combined format, and the extra
// values that follow it.
type combinedLine struct {
	stamp, request, status string
	extras                 []extra // last first, since proxies and CDNs add theirs in front
}

// An extra is a value such as 0.012, 12 ms, "-", [name] or rt=0.012.
type extra struct{ key, value string }

// cutBracketedStamp finds [02/Jan/2006:15:04:05…] or [2006-01-02T15:04:05…],
// passing over the brackets of syslog and kubectl.
func cutBracketedStamp(line string) (stamp, rest string, ok bool) {
	for {
		if _, line, ok = strings.Cut(line, "["); !ok || len(line) < len("02/Jan/2006:15:04:05]") {
			return "", "", false
		}
		if line[2] == '/' && line[11] == ':' || line[4] == '-' && line[13] == ':' {
			return strings.Cut(line, "] ")
		}
	}
}

func (l *combinedLine) parse(line string) bool {
	var rest string
	var ok bool
	if l.stamp, rest, ok = cutBracketedStamp(line); !ok || !strings.HasPrefix(rest, `"`) {
		return false
	}
	l.request, rest = cutValue(rest)
	l.status, rest = cutValue(rest)
	size, rest := cutValue(rest)
	if len(l.status) != 3 || !allDigits(l.status) || size == "" {
		return false
	}
	l.extras = l.extras[:0]
	for i := 0; rest != "" && len(l.extras) < maxExtras; i++ {
		var e extra
		isHeader := i < 2 && rest[0] == '"' // the referrer or user agent, which clients write
		e.key, rest = cutKey(rest)
		e.value, rest = cutValue(rest)
		if word, after := cutValue(rest); units[word] != 0 && e.value != "" && isDigit(e.value[len(e.value)-1]) {
			e.value, rest = e.value+word, after
		}
		if !isHeader {
			l.extras = append(l.extras, e)
		}
	}
	slices.Reverse(l.extras)
	return true
}

// cutKey splits off the key of key=value, if s starts with one.
func cutKey(s string) (key, rest string) {
	if end := strings.IndexAny(s, `= "[`); end > 0 && s[end] == '=' {
		return s[:end], s[end+1:]
	}
	return "", s
}

// cutValue splits off a quoted value, a word, or one of nginx's lists.
func cutValue(s string) (value, rest string) {
	if strings.HasPrefix(s, `"`) {
		if end := indexUnescaped(s[1:], `"`); end >= 0 {
			return s[1 : end+1], strings.TrimLeft(s[end+2:], " \t")
		}
		return "", "" // the line is cut short
	}
	end := listLength(s)
	return s[:end], strings.TrimLeft(s[end:], " \t")
}

// listLength measures the word, or list of words, that s starts with.
func listLength(s string) int {
	for i := 0; i < len(s); i++ {
		if c := s[i]; c == ',' || c == ' ' || c == '\t' {
			if n := listSeparator(s[i:]); n > 0 {
				i += n - 1
			} else if c != ',' {
				return i
			}
		}
	}
	return len(s)
}

// indexUnescaped finds sub in s, except after a backslash, which Apache and
// escape=json put before quotes.
func indexUnescaped(s, sub string) int {
	for from := 0; ; {
		i := strings.Index(s[from:], sub)
		if i < 0 {
			return -1
		}
		i += from
		if backslashes := i - len(strings.TrimRight(s[:i], `\`)); backslashes%2 == 0 {
			return i
		}
		from = i + 1
	}
}

func isCombined(line string) bool { return new(combinedLine).parse(line) }

func (s *source) readCombined(head head) error {
	var lines []combinedLine
	for line := range head.lines() {
		if l := (combinedLine{}); l.parse(line) {
			lines = append(lines, l)
		}
	}
	t := &table{format: "combined", asNginx: "nginx", fields: []string{"time_local", "request", "status"}, nginx: true, advice: nginxAdvice}
	keyed := map[string]int{}
	for _, l := range lines {
		for _, e := range l.extras {
			if e.key != "" && keyed[e.key] == 0 && len(keyed) < maxExtras {
				keyed[e.key], t.fields = len(t.fields), append(t.fields, e.key)
			}
		}
	}
	var placed [maxExtras]int // the column of each extra that has no key, or 0
	if !s.hasTimeAndDuration(t.fields) {
		names, err := s.nameTimes(t, lines)
		if err != nil {
			return err
		}
		for place, name := range names {
			if name != "" {
				placed[place], t.fields = len(t.fields), append(t.fields, name)
			}
		}
	}
	var l combinedLine
	t.rows = eachLine(len(t.fields), func(line string, row []string) error {
		if !l.parse(line) {
			return errOtherFormat
		}
		row[0], row[1], row[2] = l.stamp, l.request, l.status
		for place, e := range l.extras {
			column := placed[place]
			if e.key != "" {
				column = keyed[e.key]
			} else if column != 0 && e.value != "" && allDigits(e.value) {
				return errOtherFormat // a line cut short has a size or status where the others have a time
			}
			if column != 0 {
				row[column] = e.value
			}
		}
		return nil
	})
	err := s.readTable(t, head)
	if _, untimed := errors.AsType[noDurationsError](err); untimed && len(lines) > 0 && len(lines[0].extras) == 1 && allDigits(lines[0].extras[0].value) {
		if strings.Contains(head.text, `" "`) {
			return doubt(err, "--log-format", `%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %D`)
		}
		return doubt(err, "--log-format", `%h %l %u %t "%r" %>s %b %D`)
	}
	return err
}
