package accesslog

import (
	"cmp"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/internal/sqlclass"
)

// A table is a log with one request in each row, and names for its fields.
// Every format but PostgreSQL's is one.
type table struct {
	format  string
	asNginx string // the format's name if its durations prove to be nginx's
	fields  []string
	// rows yields each row, with a value for every field, or the reason why a
	// line holds none. A row is valid until the next.
	rows   func(*cursor) iter.Seq2[[]string, error]
	advice string // the server setting that logs durations

	// What the format fixes, if anything. Flags override all of it.
	duration, class string                   // the fields to use
	wait, target    string                   // the fields that hold those, in milliseconds
	unit            time.Duration            // of every duration
	units           map[string]time.Duration // of single fields, by name
	marks           moment
	nginx           bool // fields with nginx's names are nginx's variables

	localized    bool   // numbers may be written as a spreadsheet's locale has them
	usuallyMarks moment // assumed, with a note, if nothing says what stamps mark
}

// eachLine makes the rows of a format that has one on each line.
func eachLine(width int, split func(line string, row []string) error) func(*cursor) iter.Seq2[[]string, error] {
	return func(c *cursor) iter.Seq2[[]string, error] {
		return func(yield func([]string, error) bool) {
			row := make([]string, width)
			for line := range c.lines() {
				clear(row)
				if !yield(row, split(line, row)) {
					return
				}
			}
		}
	}
}

// A column is an index into a row.
type column int

const none column = -1

func (c column) in(row []string) string {
	if c == none {
		return ""
	}
	return row[c]
}

func blank(value string) bool { return value == "" || value == "-" }

func (s *source) readTable(t *table, head head) error {
	s.numbers.localized = t.localized
	m, err := s.mapColumns(t, head)
	if err != nil {
		return err
	}
	s.formats = append(s.formats, m.format)
	for row, err := range t.rows(&s.cursor) {
		if err == nil {
			err = s.readRow(m, row)
		}
		if err != nil {
			s.reject(err)
		}
		if s.err != nil {
			break
		}
	}
	return nil
}

func (s *source) readRow(m *mapping, row []string) error {
	status, method, class := m.status.in(row), m.method.in(row), m.class.in(row)
	switch {
	case status == "101":
		return errUpgraded
	case m.mixed && status == "" && method == "" && class == "":
		return errNotRequest
	}
	stamp, err := s.parseStamp(m.stampText(row, m.time), m.timeUnit)
	if err != nil {
		return err
	}
	e := entry{stamp: stamp}
	if e.duration, err = s.readDuration(m, row, stamp); err != nil {
		return err
	}
	if m.marks == atEnd {
		// The stamp follows the last byte to the client, which a slow one delays.
		total, _ := s.numbers.duration(m.total.in(row), m.totalUnit)
		e.sinceStart = max(e.duration, total)
	}
	e.wait, e.target = s.millis(m.wait.in(row)), s.millis(m.target.in(row))
	var isSQL bool
	if e.class, isSQL = s.classes.of(m.kind, method, class); isSQL {
		e.features = s.sizes(sqlclass.Unknown, class, nil)
	} else {
		e.features = s.queries.Add(m.query(row))
	}
	s.add(e)
	return nil
}

// millis reads a time that a request may lack.
func (s *source) millis(text string) forecast.Micros {
	d, _ := s.numbers.duration(text, time.Millisecond)
	return forecast.ToMicros(d)
}

func (s *source) readDuration(m *mapping, row []string, stamp time.Duration) (time.Duration, error) {
	if m.end != none {
		if blank(row[m.end]) {
			return 0, errNoDuration
		}
		end, err := s.parseStamp(m.stampText(row, m.end), m.endUnit)
		if err == nil && (end < stamp || end-stamp > maxDuration) {
			err = errBadDuration
		}
		return end - stamp, err
	}
	d, err := s.numbers.duration(row[m.duration], m.unit)
	absent := errors.Is(err, errNoDuration) && (m.total == none || !blank(row[m.total]))
	if m.upstream && absent || m.origin && err == nil && d == 0 {
		return 0, errNoBackEnd
	}
	return d, err
}

// parseStamp reads a date and time, or a number. If unit is zero, a number must
// count from 1970.
func (s *source) parseStamp(text string, unit time.Duration) (time.Duration, error) {
	if blank(text) {
		return 0, errNoStamp
	}
	if strings.Contains(text, ":") {
		return s.stamps.parse(text)
	}
	number, err := s.numbers.plain(text)
	if err != nil {
		return 0, err
	}
	stamp, ok := scale(number, cmp.Or(unit, epochUnit(number)))
	if !ok || stamp > 230*365*24*time.Hour {
		return 0, errBadStamp
	}
	return stamp, nil
}

func (m *mapping) stampText(row []string, c column) string {
	if m.date != none {
		return row[m.date] + " " + row[c]
	}
	return row[c]
}
