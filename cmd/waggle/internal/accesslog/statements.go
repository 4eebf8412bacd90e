package accesslog

import (
	"cmp"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/sqlclass"
)

// maxSessions bounds the sessions that are in mid-statement. Past it, their
// pending steps count as finished.
const maxSessions = 20_000

const unlogged = "(statement not logged)"

// A statementLog turns PostgreSQL's messages into requests.
//
// With log_min_duration_statement, each step of a statement is one message:
//
//	duration: 0.1 ms  statement: SELECT …
//	duration: 0.1 ms  parse name: SELECT …     then bind, then execute
//
// With log_statement, the text comes before the statement runs, and its
// duration stands alone after it. With log_duration alone, there is no text.
type statementLog struct {
	*source
	sessions map[string]session // those in mid-statement
	first    int                // the index of this log's first entry
	sawTimed bool
}

// A session holds the steps of a statement until it has been executed.
type session struct {
	pending []step // a parse, a bind, or both
	running string // a statement that log_statement wrote, whose duration comes next
	detail  string // of that statement
}

type step struct {
	sql           string // empty if not logged
	detail        string // may list its arguments
	end, duration time.Duration
}

func (s *source) newStatementLog(format string) *statementLog {
	s.formats = append(s.formats, format)
	if s.TimeField+s.DurationField+s.ClassField != "" || s.durationUnit != 0 || s.stampUnit != 0 {
		s.note("PostgreSQL's logs have fixed fields and units, so --time-field, --duration-field, --class-field, --unit and --time-unit were not applied to them.")
	}
	return &statementLog{source: s, sessions: map[string]session{}, first: len(s.entries)}
}

func (p *statementLog) handle(m message) {
	ses, open := p.sessions[m.session]
	if err := p.advance(&ses, m); err != nil {
		p.reject(err)
	}
	if len(ses.pending) == 0 && ses.running == "" {
		delete(p.sessions, m.session)
		return
	}
	if !open && len(p.sessions) == maxSessions {
		p.flushAll()
	}
	p.sessions[m.session] = ses
}

func (p *statementLog) advance(ses *session, m message) error {
	if m.severity == "ERROR" || m.severity == "FATAL" {
		ses.running = "" // a statement that fails logs no duration
	}
	if m.severity != "LOG" {
		return errNotStatement
	}
	text := m.text
	if len(text) > 7 && text[5:7] == ": " && allDigits(text[:5]) {
		text = text[7:] // the code that log_error_verbosity = verbose adds
	}
	text, timed := strings.CutPrefix(text, "duration: ")
	var number string
	if timed {
		number, text, _ = strings.Cut(text, " ms")
	}
	label, sql, _ := strings.Cut(strings.TrimLeft(text, " "), ":")
	verb, _, _ := strings.Cut(label, " ")
	if !timed {
		if verb != "statement" && verb != "execute" {
			return errNotStatement
		}
		if ses.running, ses.detail = sql, m.detail; verb == "statement" {
			p.flush(ses)
		}
		return nil
	}

	p.sawTimed = true
	st := step{sql: sql, detail: m.detail}
	var ok bool
	if st.duration, ok = scale(number, time.Millisecond); !ok || st.duration > maxDuration {
		return errBadDuration
	}
	if m.stamp == "" {
		return errNoPrefixStamp
	}
	var err error
	if st.end, err = p.parseStamp(m.stamp, 0); err != nil {
		return err
	}
	if verb == "" && ses.running != "" {
		verb, st.sql, st.detail = "execute", ses.running, ses.detail
	}
	switch verb {
	case "statement", "fastpath":
		p.flush(ses)
		p.emit(st)
	case "parse":
		p.flush(ses)
		ses.pending = append(ses.pending, st)
	case "bind":
		if len(ses.pending) != 1 || ses.pending[0].sql != st.sql {
			p.flush(ses)
		}
		ses.pending = append(ses.pending, st)
	case "": // a parse or bind if an execute is logged next, and otherwise a statement
		if len(ses.pending) == 2 {
			p.emit(ses.pending[0])
			ses.pending = append(ses.pending[:0], ses.pending[1])
		}
		ses.pending = append(ses.pending, st)
	case "execute":
		if len(ses.pending) > 0 && ses.pending[0].sql != "" && ses.pending[0].sql != st.sql {
			p.flush(ses)
		}
		for _, before := range ses.pending {
			st.duration += before.duration
		}
		ses.pending = ses.pending[:0]
		p.emit(st)
	default: // such as auto_explain's plan, which times a statement a second time
		return errNotStatement
	}
	ses.running = ""
	return nil
}

// flush counts a session's pending steps as finished: no execute will follow.
func (p *statementLog) flush(ses *session) {
	if h := ses.pending; len(h) == 2 && h[0].sql != "" && h[0].sql == h[1].sql {
		h[1].duration += h[0].duration
		ses.pending = h[1:]
	}
	for _, st := range ses.pending {
		p.emit(st)
	}
	ses.pending = ses.pending[:0]
}

func (p *statementLog) flushAll() {
	for _, ses := range p.sessions {
		p.flush(&ses)
	}
	clear(p.sessions)
}

func (p *statementLog) emit(st step) {
	e := entry{stamp: st.end, duration: st.duration}
	if cmp.Or(p.stampMarks, atEnd) == atEnd {
		e.sinceStart = st.duration
	}
	if st.sql == "" {
		e.class = p.classes.label(unlogged)
	} else {
		e.class = p.classes.statement(sqlclass.Postgres, st.sql)
		e.features = p.sizes(sqlclass.Postgres, st.sql, parameters(st.detail))
	}
	p.add(e)
}

func (p *statementLog) finish() {
	p.flushAll()
	if !p.sawTimed {
		p.explainEmpty(noDurationsError(postgresAdvice))
	}
	p.noteThreshold(p.entries[p.first:], "log_min_duration_statement = 0")
}
