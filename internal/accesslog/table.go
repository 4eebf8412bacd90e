package accesslog

import (
	"cmp"
	"errors"
	"iter"
	"strings"
	"time"
)

// A table is a log with one request in each row, and names for its fields.
// Every format but PostgreSQL's is one.
type table struct {
	format   string
	fields   []string
	duration string // the field to use, if its name is not a usual one
	// rows yields each row, with a value for every field, or the reason why a
	// line holds none. A row is valid until the next.
	rows   func(*cursor) iter.Seq2[[]string, error]
	edge   edge          // what stamps mark, unless their name says
	unit   time.Duration // of durations, unless their name says; may be zero
	guess  bool          // whether edge is only the custom of such files
	advice string        // the server setting that logs durations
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

func (s *source) readTable(t *table, head string) error {
	p, err := s.plan(t, head)
	if err != nil {
		return err
	}
	s.formats = append(s.formats, t.format)
	for row, err := range t.rows(&s.cursor) {
		if err == nil {
			err = s.readRow(p, row)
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

func (s *source) readRow(p *plan, row []string) error {
	if p.status.in(row) == "101" {
		return errUpgraded
	}
	stamp, err := s.parseStamp(p.stampText(row), p.timeUnit)
	if err != nil {
		return err
	}
	e := entry{stamp: stamp}
	if e.duration, err = s.numbers.duration(row[p.duration], p.unit); err != nil {
		if p.upstream && errors.Is(err, errNoDuration) && (p.total == none || !blank(row[p.total])) {
			return errNoBackEnd
		}
		return err
	}
	if p.edge == atEnd {
		// The stamp follows the last byte to the client, which a slow one delays.
		total, _ := s.numbers.duration(p.total.in(row), p.totalUnit)
		e.lead = max(e.duration, total)
	}
	e.class = s.classes.of(p.kind, p.method.in(row), p.class.in(row))
	s.add(e)
	return nil
}

// parseStamp reads a date and time, or a number. If unit is zero, a number's size tells it.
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

func (p *plan) stampText(row []string) string {
	if p.date != none {
		return row[p.date] + " " + row[p.time]
	}
	return row[p.time]
}
