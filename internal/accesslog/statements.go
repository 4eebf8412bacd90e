package accesslog

import (
	"cmp"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/sqlclass"
)

// maxSessions bounds the sessions that are in mid-statement. Past it, all that
// is held counts as finished.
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
	sessions map[string]*session // those with something held or announced
	idle     *session            // one that holds nothing, to save allocating
	shortest time.Duration
	sawTimed bool
}

// A session holds the steps of a statement until it has been executed.
type session struct {
	held      []step // a parse, a bind, or both
	announced string // the statement whose duration comes next
}

type step struct {
	sql           string // empty if not logged
	end, duration time.Duration
}

func (s *source) newStatementLog(format string) *statementLog {
	s.formats = append(s.formats, format)
	if s.timeField+s.durationField+s.classField != "" || s.unit != 0 {
		s.note("PostgreSQL's logs have fixed fields and a fixed unit, so --time-field, --duration-field, --class-field and --unit were not applied to them.")
	}
	return &statementLog{source: s, sessions: map[string]*session{}, shortest: maxDuration}
}

func (p *statementLog) take(m message) {
	ses, open := p.sessions[m.session]
	if !open {
		ses = p.spare()
	}
	if err := p.advance(ses, m); err != nil {
		p.reject(err)
	}
	switch busy := len(ses.held) > 0 || ses.announced != ""; {
	case busy && !open:
		if len(p.sessions) == maxSessions {
			p.releaseAll()
		}
		p.sessions[m.session], p.idle = ses, nil
	case open && !busy:
		delete(p.sessions, m.session)
		p.idle = ses
	}
}

// spare returns a session that holds nothing.
func (p *statementLog) spare() *session {
	if p.idle == nil {
		p.idle = &session{}
	}
	return p.idle
}

func (p *statementLog) advance(ses *session, m message) error {
	if m.severity == "ERROR" || m.severity == "FATAL" {
		ses.announced = "" // a statement that fails logs no duration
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
		if ses.announced = sql; verb == "statement" {
			p.release(ses)
		}
		return nil
	}

	p.sawTimed = true
	st := step{sql: sql}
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
	if verb == "" && ses.announced != "" {
		verb, st.sql = "execute", ses.announced
	}
	switch verb {
	case "statement", "fastpath":
		p.release(ses)
		p.emit(st)
	case "parse":
		p.release(ses)
		ses.held = append(ses.held, st)
	case "bind":
		if len(ses.held) != 1 || ses.held[0].sql != st.sql {
			p.release(ses)
		}
		ses.held = append(ses.held, st)
	case "": // a parse or bind if an execute is announced next, and otherwise a statement
		if len(ses.held) == 2 {
			p.emit(ses.held[0])
			ses.held = append(ses.held[:0], ses.held[1])
		}
		ses.held = append(ses.held, st)
	case "execute":
		if len(ses.held) > 0 && ses.held[0].sql != "" && ses.held[0].sql != st.sql {
			p.release(ses)
		}
		for _, before := range ses.held {
			st.duration += before.duration
		}
		ses.held = ses.held[:0]
		p.emit(st)
	default: // such as auto_explain's plan, which times a statement a second time
		return errNotStatement
	}
	ses.announced = ""
	return nil
}

// release counts what a session holds as finished: no execute will follow.
func (p *statementLog) release(ses *session) {
	if h := ses.held; len(h) == 2 && h[0].sql != "" && h[0].sql == h[1].sql {
		h[1].duration += h[0].duration
		ses.held = h[1:]
	}
	for _, st := range ses.held {
		p.emit(st)
	}
	ses.held = ses.held[:0]
}

func (p *statementLog) releaseAll() {
	for _, ses := range p.sessions {
		p.release(ses)
	}
	clear(p.sessions)
}

func (p *statementLog) emit(st step) {
	e := entry{stamp: st.end, duration: st.duration}
	if cmp.Or(p.edge, atEnd) == atEnd {
		e.lead = st.duration
	}
	if st.sql == "" {
		e.class = p.classes.label(unlogged)
	} else {
		e.class = p.classes.statement(sqlclass.Postgres, st.sql)
	}
	p.shortest = min(p.shortest, st.duration)
	p.add(e)
}

func (p *statementLog) finish() {
	p.releaseAll()
	switch {
	case !p.sawTimed:
		p.explainEmpty(noDurationsError(postgresAdvice))
	case p.shortest >= 10*time.Millisecond && p.shortest < maxDuration:
		p.note("No statement took under 10 ms, so the log may hold only the slow ones, and the real load be higher. " +
			"log_min_duration_statement = 0 logs them all.")
	}
}
