package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A mapping says which columns of a table describe a request, and how to read them.
type mapping struct {
	format string

	time, date      column // date is set where time holds only the time of day
	end             column // set in place of duration, where time is the start
	duration, total column // total is the whole request, where duration is the back end's part
	class, method   column
	status          column

	marks                              moment
	timeUnit, endUnit, unit, totalUnit time.Duration
	kind                               classKind
	upstream                           bool // a row with no duration reached no back end
	origin                             bool // nor did a row with a duration of zero
	mixed                              bool // a row with no class, method or status is not a request
}

// A sample is the rows at the head of a table.
type sample [][]string

// some reports whether some value of a column passes a test.
func (rows sample) some(c column, passes func(string) bool) bool {
	return slices.ContainsFunc(rows, func(row []string) bool { return passes(c.in(row)) })
}

// first returns the first of the columns in which some value passes a test.
// With no rows to tell by, it returns the first column.
func (rows sample) first(columns []column, passes func(string) bool) column {
	for _, c := range columns {
		if len(rows) == 0 || rows.some(c, passes) {
			return c
		}
	}
	return none
}

func filled(value string) bool       { return !blank(value) }
func hasSlash(value string) bool     { return strings.Contains(value, "/") }
func isAssignment(value string) bool { return strings.Contains(value, "=") }
func isEpoch(value string) bool      { return epochUnit(value) != 0 }
func hasDigit(value string) bool     { return strings.ContainsAny(value, "0123456789") }

// A mapper builds a mapping. For each question it takes the flag, then what the
// format fixes or the field's name states, and then the values in the sample.
// It refuses a unit or a duration field that these leave open, and notes
// whatever else it assumes.
type mapper struct {
	*source
	mapping
	table  *table
	header header
	rows   sample
	nginx  certainty // that the durations are nginx's, and so the stamps too
}

type certainty int

const (
	unlikely certainty = iota
	likely
	certain
)

func (s *source) mapColumns(t *table, head head) (*mapping, error) {
	m := &mapper{source: s, mapping: mapping{format: t.format}, table: t, header: newHeader(t.fields)}
	for row, err := range t.rows(head.cursor()) {
		if err == nil {
			m.rows = append(m.rows, slices.Clone(row))
		}
	}
	for _, f := range [][2]string{{"--time-field", s.timeField}, {"--duration-field", s.durationField}, {"--class-field", s.classField}} {
		if flag, name := f[0], f[1]; name != "" && len(m.header.find(name, nil)) == 0 {
			return nil, fmt.Errorf("%s names %q, but the fields are: %s", flag, name, m.header)
		}
	}
	if err := m.mapDuration(); err != nil {
		return nil, err
	}
	// Other messages may use the same names for other things.
	m.rows = slices.DeleteFunc(m.rows, func(row []string) bool { return blank(m.duration.in(row)) && blank(m.end.in(row)) })
	if err := m.mapTime(); err != nil {
		return nil, err
	}
	m.mapClass()
	return &m.mapping, nil
}

func (m *mapper) mapDuration() error {
	h, named := m.header, cmp.Or(m.durationField, m.table.duration)
	columns, holds := h.find(named, durationNames), isDuration
	if named != "" {
		holds = hasDigit
	}
	m.duration, m.total, m.end = m.rows.first(columns, holds), none, none
	if m.duration == none {
		if named == "" && h.has(startNames...) {
			m.end = m.rows.first(h.find("", endNames), hasDigit)
		}
		if m.end == none {
			return noDurationsError(strings.TrimSpace(m.table.advice + "\n" + h.askFor("duration", "--duration-field")))
		}
		return nil
	}
	f := h[m.duration]
	if f.stem == "responsetime" && m.rows.first(h.find("", []string{"requesttime"}), isDuration) != none {
		f.stem = "upstreamresponsetime" // beside request_time, it is a common key for nginx's upstream time
	}
	if named == "" {
		for _, c := range columns {
			if f.is(generalNames) && h[c].stem != f.stem && m.rows.some(c, isDuration) {
				return fmt.Errorf("either %s or %s may hold the duration; name one with --duration-field", f.name, h[c].name)
			}
		}
		if best := h[columns[0]]; best.is(upstreamNames) && !f.is(upstreamNames) {
			m.note("%s is empty in the first lines, so durations are taken from %s. --duration-field names another field.", best.name, f.name)
		}
	}
	if m.upstream, m.origin = f.is(upstreamNames), f.is(originNames); m.upstream {
		m.total = m.rows.first(h.find("", totalNames), func(value string) bool { return isDuration(value) && !isEpoch(value) })
	}
	return m.mapUnit(f)
}

func (m *mapper) mapUnit(f field) error {
	var bare []string // the values that have no unit of their own
	for _, row := range m.rows {
		value, _ := cutAttempt(row[m.duration])
		number, unit := cutUnit(value)
		m.numbers.learn(number)
		if unit == 0 && number != "" && isDigit(number[0]) && isDigit(number[len(number)-1]) {
			bare = append(bare, number)
		}
	}
	m.unit = cmp.Or(m.durationUnit, f.unit, m.table.units[f.name], m.table.unit)
	if f.is(nginxTimeNames) && (m.unit == 0 || m.unit == time.Second) {
		m.nginx = writtenByNginx(bare, m.table.nginx)
	}
	if m.nginx == likely && m.unit == 0 {
		m.note("Durations are taken to count seconds. If they do not, pass --unit.")
	}
	if m.nginx != unlikely {
		m.unit, m.format = time.Second, cmp.Or(m.table.asNginx, m.format)
	}
	if m.unit == 0 && len(bare) > 0 {
		return fmt.Errorf("the unit of %s is not stated; give it with --unit s, ms, us or ns", f.name)
	}
	if m.total != none {
		m.totalUnit = cmp.Or(m.header[m.total].unit, m.unit)
	}
	return nil
}

// writtenByNginx judges the values of a field that has one of nginx's names.
// nginx writes seconds to three places, though tools may drop the final zeros.
// Other programs write milliseconds, whole or not, and few of those are under 1.
func writtenByNginx(values []string, amongNginxFields bool) certainty {
	var fractions, threePlaces, underOne, underTenth int
	for _, value := range values {
		whole, fraction, ok := strings.Cut(strings.Replace(value, ",", ".", 1), ".")
		if ok {
			fractions++
		}
		if len(fraction) == 3 {
			threePlaces++
		}
		if whole == "0" {
			if underOne++; strings.HasPrefix(fraction, "0") {
				underTenth++
			}
		}
	}
	switch {
	case fractions == 0, !amongNginxFields && 2*underOne < len(values):
		return unlikely
	case amongNginxFields, threePlaces == len(values) && underTenth > 0:
		return certain
	}
	return likely
}

func (m *mapper) mapTime() error {
	h := m.header
	usual := timeNames
	if m.end != none {
		usual = startNames
	}
	columns := slices.DeleteFunc(h.find(m.timeField, usual), func(c column) bool { return c == m.duration || c == m.end })
	m.time, m.date = m.rows.first(columns, hasDigit), none
	if m.time == none {
		return errors.New("this log has no timestamps. " + h.askFor("timestamp", "--time-field"))
	}
	if m.rows.some(m.time, isTimeOfDay) {
		m.date = m.rows.first(h.find("", []string{"date", "day"}), hasDigit)
	}
	var err error
	if m.timeUnit, err = m.unitOfStamps(m.time); err != nil {
		return err
	}
	if m.end != none {
		m.marks = atStart
		m.endUnit, err = m.unitOfStamps(m.end)
		return err
	}
	f := h[m.time]
	if m.marks = cmp.Or(m.stampMarks, f.marks(), m.table.marks); m.marks != 0 {
		return nil
	}
	switch m.marks = m.table.usuallyMarks; {
	case m.nginx != unlikely:
		m.marks = atEnd
	case m.marks == 0 && !m.rows.some(m.duration, func(value string) bool { return !allDigits(value) }):
		m.marks = atStart // Apache, Tomcat and uWSGI log whole numbers, and stamp the start
	case m.marks == 0:
		m.marks = atEnd
	}
	if m.marks == atStart {
		m.note("%s is taken to mark the start of each request. If it marks the end, pass --stamp end.", f.name)
	} else if m.nginx != certain {
		m.note("%s is taken to mark the end of each request. If it marks the start, pass --stamp start.", f.name)
	}
	return nil
}

// unitOfStamps returns the unit of a column of timestamps. It is zero for dates,
// and for numbers whose size shows them to count from 1970.
func (m *mapper) unitOfStamps(c column) (time.Duration, error) {
	var numbers, epochs, seconds, rounded int
	for _, row := range m.rows {
		m.stamps.learn(m.stampText(row, c))
		m.numbers.learn(row[c])
	}
	for _, row := range m.rows {
		number, err := m.numbers.plain(row[c])
		if _, ok := scale(number, 1); !ok && err == nil {
			continue
		}
		numbers++
		if unit := epochUnit(number); unit != 0 {
			epochs++
			if unit == time.Second {
				seconds++
			}
			if digits, _, ok := strings.Cut(number, "E"); ok && len(digits) < len("1.7734788") {
				rounded++
			}
		}
	}
	f := m.header[c]
	switch {
	case rounded > 0 && rounded == numbers:
		return 0, fmt.Errorf("%s has been rounded to a few digits, as spreadsheets show large numbers; export it again with every digit", f.name)
	case m.stampUnit != 0:
		return m.stampUnit, nil
	case f.unit == time.Millisecond && seconds > 0 && seconds == numbers:
		return 0, nil // nginx's $msec counts seconds, whatever its key says
	case f.unit == 0 && 4*epochs < 3*numbers:
		return 0, fmt.Errorf("%s holds numbers that do not count from 1970, and their unit is not stated; "+
			"give it with --time-unit s, ms, us or ns, or name another field with --time-field", f.name)
	}
	return f.unit, nil
}

func isTimeOfDay(value string) bool {
	hour, rest := cutDigits(value)
	return (len(hour) == 1 || len(hour) == 2) && strings.HasPrefix(rest, ":")
}

func (m *mapper) mapClass() {
	h, named := m.header, cmp.Or(m.classField, m.table.class)
	m.method = m.rows.first(h.find("", methodNames), filled)
	m.status = m.rows.first(h.find("", statusNames), filled)
	fromLogger := h.has(loggerNames...)
	columns := slices.DeleteFunc(h.find(named, classNames), func(c column) bool {
		switch f := h[c]; {
		case slices.Contains([]string{"query", "querystring", "args"}, f.stem) && !m.rows.some(c, looksLikeSQL):
			return named == "" || m.rows.some(c, isAssignment) // a query string, which may hold secrets
		case named == "" && fromLogger:
			// A logger's name, and the class that called it, say nothing of the request.
			return f.stem == "name" || f.stem == "class" && h.has(pathNames...) && !m.rows.some(c, hasSlash)
		}
		return false
	})
	if m.class = m.rows.first(columns, filled); m.class == none {
		m.note("No field holds a path or class, so all requests are of one class. --class-field names one.")
		return
	}
	switch f := h[m.class]; {
	case f.is(pathNames) && m.rows.some(m.class, hasSlash):
		m.kind, m.mixed = paths, fromLogger && named == ""
	case f.is(statementNames):
		m.kind = statements
	case f.is(labelNames) && named == "":
		m.note("Classes are taken from %s. --class-field names another field.", f.name)
	}
}
