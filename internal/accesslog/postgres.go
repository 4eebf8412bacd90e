package accesslog

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const postgresAdvice = `For PostgreSQL, run this and collect a new log:
  ALTER SYSTEM SET log_min_duration_statement = 0;
  SELECT pg_reload_conf();`

const errNoPrefixStamp skipError = "no timestamp; add %m to log_line_prefix"

// A message is one entry of a PostgreSQL log, in any of its three formats.
type message struct {
	stamp, session, severity, text string
}

// The stderr format is log_line_prefix, a severity, and the text. Further lines
// of the text start with a tab.

var severities = map[string]bool{
	"LOG": true, "ERROR": true, "FATAL": true, "PANIC": true, "WARNING": true, "NOTICE": true, "INFO": true, "DEBUG": true,
	"DETAIL": true, "HINT": true, "STATEMENT": true, "CONTEXT": true, "QUERY": true, "LOCATION": true,
}

func cutSeverity(line string) (prefix, severity, text string, ok bool) {
	before, text, ok := strings.Cut(line, ":  ")
	if !ok { // the text may start on the next line
		before, ok = strings.CutSuffix(line, ":")
	}
	prefix = strings.TrimRightFunc(before, func(r rune) bool { return 'A' <= r && r <= 'Z' })
	for word := before[len(prefix):]; ok && word != ""; word = word[1:] { // the prefix may end in a capital
		if severities[word] {
			return before[:len(before)-len(word)], word, text, true
		}
	}
	return "", "", "", false
}

func isPostgresText(line string) bool {
	prefix, _, _, ok := cutSeverity(line)
	return ok && !strings.Contains(prefix, `"`)
}

// splitPrefix finds the stamp (%m, %t or %n) in a log_line_prefix, and what
// tells sessions apart: the process in brackets, or else all the rest.
func splitPrefix(prefix string) (stamp, session string) {
	session = prefix
	for i := range max(0, len(prefix)-len("1700000000.000")+1) {
		s := prefix[i:]
		if len(s) >= len("2006-01-02 15:04:05") && s[4] == '-' && s[7] == '-' && s[13] == ':' && s[16] == ':' {
			rest := strings.TrimLeft(s[19:], ".0123456789")
			rest = strings.TrimPrefix(rest, " ")
			rest = strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ+-0123456789") // the zone
			stamp, session = s[:len(s)-len(rest)], rest
			break
		}
		if s[10] == '.' && allDigits(s[:10]) && allDigits(s[11:14]) {
			stamp, session = s[:14], s[14:]
			break
		}
	}
	for rest, found := prefix, true; found; {
		if _, rest, found = strings.Cut(rest, "["); found {
			if pid, _ := cutDigits(rest); pid != "" && !strings.HasPrefix(rest, stamp) {
				return stamp, pid
			}
		}
	}
	return stamp, session
}

func (s *source) readPostgresText(string) error {
	p := s.newStatementLog("PostgreSQL stderr")
	var (
		current message
		line    int // where current began, or 0
		more    strings.Builder
	)
	flush := func() {
		if line == 0 {
			return
		}
		current.text += more.String()
		line, s.line = s.line, line
		p.take(current)
		s.line, line = line, 0
		more.Reset()
	}
	for text := range s.lines() {
		if line != 0 && text[0] == '\t' {
			if more.Len() < maxLine {
				more.WriteString("\n" + text)
			}
			continue
		}
		if flush(); s.err != nil {
			break
		}
		prefix, severity, text, ok := cutSeverity(text)
		if !ok {
			s.skip(errOtherFormat)
			continue
		}
		current, line = message{severity: severity, text: text}, s.line
		current.stamp, current.session = splitPrefix(prefix)
	}
	flush()
	p.finish()
	return nil
}

// The columns of csvlog. Later versions add theirs at the end.
const (
	csvStamp    = 0
	csvProcess  = 3
	csvSeverity = 11
	csvText     = 13
)

// csvlogStart matches as far as the session's id, and captures the separator.
var csvlogStart = regexp.MustCompile(`(?m)^"?\d{4}-\d\d-\d\d[ T][\d:.]+ ?[\w+:-]*"?([,;\t]).*?[,;\t] ?"?[0-9a-f]{8}\.[0-9a-f]+"?[,;\t]`)

func isPostgresCSV(line string) bool { return csvlogStart.MatchString(line) }

func (s *source) readPostgresCSV(head string) error {
	p := s.newStatementLog("PostgreSQL csvlog")
	comma := ','
	if m := csvlogStart.FindStringSubmatch(plainSpaces(head)); m != nil {
		comma = rune(m[1][0])
	}
	for cells, err := range s.records(comma) {
		switch {
		case err != nil:
			s.reject(err)
		case len(cells) > csvText:
			p.take(message{plainSpaces(cells[csvStamp]), cells[csvProcess], cells[csvSeverity], plainSpaces(cells[csvText])})
		case strings.TrimSpace(strings.Join(cells, "")) != "":
			s.skip(errOtherFormat)
		}
		if s.err != nil {
			break
		}
	}
	p.finish()
	return nil
}

func isPostgresJSON(line string) bool {
	o, ok := object(line)
	return ok && gjson.Get(o.Raw, "error_severity").Exists()
}

func (s *source) readPostgresJSON(string) error {
	p := s.newStatementLog("PostgreSQL jsonlog")
	keys := keyTree{"timestamp": {column: 0}, "pid": {column: 1}, "error_severity": {column: 2}, "message": {column: 3}}
	for line := range s.lines() {
		var row [4]string
		if o, ok := object(line); ok {
			keys.fill(o, row[:])
			p.take(message{row[0], row[1], row[2], row[3]})
		} else {
			s.skip(errOtherFormat)
		}
		if s.err != nil {
			break
		}
	}
	p.finish()
	return nil
}
