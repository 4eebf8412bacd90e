package accesslog

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const postgresAdvice = `For PostgreSQL, run this and collect a new log:
  ALTER SYSTEM SET log_min_duration_statement = 0;
  SELECT pg_reload_conf();`

const errNoPrefixStamp skipError = "no timestamp; add %m to log_line_prefix"

// A message is one entry of a PostgreSQL log, in any of its three formats.
type message struct {
	stamp, session, severity, text, detail string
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

var (
	// prefixStamp matches %m and %t, whose zone is a name or an offset, and %n.
	prefixStamp = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?: ?(?:[A-Z]{1,5}|[+-]\d\d(?::?\d\d)?))?|\d{10}\.\d{3}`)
	// prefixSession matches [%p], pid=%p and %c.
	prefixSession = regexp.MustCompile(`\[\d+[\]-]|\bpid[=: ]\d+|\b[0-9a-f]{8}\.[0-9a-f]+\b`)
	// syslogChunk matches the numbers of a message and of its part.
	syslogChunk   = regexp.MustCompile(`^\[\d+(?:-(\d+))?\] ?`)
	syslogEscapes = strings.NewReplacer("#011", "\t", "#012", "\n", "#015", "\r")
)

// splitPrefix finds the stamp in a log_line_prefix, and what tells sessions
// apart: the process or session id, or else all the rest.
func splitPrefix(prefix string) (stamp, session string) {
	if at := prefixStamp.FindStringIndex(prefix); at != nil {
		stamp, prefix = prefix[at[0]:at[1]], prefix[:at[0]]+prefix[at[1]:]
	}
	return stamp, cmp.Or(prefixSession.FindString(prefix), prefix)
}

// cutContinuation returns the text of a line, and whether it continues the
// message before it. Syslog also breaks a message every 900 bytes or so.
func cutContinuation(line string, e envelope) (text string, continues bool) {
	laterChunk := false
	if e.syslog {
		if m := syslogChunk.FindStringSubmatch(line); m != nil {
			line, laterChunk = line[len(m[0]):], m[1] != "" && m[1] != "1"
		}
		line = syslogEscapes.Replace(line)
	}
	if strings.HasPrefix(line, "\t") {
		return "\n" + line, true
	}
	return line, e.syslog && strings.HasPrefix(line, " ") || laterChunk && !isPostgresText(line)
}

// An openMessage may go on in later lines of its stream.
type openMessage struct {
	message
	line int
	more strings.Builder
	of   *openMessage // the message that this is the DETAIL of
}

func (s *source) readPostgresText() error {
	p := s.newStatementLog("PostgreSQL stderr")
	open := map[string]*openMessage{} // by stream, since the lines of several may be mixed
	handle := func(m *openMessage) {
		if s.err != nil {
			return
		}
		m.text += m.more.String()
		line := s.line
		s.line = m.line
		if p.handle(m.message); s.err == nil {
			s.line = line
		}
	}
	closeMessage := func(m *openMessage) {
		if m.of != nil {
			m.of.detail = m.text + m.more.String()
			handle(m.of)
		}
		handle(m)
	}
	closeAll := func() {
		for _, m := range slices.SortedFunc(maps.Values(open), func(a, b *openMessage) int { return a.line - b.line }) {
			closeMessage(m)
		}
		clear(open)
	}
	for line := range s.lines() {
		text, continues := cutContinuation(line, s.envelope)
		m := open[s.stream]
		if m != nil && continues {
			if m.more.Len() < maxLine {
				m.more.WriteString(text)
			}
			continue
		}
		prefix, severity, text, ok := cutSeverity(text)
		var of *openMessage
		switch {
		case m != nil && m.of == nil && severity == "DETAIL":
			of = m
		case m != nil:
			closeMessage(m)
		case len(open) == maxSessions:
			closeAll()
		}
		if s.err != nil {
			break
		}
		if !ok || continues {
			delete(open, s.stream)
			s.skip(errOtherFormat)
			continue
		}
		stamp, session := splitPrefix(prefix)
		if s.syslog && strings.HasSuffix(s.stream, "]") && syslogChunk.MatchString(line) {
			session = "" // the stream names the process
		}
		open[s.stream] = &openMessage{message: message{cmp.Or(stamp, s.stamp), s.stream + session, severity, text, ""}, line: s.line, of: of}
	}
	closeAll()
	p.finish()
	return nil
}

// The columns of csvlog. Later versions add theirs at the end.
const (
	csvStamp    = 0
	csvProcess  = 3
	csvSeverity = 11
	csvText     = 13
	csvDetail   = 14
)

// csvlogStart matches as far as the session's id, and captures the separator.
var csvlogStart = regexp.MustCompile(`^"?\d{4}-\d\d-\d\d[ T][\d:.]+ ?[\w+:-]*"?([,;\t]).*?[,;\t] ?"?[0-9a-f]{8}\.[0-9a-f]+"?[,;\t]`)

func isPostgresCSV(line string) bool { return csvlogStart.MatchString(line) }

func (s *source) readPostgresCSV(head head) error {
	p := s.newStatementLog("PostgreSQL csvlog")
	comma := ','
	for line := range head.lines() {
		if m := csvlogStart.FindStringSubmatch(line); m != nil {
			comma = rune(m[1][0])
			break
		}
	}
	for cells, err := range s.records(comma) {
		switch {
		case err != nil:
			s.reject(err)
		case len(cells) > csvText:
			m := message{plainSpaces(cells[csvStamp]), cells[csvProcess], cells[csvSeverity], plainSpaces(cells[csvText]), ""}
			if len(cells) > csvDetail {
				m.detail = plainSpaces(cells[csvDetail])
			}
			p.handle(m)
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

func (s *source) readPostgresJSON() error {
	p := s.newStatementLog("PostgreSQL jsonlog")
	keys := keyTree{"timestamp": {column: 0}, "pid": {column: 1}, "error_severity": {column: 2}, "message": {column: 3}, "detail": {column: 4}}
	for line := range s.lines() {
		var row [5]string
		if o, ok := object(line); ok {
			keys.fill(o, row[:])
			p.handle(message{row[0], row[1], row[2], row[3], row[4]})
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
