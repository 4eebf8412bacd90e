package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A plan says where in a row a request is, and how to read it.
type plan struct {
	time, date      column // date is set where time holds only the time of day
	duration, total column // total is the whole request, where duration is the back end's part
	class, method   column
	status          column

	edge                      edge
	timeUnit, unit, totalUnit time.Duration
	kind                      classKind
	upstream                  bool // whether no duration means no back end
}

// A sample is the rows at the head of a table.
type sample [][]string

// first returns the first of the columns in which some value passes a test.
func (rows sample) first(columns []int, passes func(string) bool) column {
	for _, c := range columns {
		if slices.ContainsFunc(rows, func(row []string) bool { return passes(row[c]) }) {
			return column(c)
		}
	}
	return none
}

func filled(value string) bool       { return !blank(value) }
func hasSlash(value string) bool     { return strings.Contains(value, "/") }
func isAssignment(value string) bool { return strings.Contains(value, "=") }
func hasDigit(value string) bool     { return strings.ContainsAny(value, "0123456789") }

// plan chooses a table's columns by the flags, their names, and their first values.
func (s *source) plan(t *table, head string) (*plan, error) {
	var rows sample
	for row, err := range t.rows(cursorOver(head)) {
		if err == nil {
			rows = append(rows, slices.Clone(row))
		}
	}
	h := newHeader(t.fields)
	for _, f := range [][2]string{{"--time-field", s.timeField}, {"--duration-field", s.durationField}, {"--class-field", s.classField}} {
		if flag, name := f[0], f[1]; name != "" && len(h.matches(name, nil)) == 0 {
			return nil, errors.New(h.missing("", flag, name))
		}
	}
	p := &plan{
		method: rows.first(h.matches("", methodNames), filled),
		status: rows.first(h.matches("", statusNames), filled),
	}
	if err := s.planDuration(p, t, h, rows); err != nil {
		return nil, err
	}
	if err := s.planTime(p, t, h, rows); err != nil {
		return nil, err
	}
	s.planClass(p, h, rows)
	return p, nil
}

func (s *source) planClass(p *plan, h header, rows sample) {
	columns := slices.DeleteFunc(h.matches(s.classField, classNames), func(c int) bool {
		holdsQueryStrings := slices.Contains(queryNames, h[c].stem) && rows.first([]int{c}, looksLikeSQL) == none
		return holdsQueryStrings && (s.classField == "" || rows.first([]int{c}, isAssignment) != none)
	})
	switch p.class = rows.first(columns, filled); {
	case p.class == none:
		s.note("No field holds a path or class, so all requests are of one class. --class-field names one.")
	case slices.Contains(pathNames, h[p.class].stem) && rows.first([]int{int(p.class)}, hasSlash) != none:
		p.kind = paths
	case slices.Contains(statementNames, h[p.class].stem):
		p.kind = statements
	}
}

// choose returns the first of the columns that holds digits. If there are no
// rows to tell by, any will do.
func (rows sample) choose(columns []int) column {
	if len(rows) == 0 && len(columns) > 0 {
		return column(columns[0])
	}
	return rows.first(columns, hasDigit)
}

func (s *source) planDuration(p *plan, t *table, h header, rows sample) error {
	if p.duration = rows.choose(h.matches(cmp.Or(s.durationField, t.duration), durationNames)); p.duration == none {
		return noDurationsError(strings.TrimSpace(t.advice + "\n" + h.missing("duration", "--duration-field", "")))
	}
	f := h[p.duration]
	if f.stem == "responsetime" && h.has("requesttime") {
		f.stem = "upstreamresponsetime" // nginx's; other servers' is in milliseconds
	}
	p.unit = cmp.Or(s.unit, f.durationUnit(), t.unit)
	p.upstream = slices.Contains(upstreamNames, f.stem)
	p.total = none
	if p.upstream {
		if p.total = rows.first(h.matches("", totalNames), hasDigit); p.total != none {
			p.totalUnit = cmp.Or(h[p.total].durationUnit(), p.unit)
		}
	}
	for _, row := range rows {
		number, own := cutUnit(row[p.duration])
		if _, rest := cutAttempt(number); rest == "" {
			s.numbers.learn(number)
		}
		if p.unit == 0 && own == 0 && number != "" && isDigit(number[0]) {
			return fmt.Errorf("the unit of %s is not stated; give it with --unit s, ms, us or ns", f.name)
		}
	}
	return nil
}

func (s *source) planTime(p *plan, t *table, h header, rows sample) error {
	columns := slices.DeleteFunc(h.matches(s.timeField, timeNames), func(c int) bool { return column(c) == p.duration })
	if p.time, p.date = rows.choose(columns), none; p.time == none {
		return errors.New("this log has no timestamps. " + h.missing("timestamp", "--time-field", ""))
	}
	f := h[p.time]
	if rows.first([]int{int(p.time)}, isTimeOfDay) != none {
		p.date = rows.first(h.matches("", []string{"date", "day"}), hasDigit)
	}
	small := false
	for _, row := range rows {
		s.stamps.learn(p.stampText(row))
		s.numbers.learn(row[p.time])
		whole, rest := cutDigits(row[p.time])
		if len(whole) == len("1700000000") && f.unit == time.Millisecond {
			f.unit = 0 // nginx's $msec counts seconds, whatever its key says
		}
		small = small || whole != "" && len(whole) < 9 && (rest == "" || rest[0] == '.' && allDigits(rest[1:]))
	}
	if p.timeUnit = f.unit; small && f.unit == 0 {
		s.note("%s is taken to count seconds. If it does not, put the unit in its name, as in start_ms.", f.name)
	}
	switch {
	case s.edge != 0:
		p.edge = s.edge
	case slices.Contains(startNames, f.stem):
		p.edge = atStart
	case slices.Contains(endNames, f.stem), h.has(nginxNames...):
		p.edge = atEnd
	default:
		if p.edge = t.edge; t.guess && t.edge == atStart {
			s.note("%s is taken to mark the start of each request. If it marks the end, pass --stamp end.", f.name)
		} else if t.guess {
			s.note("%s is taken to mark the end of each request. If it marks the start, pass --stamp start.", f.name)
		}
	}
	return nil
}

func isTimeOfDay(value string) bool {
	hour, rest := cutDigits(value)
	return (len(hour) == 1 || len(hour) == 2) && strings.HasPrefix(rest, ":")
}
